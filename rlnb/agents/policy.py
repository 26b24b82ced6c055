"""What every agent with a policy network shares: π(a|s), with or without a memory."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from optree import tree_map

from rlnb.agents.agent import Agent
from rlnb.agents.playing import ask
from rlnb.envs.interface import Percept
from rlnb.envs.spaces import action_scale, bounds
from rlnb.maths.distributions import Categorical, Distribution, Gaussian
from rlnb.maths.random import Random
from rlnb.memory.rollout import Experience, Rollout, merge_time
from rlnb.models.custom import check_outputs, ends_in_softmax, refuse_softmax
from rlnb.models.defaults import actor_critic_model
from rlnb.models.encoding import encoded_zeros
from rlnb.models.recurrent import CELLS
from rlnb.runtime.backend import Nest, Tensor, keras, tf


class PolicyAgent(Agent):
    """Its model gives a policy and a value. Actor-critics train both, and Imitation the first."""

    _scores_are = "π"
    _gives_probabilities = False  # whether the model ends in softmax, and so gives no logits

    def act(
        self, percept: Percept, state: Nest, random: Random, explore: bool
    ) -> tuple[Tensor, Nest]:
        policy, _, next_state = self._forward(
            percept.observation, percept.episode_start, percept.action_mask, state
        )
        return policy.sample(random) if explore else policy.mode(), next_state

    def policy_and_value(
        self, steps: Rollout | Experience, training: bool = False
    ) -> tuple[Distribution, Tensor]:
        """π and V at every step. Memories run through each sequence from the state before it."""
        return self._unroll(steps, training)[:2]

    def action_probabilities(
        self, observation: Nest, state: Nest = None, *, reward: Any = None, action_mask: Any = None
    ) -> np.ndarray:
        """π for each action, for an observation or a batch."""
        if not isinstance(self.action_space, spaces.Discrete):
            raise ValueError("Box actions have a density, not probabilities: use predict().")
        return ask(self, _probabilities, observation, state, reward, action_mask)

    # ---- The network ----

    def _prepared(self, rollout: Rollout) -> Rollout:
        return super()._prepared(self._with_histories(rollout))

    def _unroll(
        self, steps: Rollout | Experience, training: bool
    ) -> tuple[Distribution, Tensor, Nest]:
        first_state = tree_map(lambda x: x[0], steps.state)
        return self._forward(
            steps.observation, steps.episode_start, steps.action_mask, first_state, training
        )

    def _forward(
        self,
        observation: Nest,
        episode_start: Tensor,
        mask: Tensor | None,
        state: Nest,
        training: bool = False,
    ) -> tuple[Distribution, Tensor, Nest]:
        """For inputs that start with [batch] or [time, batch], and a state that has [batch].

        In training, a navigator's guesses at depth come back in the state.
        """
        leading, next_state = list(episode_start.shape), dict(state)
        if len(leading) == 2:
            observation = merge_time(observation)
        if self.config.recurrent:
            cell = self.config.cell
            starts = tf.reshape(tf.cast(episode_start, tf.float32), [-1, 1])
            policy, value, next_state[cell], *depths = self.network(
                observation, starts, state[cell], training=training
            )
            next_state |= {"depths": depths} if training else {}
        else:
            policy, value = tf.nest.flatten(self.network(observation, training=training))
        value = tf.reshape(value, leading)
        if isinstance(self.action_space, spaces.Discrete):
            logits = tf.math.log(policy + 1e-30) if self._gives_probabilities else policy
            return Categorical(tf.reshape(logits, [*leading, -1]), mask), value, next_state
        mean = tf.reshape(policy, [*leading, *self.network.log_std.shape])
        if self.config.scale_actions:
            middle, reach = action_scale(self.action_space)
            mean = middle + reach * mean
        return Gaussian(mean, self.network.log_std), value, next_state

    def initial_state(self, n: int) -> dict[str, Nest]:
        cell, sizes = self.config.cell, self.config.recurrent
        return {cell: [tf.zeros([n, CELLS[cell].parts * k]) for k in sizes]} if sizes else {}

    def trained_weights(self) -> list[tf.Variable]:
        log_std = self.network.log_std
        return self.network.weights + ([] if log_std is None else [log_std])

    def _appraise(self, percept: Percept, state: Nest) -> tuple[Tensor, Tensor | None]:
        discrete = isinstance(self.action_space, spaces.Discrete)
        no_value = tf.fill(percept.episode_start.shape, np.nan)
        return no_value, _probabilities(self, percept, state) if discrete else None

    # ---- Construction ----

    def _check_task(self) -> None:
        space = self.action_space
        if not isinstance(space, spaces.Discrete) and not (
            isinstance(space, spaces.Box) and space.dtype.kind == "f"
        ):
            raise ValueError(
                f"{self._name} needs Discrete actions or a Box of floats, and {self._task.name} "
                f"has {space}. Convert them with gymnasium.wrappers.TransformAction."
            )

    def _make_model(self, custom: keras.Model | None) -> keras.Model:
        space, recurrent = self.action_space, self.config.recurrent
        discrete = isinstance(space, spaces.Discrete)
        width = int(space.n) if isinstance(space, spaces.Discrete) else math.prod(space.shape or ())
        if custom is not None and not recurrent:
            policy = "a logit for each action" if discrete else "a mean for each part of the action"
            check_outputs(custom, self._window.space, {policy: width, "the value": 1})
            if self.config.conventions > 1:
                self._gives_probabilities, flat = ends_in_softmax(custom, self._window.space)
                if flat or (self._gives_probabilities and not discrete):
                    raise refuse_softmax("the value" if flat else "the action's means")
            return custom
        if custom is not None:
            check_outputs(custom, self._window.space, {"the features for the LSTM": None})
        return self._default_model(self._window.space, width, self._layout(), recurrent, custom)

    def _default_model(self, *design: Any) -> keras.Model:
        return actor_critic_model(*design, cell=self.config.cell)  # type: ignore[misc]

    def _build(self) -> None:
        if isinstance(space := self.action_space, spaces.Box):
            reach = action_scale(space)[1] if self.config.conventions > 1 else np.ones(space.shape)
            self.network.log_std = tf.Variable(
                self.config.log_std_init + np.log(reach), dtype="float32"
            )
            if self.config.scale_actions is None:
                scale = self.config.conventions > 1 and not self._means_are_actions(space)
                self._config = self._config.replace(scale_actions=scale)

    def _means_are_actions(self, space: spaces.Box) -> bool:
        """Whether the user's model speaks in the task's own units, to judge by its first output."""
        if self._custom_model is None or self.config.recurrent:
            return False
        means = tf.nest.flatten(self._custom_model(encoded_zeros(self._window.space, 1)))[0]
        (low, high), mean = bounds(space), np.reshape(means, space.shape)
        margin = 0.1 * action_scale(space)[1]
        return bool(((mean > low + margin) & (mean < high - margin)).all())


def _probabilities(agent: PolicyAgent, percept: Percept, state: Nest) -> Tensor:
    policy, _, _ = agent._forward(
        percept.observation, percept.episode_start, percept.action_mask, state
    )
    assert isinstance(policy, Categorical)
    return policy.probabilities()
