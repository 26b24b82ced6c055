"""A network that gives a policy π(a|s) and a value V(s), with or without recurrent layers."""

import math
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from optree import tree_map

from rlnb.adapters.env_checker import observations
from rlnb.backend.checks import flag, sizes
from rlnb.backend.flow import repeat
from rlnb.backend.frameworks import Nest, Tensor, keras, tf
from rlnb.envs.actions import mask_width
from rlnb.envs.interface import Percept
from rlnb.envs.spaces import action_scale, bounds
from rlnb.maths.distributions import Categorical, Distribution, Gaussian, MultiCategorical
from rlnb.maths.random import Random
from rlnb.memory.rollout import Experience, Rollout, merge_time
from rlnb.models.custom import check_outputs
from rlnb.models.defaults import actor_critic_model, with_value_output
from rlnb.models.encoding import encode, encoded_zeros
from rlnb.models.probing import (
    ends_in_sigmoid,
    ends_in_softmax,
    limits_are,
    output_limits,
    refuse_softmax,
)
from rlnb.models.recurrent import CELLS
from rlnb.parts.context import HasContext
from rlnb.parts.network import Network
from rlnb.parts.part import Appraisal, Part
from rlnb.parts.recurrent import RecurrentNetwork
from rlnb.parts.settings import setting

# An attribute of `agent.model`, which tells an agent that is given that model how to read it.
_SCALES_ACTIONS = "rlnb_scales_actions"


