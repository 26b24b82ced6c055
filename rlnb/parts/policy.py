"""A network that gives a policy π(a|s) and a value V(s), with or without recurrent layers."""

import math
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from optree import tree_map

from rlnb.envs.actions import mask_width
from rlnb.envs.interface import Percept
from rlnb.envs.spaces import action_scale, bounds
from rlnb.maths.distributions import Categorical, Distribution, Gaussian, MultiCategorical
from rlnb.maths.random import Random
from rlnb.memory.rollout import Experience, Rollout, merge_time
from rlnb.models.custom import check_outputs, ends_in_softmax, refuse_softmax
from rlnb.models.defaults import actor_critic_model, with_value_output
from rlnb.models.encoding import encoded_zeros
from rlnb.models.recurrent import CELLS
from rlnb.parts import settings
from rlnb.parts.network import Network
from rlnb.parts.part import Appraisal, Part
from rlnb.parts.settings import setting
from rlnb.runtime.backend import Nest, Tensor, keras, tf
from rlnb.runtime.checks import flag, sizes


class Policy(Network):
    """With `value="zero"`, V is 0 everywhere. With `"none"`, its layer is not even trained."""

    class Settings(settings.Settings):
        # fmt: off
        recurrent = setting((),
            "The sizes of stacked recurrent layers after the others; one number for one.",
            check=sizes, kind="fixed")
        cell = setting("lstm",
            "Their kind: 'lstm', or 'elman' for plain tanh units with Xavier's first weights.",
            choices=("lstm", "elman"), kind="fixed")
        value_hidden = setting(None,
            "The sizes of dense layers that only the value has. Left out, it has a copy of "
            "`hidden`, or shares those if there are pictures or recurrent layers.",
            check=lambda x: x if x is None else sizes(x), kind="fixed")
        log_std_init = setting(0.0,
            "For Box actions, the log of the policy's first standard deviation, in half-ranges.",
            low=-10, high=10, kind="fixed")
        scale_actions = setting(None,
            "For Box actions, whether a model's means of −1 and 1 stand for the bounds. Left out, "
            "they do, unless your own model's first means lie within the bounds already.",
            check=lambda x: x if x is None else flag(x), kind="fixed")
        # fmt: on

    def __init__(
        self, agent: Any, value: Literal["learned", "zero", "none"] = "learned", **given: Any
    ) -> None:
        Part.__init__(self, agent, **given)
        setup, config = self._setup, self.config
        self._has_value, self._actions = value == "learned", setup.task.action_space
        self._gives_probabilities = False  # whether the model ends in softmax, and gives no logits
        own = setup.claim_model()
        model = self._make_model(own)
        if value == "none" and (own is None or config.recurrent):
            model.get_layer("value").trainable = False  # idle, but REINFORCE can take the weights
        self._hold(model, value)

        self.log_std: Tensor = None  # of a Gaussian
        if isinstance(space := self._actions, spaces.Box):
            reach = action_scale(space)[1] if config.conventions > 1 else np.ones(space.shape)
            self.log_std = tf.Variable(config.log_std_init + np.log(reach), dtype="float32")
            if (scale := config.scale_actions) is None:
                scale = config.conventions > 1 and not self._means_are_actions(own, space)
                if hasattr(setup.settings, "scale_actions"):  # so that a checkpoint says which
                    setup.settings = setup.settings.replace(scale_actions=scale)
            self._scales_actions = scale

    def __call__(self, observation: Nest, *more_inputs: Nest, training: bool = False) -> Nest:
        """The model's own outputs."""
        return self.run_model(observation, *more_inputs, training=training)

    def act(
        self, percept: Percept, state: Nest, random: Random, explore: bool
    ) -> tuple[Tensor, Nest]:
        """An action drawn from π, or without `explore` its likeliest, and the next state."""
        policy, _, next_state = self.step(percept, state)
        return policy.sample(random) if explore else policy.mode(), next_state

    def step(self, percept: Percept, state: Nest) -> tuple[Distribution, Tensor, Nest]:
        """π, V and the next state, for one step of each environment."""
        seen = percept.observation, percept.episode_start, percept.action_mask
        return self._forward(*seen, state)[:3]

    def distribution(
        self, observation: Nest, mask: Tensor | None = None, training: bool = False
    ) -> Distribution:
        """π for a batch of observations, each taken as the first of an episode."""
        n = tf.nest.flatten(observation)[0].shape[0]
        start = tf.ones([n], tf.bool)
        return self._forward(observation, start, mask, self.initial_state(n), training)[0]

    def unroll(
        self, steps: Rollout | Experience, training: bool = False
    ) -> tuple[Distribution, Tensor]:
        """π and V at every step. Recurrent layers start from the state before each sequence."""
        seen = steps.observation, steps.episode_start, steps.action_mask
        first_state = tree_map(lambda x: x[0], steps.state)
        policy, value, _, others = self._forward(*seen, first_state, training)
        if training:
            self._train_other_heads(others, steps)
        return policy, value

    def next_value(self, rollout: Rollout) -> Tensor:
        """V(s′) at every step: [time, environment]."""
        # Each next observation is valued from the state that followed its own step. So a truncated
        # episode bootstraps from its real end, and nothing here moves the agent's state on.
        seen, state = merge_time((rollout.next_observation, rollout.next_state))
        goes_on = tf.zeros(rollout.reward.shape.num_elements(), tf.bool)
        return tf.reshape(self._forward(seen, goes_on, None, state)[1], rollout.reward.shape)

    def initial_state(self, n: int) -> dict[str, Nest]:
        cell, units = self.config.cell, self.config.recurrent
        return {cell: [tf.zeros([n, CELLS[cell].parts * k]) for k in units]} if units else {}

    def trained_weights(self) -> list[tf.Variable]:
        return self.weights + ([] if self.log_std is None else [self.log_std])

    def appraise(self, percept: Percept, state: Nest, so_far: Appraisal) -> Appraisal:
        policy, value, _ = self.step(percept, state)
        if so_far.value is None and self._has_value:
            so_far = so_far._replace(value=value)
        if so_far.probabilities is None and not isinstance(policy, Gaussian):
            so_far = so_far._replace(probabilities=policy.probabilities())
        return so_far

    def _forward(
        self,
        observation: Nest,
        episode_start: Tensor,
        mask: Tensor | None,
        state: Nest,
        training: bool = False,
    ) -> tuple[Distribution, Tensor, Nest, list[Tensor]]:
        """For inputs that start with [batch] or [time, batch], and a state that has [batch]."""
        leading, next_state, others = list(episode_start.shape), dict(state), []
        if len(leading) == 2:
            observation = merge_time(observation)
        if self.config.recurrent:
            cell = self.config.cell
            starts = tf.reshape(tf.cast(episode_start, tf.float32), [-1, 1])
            policy, value, next_state[cell], *others = self(
                observation, starts, state[cell], training=training
            )
        else:
            policy, value = tf.nest.flatten(self(observation, training=training))
        value = tf.reshape(value, leading) if self._has_value else tf.zeros(leading)
        if isinstance(self._actions, spaces.Discrete):
            logits = tf.math.log(policy + 1e-30) if self._gives_probabilities else policy
            return Categorical(tf.reshape(logits, [*leading, -1]), mask), value, next_state, others
        if isinstance(self._actions, spaces.MultiDiscrete):
            logits, counts = tf.reshape(policy, [*leading, -1]), self._actions.nvec.tolist()
            return MultiCategorical(logits, counts, mask), value, next_state, others
        mean = tf.reshape(policy, [*leading, *self.log_std.shape])
        if self._scales_actions:
            middle, reach = action_scale(self._actions)
            mean = middle + reach * mean
        return Gaussian(mean, self.log_std, self.log_std.shape.rank), value, next_state, others

    def _train_other_heads(self, outputs: list[Tensor], steps: Rollout | Experience) -> None:
        """For a subclass whose model has more outputs: set `auxiliary`."""

    def _make_model(self, own: keras.Model | None) -> keras.Model:
        space, recurrent = self._setup.window.space, self.config.recurrent
        actions: Any = self._actions
        discrete = isinstance(actions, spaces.Discrete)
        width = mask_width(actions) or math.prod(actions.shape)
        if self.config.value_hidden is not None and (own is not None or recurrent):
            raise ValueError("value_hidden is for the default model, without recurrent layers.")
        if own is None or recurrent:
            if own is not None:
                check_outputs(own, space, {"the features for the LSTM": None})
            return self._default_model(space, width, self._setup.layout, recurrent, own)
        own = own if self._has_value else with_value_output(own, space)
        policy = "a logit for each action" if discrete else "a mean for each part of the action"
        if in_parts := isinstance(actions, spaces.MultiDiscrete):
            policy = "a logit for each value of each part of the action"
        check_outputs(own, space, {policy: width, "the value": 1})
        if self.config.conventions > 1:
            self._gives_probabilities, flat = ends_in_softmax(own, space)
            if flat or (self._gives_probabilities and not discrete):
                outputs = "the logits of several parts" if in_parts else "the action's means"
                raise refuse_softmax("the value" if flat else outputs)
        return own

    def _default_model(self, *design: Any) -> keras.Model:
        own = {"cell": self.config.cell, "value_hidden": self.config.value_hidden}
        return actor_critic_model(*design, **own)

    def _means_are_actions(self, own: keras.Model | None, space: spaces.Box) -> bool:
        """Whether the user's model speaks in the task's own units, to judge by its first output."""
        if own is None or self.config.recurrent:
            return False
        means = tf.nest.flatten(own(encoded_zeros(self.space, 1)))[0]
        (low, high), mean = bounds(space), np.reshape(means, space.shape)
        margin = 0.1 * action_scale(space)[1]
        return bool(((mean > low + margin) & (mean < high - margin)).all())
