"""Deep Q-learning (Mnih et al. 2015).

Repeat:
    act: take the action with the highest Q, or with chance ε a random one
    keep the transition in the replay memory
    draw a batch from the memory, and move Q(s, a) toward r + γ max Q_target(s', ·)
    now and then, copy the network to the target network
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.agents.agent import Agent
from rlnb.agents.playing import query
from rlnb.envs.interface import Percept
from rlnb.loops.algorithm import Figures
from rlnb.loops.settings import (
    COUNT,
    FRACTION,
    Number,
    Settings,
    flag,
    one_of,
    setting,
    settings_class,
)
from rlnb.maths.actions import greedy, masked, persist, pick, random_action
from rlnb.maths.losses import TD_LOSSES
from rlnb.maths.random import Random
from rlnb.maths.schedules import linear
from rlnb.maths.shapes import check_same_shape
from rlnb.memory.replay import Replay
from rlnb.memory.rollout import Batch, Rollout
from rlnb.models.custom import check_outputs
from rlnb.models.defaults import q_model
from rlnb.runtime.backend import Nest, Tensor, keras, tf
from rlnb.runtime.flow import repeat
from rlnb.runtime.state import assign, clone, variable


@settings_class
class DQNSettings(Settings):
    # fmt: off
    epsilon: Any = setting(linear(1.0, 0.05, 10_000), "scalar", FRACTION,
        "The chance of a random action while training.")
    persistence: float = setting(0.0, "fixed", FRACTION,
        "The chance that a random action just repeats the last one, which explores farther.")
    learning_starts: Any = setting(1000, "scalar", Number(whole=True),
        "Steps of random actions that fill the memory before the first update.")
    gradient_steps: Any = setting(1, "scalar", Number(whole=True), "Updates in each iteration.")
    target_update_interval: Any = setting(500, "scalar", COUNT,
        "Environment steps between copies to the target network.")
    train_freq: int = setting(4, "shape", COUNT, "Steps of each environment in each iteration.")
    batch_size: int = setting(64, "shape", COUNT, "Transitions in each update.")
    buffer_size: int = setting(100_000, "fixed", COUNT, "Transitions that the memory holds.")
    td_loss: str = setting("huber", "switch", one_of(*TD_LOSSES),
        "'huber' limits the pull of large TD errors; 'squared' learns true means.")
    double: bool = setting(False, "switch", flag,
        "Let the network choose the next action and the target network value it.")
    td_steps: int = setting(1, "switch", COUNT, "Real rewards in a target before it bootstraps.")
    # fmt: on

    def check(self) -> None:
        super().check()
        needs = {
            "batch_size": self.batch_size,
            "train_freq × n_envs": self.train_freq * self.n_envs,
        }
        for name, size in needs.items():
            if size > self.buffer_size:
                raise ValueError(
                    f"{name} ({size}) is larger than buffer_size ({self.buffer_size}): "
                    "lower the one or raise the other."
                )


class DQN(Agent):
    """Learns the value Q(s, a) of each action from replayed transitions.

    Override `td_target` or `loss` to change the maths.
    """

    _name = "DQN"
    _settings_class = DQNSettings
    _panels = ("reward", "loss", "mean_q", "epsilon")

    def act(
        self, percept: Percept, state: Nest, random: Random, explore: bool
    ) -> tuple[Tensor, Nest]:
        config, mask = self.config, percept.action_mask
        q = self.network(percept.observation)
        action = greedy(q, mask)
        if explore:
            n, n_actions = q.shape
            epsilon = tf.where(self.steps < config.learning_starts, 1.0, config.epsilon)
            other = random_action(random, n, n_actions, mask)
            if "_last_action" in state:
                other = persist(random, config.persistence, state["_last_action"], other, mask)
            action = tf.where(random.uniform([n]) < epsilon, other, action)
        return action, {"_last_action": action} if "_last_action" in state else {}

    def td_target(self, batch: Batch) -> Tensor:
        """r + γ max Q_target(s', ·), with nothing after a termination. Shape [batch]."""
        next_q = self.target_network(batch.next_observation)
        chooser = self.network(batch.next_observation) if self.config.double else next_q
        next_value = pick(next_q, greedy(chooser, batch.next_action_mask))
        return batch.reward + self.config.gamma**batch.steps * (1 - batch.terminated) * next_value

    def loss(self, batch: Batch) -> tuple[Tensor, Figures]:
        """The mean loss of the TD errors, with figures for the history."""
        target = tf.stop_gradient(self.td_target(batch))
        q = pick(self.network(batch.observation, training=True), batch.action)
        check_same_shape(q=q, td_target=target)
        losses = TD_LOSSES[self.config.td_loss](target - q)
        return tf.reduce_mean(batch.weight * losses), {"mean_q": tf.reduce_mean(q)}

    def update(self, rollout: Rollout, random: Random) -> Figures:
        config = self.config
        self.memory.add(rollout)

        def learn_from_a_batch(i: Tensor) -> Figures:
            batch = self.memory.sample(
                random.at(i), config.batch_size, config.td_steps, config.gamma
            )
            return self.minimize(batch)

        filled = self.memory.newest >= config.learning_starts
        figures = repeat(tf.where(filled, config.gradient_steps, 0), learn_from_a_batch)

        due = self.steps - self._target_copied_at >= config.target_update_interval
        assign(self.target_network, self.network, where=due)
        self._target_copied_at.assign(tf.where(due, self.steps, self._target_copied_at))
        return {**figures, "epsilon": config.epsilon}

    def q_values(
        self, observation: Nest, state: Nest = None, *, action_mask: Any = None
    ) -> np.ndarray:
        """Q for each action, for an observation or a batch. A masked action has −∞."""
        q, _ = query(self, _q_values, observation, state, action_mask=action_mask)
        return np.where(q > -1e29, q, -np.inf)

    def value(
        self, observation: Nest, state: Nest = None, *, action_mask: Any = None
    ) -> np.ndarray:
        """The highest Q, for an observation or a batch."""
        return self.q_values(observation, state, action_mask=action_mask).max(-1)

    # ---- Construction ----

    @property
    def rollout_length(self) -> int:
        return self.config.train_freq

    def initial_state(self, n: int) -> dict[str, Nest]:
        return {"_last_action": tf.zeros([n], tf.int64)} if self.config.persistence else {}

    def _check_task(self) -> None:
        if not isinstance(self.action_space, spaces.Discrete):
            raise ValueError(
                f"DQN needs Discrete actions, and {self._task.name} has {self.action_space}. For "
                "continuous actions use PPO, or gymnasium.wrappers.DiscretizeAction."
            )
        self._n_actions = int(self.action_space.n)

    def _make_model(self, custom: keras.Model | None) -> keras.Model:
        if custom is None:
            return q_model(self.observation_space, self._n_actions, self._layout())
        check_outputs(
            custom, self.observation_space, {"a Q-value for each action": self._n_actions}
        )
        return custom

    def _build(self) -> None:
        config, task = self.config, self._task
        self.target_network = clone(self.network)
        self._target_copied_at = variable(0, tf.int64)
        self.memory = Replay(
            config.buffer_size,
            self.observation_space,
            config.n_envs,
            config.train_freq,
            n_actions=self._n_actions if task.has_mask else None,
            gaps=task.has_gaps,
        )

    def _fit_preset(self, values: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        # With another number of environments, keep the preset's updates for each step.
        steps = values["train_freq"] * values["n_envs"]
        return values | {"train_freq": max(1, steps // given.get("n_envs", values["n_envs"]))}

    def on_restart(self) -> None:
        self.memory.end_episodes()


def _q_values(agent: DQN, percept: Percept, state: Nest) -> tuple[Tensor, Nest]:
    return masked(agent.network(percept.observation), percept.action_mask), state