class Policy(Network):
    """With `value="zero"`, V is 0 everywhere. With `"none"`, its layer is not even trained.

    A policy gradient is right only for the π that chose the actions. So in a loss, `unroll` keeps
    the user's model in inference mode, as in acting, and layers such as BatchNormalization take
    in a rollout after its update. If it is `supervised`, they are in training mode for the loss.
    """

    class Settings(RecurrentNetwork.Settings):
        # fmt: off
        value_hidden = setting(None,
            "The sizes of dense layers that only the value has. Left out, it has a copy of "
            "`hidden`, or shares those if there are pictures or recurrent layers.",
            check=lambda x: x if x is None else sizes(x), kind="fixed", role="layers")
        log_std_init = setting(0.0,
            "For Box actions, the log of the policy's first standard deviation.",
            low=-10, high=10, kind="fixed")
        log_std_units = setting("half_ranges",
            "What that deviation is measured in: 'half_ranges' of the actions, or the 'actions' "
            "themselves, as in Stable-Baselines3.",
            choices=("half_ranges", "actions"), kind="fixed", tunable=False)
        scale_actions = setting(None,
            "For Box actions, whether a model's means of −1 and 1 stand for the bounds. Left out, "
            "they do for the default model and one that ends in tanh. Any other gives means in the "
            "task's units, unless neither 0 nor its first means lie well within the bounds.",
            check=lambda x: x if x is None else flag(x), kind="fixed", tunable=False)
        # fmt: on

    def __init__(
        self,
        agent: HasContext,
        value: Literal["learned", "zero", "none"] = "learned",
        *,
        supervised: bool = False,
        **given: Any,
    ) -> None:
        Part.__init__(self, agent, **given)
        context, config = self._context, self.config
        self._has_value, self._actions = value == "learned", context.task.action_space
        self._gives_probabilities = False  # or else logits. Softmax and sigmoid give the former.
        own = context.models.claim()
        self._is_own = own is not None
        self._learns_as_it_acts = self._is_own and not supervised
        model = self._make_model(own)
        if value == "none" and (own is None or config.recurrent):
            model.get_layer("value").trainable = False  # idle, but REINFORCE can take the weights
        self._hold(model, value)

        self.log_std: Tensor = None  # of a Gaussian
        self._scales_actions = False
        if isinstance(space := self._actions, spaces.Box):
            self.log_std = tf.Variable(self.first_log_std(), dtype="float32")
            if (scale := config.scale_actions) is None:
                scale = not self._means_are_actions(own, space)
                context.settle(scale_actions=scale)
            self._scales_actions = scale
            setattr(model, _SCALES_ACTIONS, scale)

    def first_log_std(self) -> np.ndarray:
        """For Box actions: log σ before any training, in the task's units."""
        config = self.config
        in_half_ranges = config.log_std_units == "half_ranges"
        reach = action_scale(self._actions)[1]
        return config.log_std_init + np.log(reach if in_half_ranges else np.ones_like(reach))

    def interpretation(self) -> dict[str, bool]:
        """How it reads the model's outputs, for a snapshot to keep."""
        return {"probabilities": self._gives_probabilities, "scaled": self._scales_actions}

    def interpret_as(self, saved: dict[str, bool] | None) -> None:
        """Read them as a snapshot's agent did. None is for one that is too old to say."""
        if saved is None and not self._is_own:
            return
        saved = saved or self._earlier_interpretation()
        self._gives_probabilities = saved["probabilities"]
        if self.log_std is not None and self.config.scale_actions is None:  # it is no setting here
            self._scales_actions = saved["scaled"]
            setattr(self.model, _SCALES_ACTIONS, self._scales_actions)

    def _earlier_interpretation(self) -> dict[str, bool]:
        """Only one softmax was noticed, and only the means at an observation of zeros counted."""
        scaled, actions = self._scales_actions, self._actions
        if isinstance(actions, spaces.Box) and not self.config.recurrent:
            means = tf.nest.flatten(self.model(encoded_zeros(self.space, 1)))[0]
            scaled = not _well_within(actions, np.reshape(means, actions.shape))
        softmax = self._gives_probabilities and isinstance(actions, spaces.Discrete)
        softmax = softmax and ends_in_softmax(self.model, self.space)[0]
        return {"probabilities": softmax, "scaled": scaled}

    def standalone_model(self) -> keras.Model:
        model = super().standalone_model()
        if self.log_std is not None:
            setattr(model, _SCALES_ACTIONS, self._scales_actions)
        return model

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
        policy, value, _, others = self._unroll(steps, training, self._learns_as_it_acts)
        if training:
            self._train_other_heads(others, steps)
        return policy, value

    def track(self, rollout: Rollout) -> None:
        has_statistics = self._learns_as_it_acts and self.is_trained and self.others
        if has_statistics and rollout.valid.shape[0]:

            def take_in(_: Tensor) -> None:
                self._unroll(rollout, training=True, as_acting=False)

            repeat(getattr(self.config, "n_epochs", 1), take_in)
        super().track(rollout)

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

    def _unroll(
        self, steps: Rollout | Experience, training: bool, as_acting: bool
    ) -> tuple[Distribution, Tensor, Nest, list[Tensor]]:
        observation = steps.observation
        if training and not as_acting and self._is_own and self.others:
            observation = _padded_with_real_steps(observation, steps.valid)
        seen = observation, steps.episode_start, steps.action_mask
        first_state = tree_map(lambda x: x[0], steps.state)
        return self._forward(*seen, first_state, training, as_acting)

    def _forward(
        self,
        observation: Nest,
        episode_start: Tensor,
        mask: Tensor | None,
        state: Nest,
        training: bool = False,
        as_acting: bool = False,
    ) -> tuple[Distribution, Tensor, Nest, list[Tensor]]:
        """For inputs that start with [batch] or [time, batch], and a state that has [batch]."""
        leading, next_state, others = list(episode_start.shape), dict(state), []
        if len(leading) == 2:
            observation = merge_time(observation)
        mode = {"training": training, "as_acting": as_acting}
        if self.config.recurrent:
            cell = self.config.cell
            starts = tf.reshape(tf.cast(episode_start, tf.float32), [-1, 1])
            policy, value, next_state[cell], *others = self.run_model(
                observation, starts, state[cell], **mode
            )
        else:
            policy, value = tf.nest.flatten(self.run_model(observation, **mode))
        value = tf.reshape(value, leading) if self._has_value else tf.zeros(leading)
        if self._gives_probabilities:
            policy = tf.math.log(policy + 1e-30)
        if isinstance(self._actions, spaces.Discrete):
            return Categorical(tf.reshape(policy, [*leading, -1]), mask), value, next_state, others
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

    def _other_inputs(self) -> list[Nest]:
        """With recurrent layers: whether an episode starts, and their states."""
        if not self.config.recurrent:
            return []
        states = self.initial_state(1)[self.config.cell]
        return [keras.Input((1,)), [keras.Input(state.shape[1:]) for state in states]]

    def _make_model(self, own: keras.Model | None) -> keras.Model:
        space, recurrent = self._context.window.space, self.config.recurrent
        actions: Any = self._actions
        discrete = isinstance(actions, spaces.Discrete)
        width = mask_width(actions) or math.prod(actions.shape)
        if self.config.value_hidden is not None and (own is not None or recurrent):
            raise ValueError("value_hidden is for the default model, without recurrent layers.")
        if own is None or recurrent:
            if own is not None:
                check_outputs(own, space, {"the features for the LSTM": None})
            return self._default_model(space, width, self._context.layout, recurrent, own)
        own = own if self._has_value else with_value_output(own, space)
        policy = "a logit for each action" if discrete else "a mean for each part of the action"
        if in_parts := isinstance(actions, spaces.MultiDiscrete):
            policy = "a logit for each value of each part of the action"
        check_outputs(own, space, {policy: width, "the value": 1})
        if self.config.detect_softmax:
            self._gives_probabilities, flat = ends_in_softmax(own, space)
            if flat or (self._gives_probabilities and not discrete):
                outputs = "the logits of several parts" if in_parts else "the action's means"
                raise refuse_softmax("the value" if flat else outputs)
            if in_parts:  # it may end in a softmax for each part
                self._gives_probabilities = ends_in_softmax(own, space, actions.nvec.tolist())[0]
            if (discrete or in_parts) and not self._gives_probabilities:
                # As logits, these could never make one action more than e times another's chance.
                self._gives_probabilities = ends_in_sigmoid(own, space, width)
        return own

    def _default_model(self, *design: Any) -> keras.Model:
        own = {"cell": self.config.cell, "value_hidden": self.config.value_hidden}
        return actor_critic_model(*design, **own)

    def _means_are_actions(self, own: keras.Model | None, space: spaces.Box) -> bool:
        """Whether the user's model gives means in the task's own units, and not from −1 to 1."""
        if own is None or self.config.recurrent:
            return False
        if hasattr(own, _SCALES_ACTIONS):
            return not getattr(own, _SCALES_ACTIONS)
        limits = output_limits(own, self.space, math.prod(space.shape))
        if limits_are(limits, *bounds(space)):
            return True
        if limits_are(limits, -1, 1):
            return False
        if _well_within(space, np.zeros(space.shape)):
            return True
        return _well_within(space, self._first_means(own).reshape(space.shape))

    def _first_means(self, own: keras.Model) -> np.ndarray:
        """The typical ones on the task's observations, if some have been seen, or else on zeros."""
        run, inputs = self._context.task.trial.run, encoded_zeros(self.space, 1)
        if run and not self._context.window.reach and not self.config.normalize_observations:
            inputs = encode(self.space, observations(run))
        return np.median(tf.nest.flatten(own(inputs))[0], axis=0)


def _well_within(space: spaces.Box, means: np.ndarray) -> bool:
    low, high = bounds(space)
    margin = 0.1 * action_scale(space)[1]
    return bool(((means > low + margin) & (means < high - margin)).all())


def _padded_with_real_steps(observation: Nest, valid: Tensor) -> Nest:
    """Real observations in place of the padding, which would distort a batch's statistics."""
    is_real = tf.reshape(valid, [-1]) > 0
    real_first = tf.argsort(tf.cast(~is_real, tf.int32), stable=True)
    n_real = tf.maximum(tf.reduce_sum(tf.cast(is_real, tf.int32)), 1)
    padding_so_far = tf.cumsum(tf.cast(~is_real, tf.int32), exclusive=True)
    stand_ins = tf.gather(real_first, padding_so_far % n_real)
    rows = tf.where(is_real, tf.range(is_real.shape[0]), stand_ins)
    return tree_map(lambda x: tf.reshape(tf.gather(merge_time(x), rows), x.shape), observation)
