"""What the agents that learn action values share: how they act, and how they are asked."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.agents.agent import Agent
from rlnb.agents.playing import ask
from rlnb.envs.interface import Percept
from rlnb.loops.settings import Settings, setting, settings_class
from rlnb.maths.actions import allowed_or, greedy, masked, random_action
from rlnb.maths.exploration import EXPLORATIONS, Options
from rlnb.maths.random import Random
from rlnb.maths.schedules import linear
from rlnb.memory.rollout import Batch
from rlnb.records.step import ValueStep
from rlnb.runtime.backend import Nest, Tensor, tf
from rlnb.runtime.checks import FRACTION, Number, function_or
from rlnb.views.step import draw_value_step


@settings_class
class ValueSettings(Settings):
    # fmt: off
    epsilon: Any = setting(linear(1.0, 0.05, 10_000), "scalar", FRACTION,
        "The chance of a random action while training.")
    temperature: Any = setting(1.0, "scalar", Number(above=True),
        "For exploration='boltzmann': the higher, the more random the actions.")
    exploration: Any = setting("epsilon_greedy", "switch",
        function_or("epsilon_greedy", "boltzmann"),
        "'epsilon_greedy', 'boltzmann', or a function of (options, random).")
    rollout_policy: Any = setting("random", "switch", function_or("random"),
        "What ε explores with, and fills the memory: 'random', or a function of (percept, random).")
    persistence: float = setting(0.0, "fixed", FRACTION,
        "The chance that a random action just repeats the last one, which explores farther.")
    # fmt: on


class ValueBased(Agent):
    """Its network gives Q(s, a) for each action."""

    _scores_are = "Q"
    _target_formula: str

    @abstractmethod
    def td_target(self, batch: Batch) -> Tensor:
        """What each Q(s, a) of the batch is moved toward."""

    def act(
        self, percept: Percept, state: Nest, random: Random, explore: bool
    ) -> tuple[Tensor, Nest]:
        config, mask = self.config, percept.action_mask
        q = masked(self.network(percept.observation), mask)
        action = greedy(q)
        if explore:
            other = self._rollout_action(percept, state, random)
            options = self._options(percept, q, other, random)
            if callable(config.exploration):
                action = self._users_action(config.exploration, options, random, other)
            else:
                action = EXPLORATIONS[config.exploration](options, random)
            action = tf.where(self._warming_up(), other, action)
        return action, {"_last_action": action} if "_last_action" in state else {}

    def q_values(
        self, observation: Nest, state: Nest = None, *, reward: Any = None, action_mask: Any = None
    ) -> np.ndarray:
        """Q for each action, for an observation or a batch. A masked action has −∞."""
        q = ask(self, _q_values, observation, state, reward, action_mask)
        return np.where(q > -1e29, q, -np.inf)

    def value(
        self, observation: Nest, state: Nest = None, *, reward: Any = None, action_mask: Any = None
    ) -> np.ndarray:
        """The highest Q, for an observation or a batch."""
        return self.q_values(observation, state, reward=reward, action_mask=action_mask).max(-1)

    def initial_state(self, n: int) -> dict[str, Nest]:
        return {"_last_action": tf.zeros([n], tf.int64)} if self.config.persistence else {}

    @abstractmethod
    def _warming_up(self) -> Tensor:
        """Whether only the rollout policy acts as yet."""

    def _options(self, percept: Percept, q: Tensor, other: Tensor, random: Random) -> Options:
        settings = self.config.epsilon, self.config.temperature, self.steps
        return Options(q, other, percept.observation, percept.action_mask, *settings)

    def _rollout_action(self, percept: Percept, state: Nest, random: Random) -> Tensor:
        config, n, mask = self.config, percept.reward.shape[0], percept.action_mask
        action = random_action(random, n, self._n_actions, mask)
        if "_last_action" in state:
            last = allowed_or(state["_last_action"], action, self._n_actions, mask)
            action = tf.where(random.uniform([n]) < config.persistence, last, action)
        if callable(config.rollout_policy):
            return self._users_action(config.rollout_policy, percept, random, action)
        return action

    def _users_action(
        self, policy: Callable[..., Tensor], seen: Percept | Options, random: Random, other: Tensor
    ) -> Tensor:
        """The choice of the user's policy, or `other` where that is not an allowed action."""
        action = tf.convert_to_tensor(policy(seen, random))
        if action.shape != other.shape or not action.dtype.is_integer:
            raise ValueError(
                f"{getattr(policy, '__name__', policy)} must return a whole number for each "
                f"environment, shape {other.shape}; got {action.dtype.name}, shape {action.shape}."
            )
        return allowed_or(tf.cast(action, tf.int64), other, self._n_actions, seen.action_mask)

    def _appraise(self, percept: Percept, state: Nest) -> tuple[Tensor, Tensor]:
        q = _q_values(self, percept, state)
        return tf.reduce_max(q, axis=1), q

    def _batch_outputs(self, batch: Batch) -> Nest:
        q = self.network(batch.observation)
        return {"batch": batch, "q": q, "target": self.td_target(batch)}

    def _step_record(self, seen: Nest, fields: dict[str, Any]) -> ValueStep:
        if fields["updates"] and (first := seen["first"]):
            before, notes = first["before"], first["notes"]
            q = before["q"][np.arange(len(before["q"])), before["batch"].action]
            # The loss's own notes, unless it is the user's and takes none.
            fields |= {"q": notes.get("q", q), "target": notes.get("target", before["target"])}
            fields |= {"batch": before["batch"], "q_before": before["q"]}
            fields["q_after"] = first["after"]["q"]
        return ValueStep(**fields, formula=self._target_formula, _draw=draw_value_step)

    def _check_task(self) -> None:
        if not isinstance(self.action_space, spaces.Discrete):
            raise ValueError(
                f"{self._name} needs Discrete actions, and {self._task.name} has "
                f"{self.action_space}. For continuous actions use PPO, or "
                "gymnasium.wrappers.DiscretizeAction."
            )
        self._n_actions = int(self.action_space.n)


def _q_values(agent: ValueBased, percept: Percept, state: Nest) -> Tensor:
    return masked(agent.network(percept.observation), percept.action_mask)
