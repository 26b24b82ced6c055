"""A learned model of the task: what an action leads to, what it pays, and whether that ends it."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from optree import tree_leaves, tree_structure

from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.actions import parts_of_action
from rlnb.envs.spaces import dtype_of, has_image, parts_of, zeros
from rlnb.maths.distributions import Gaussian, MultiCategorical
from rlnb.maths.random import Random
from rlnb.maths.running import CLIP, RunningMoments
from rlnb.memory.rollout import Batch
from rlnb.models.custom import check_outputs
from rlnb.models.defaults import plain_model
from rlnb.models.ensemble import ensemble_of
from rlnb.parts import settings
from rlnb.parts.context import Context, HasContext
from rlnb.parts.network import Network, encoded_action
from rlnb.parts.part import Part
from rlnb.parts.settings import setting

_LOWEST_LOG_STD, _HIGHEST_LOG_STD = -5.0, 1.0  # in standard deviations of the data
_REMEMBERED = 200  # batches, so that the scaling follows the memory as that changes


class Prediction(NamedTuple):
    """Distributions over what comes of each row's observation and action."""

    numbers: Gaussian  # the change in each observed number, and last the reward; standardised
    choices: MultiCategorical  # each discrete part of the next observation, and last the end


class Imagined(NamedTuple):
    """One step through the model, in the task's own units."""

    next_observation: Nest  # drawn from the prediction
    reward: Tensor  # its mean
    end: Tensor  # the chance that the step terminates the episode


class _Columns:
    """An observation as two tables: its Box parts' *numbers*, and its other parts' *choices*."""

    def __init__(self, space: Space) -> None:
        self.parts = [part for _, part in parts_of(space)]
        self.structure = tree_structure(zeros(space))
        self.n_numbers = sum(math.prod(x.shape) for x in self.parts if isinstance(x, spaces.Box))
        discrete = [parts_of_action(x) for x in self.parts if not isinstance(x, spaces.Box)]
        self.counts = [count for counts, _ in discrete for count in counts]
        self.starts = np.array([start for _, starts in discrete for start in starts], np.int64)

    def split(self, observation: Nest) -> tuple[Tensor, Tensor]:
        """The numbers, and the choices counted from 0. Either may have no columns."""
        leaves = tree_leaves(observation)
        rows = leaves[0].shape[0]
        numbers, choices = [tf.zeros([rows, 0])], [tf.zeros([rows, 0], tf.int64)]
        for part, x in zip(self.parts, leaves, strict=True):
            table = numbers if isinstance(part, spaces.Box) else choices
            table.append(tf.cast(tf.reshape(x, [rows, -1]), table[0].dtype))
        return tf.concat(numbers, axis=1), tf.concat(choices, axis=1) - self.starts

    def join(self, numbers: Tensor, choices: Tensor) -> Nest:
        """The observation that `split` would give these for."""
        choices += self.starts
        leaves = []
        for part in self.parts:
            size = math.prod(part.shape)
            if isinstance(part, spaces.Box):
                x, numbers = numbers[:, :size], numbers[:, size:]
                if dtype_of(part).kind != "f":
                    x = tf.clip_by_value(tf.round(x), *_flat_bounds(part))
            else:
                x, choices = choices[:, :size], choices[:, size:]
            leaves.append(tf.cast(tf.reshape(x, [-1, *part.shape]), dtype_of(part)))
        return self.structure.unflatten(leaves)


def _flat_bounds(box: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    return np.float32(box.low).ravel(), np.float32(box.high).ravel()


def input_space(context: Context) -> spaces.Box:
    """What a member takes: the observation's numbers, its choices one-hot, and then the action."""
    columns, actions = _Columns(context.task.observation_space), context.task.action_space
    action_width = encoded_action(actions, zeros(actions, 1)).shape[1]
    return spaces.Box(-np.inf, np.inf, (columns.n_numbers + sum(columns.counts) + action_width,))


class Dynamics(Network):
    """An ensemble of networks that each predict a step's outcome, and how uncertain that is.

    Call it as `dynamics(observation, action)`. The rows are dealt out in equal blocks, one for each
    member. The agent's `model=` is the design of every member.
    """

    class Settings(settings.Settings):
        # fmt: off
        ensemble_size = setting(4, "How many models of the task it learns.",
            low=1, high=64, kind="fixed")
        particles = setting(1, "Futures that each model imagines for a plan. More average out the "
            "chance in a noisy task.", low=1, high=100)
        # fmt: on

        def check(self) -> None:
            super().check()
            if getattr(self, "td_steps", 1) > 1:
                raise ValueError("td_steps must be 1, as the models predict one step at a time.")
            if getattr(self, "prioritized", False):
                raise ValueError("prioritized goes by TD errors, and the models have none.")

    def __init__(self, agent: HasContext, **given: Any) -> None:
        Part.__init__(self, agent, **given)
        context = self._context
        _refuse_what_cannot_be_imagined(context)
        self._action_space = context.task.action_space
        self._columns = columns = _Columns(context.task.observation_space)
        self._counts = [*columns.counts, 2]  # the episode goes on, or it ends

        space = input_space(context)
        width = 2 * (columns.n_numbers + 1) + sum(self._counts)
        own = context.models.claim()
        if own is not None:
            check_outputs(own, space, {"the prediction's means, log σ and logits": width})
        first = own or plain_model(space, width, context.layout, 0)
        size = self.config.ensemble_size
        self._hold(ensemble_of(first, size, space.shape[0], context.seed_for("ensemble")))
        # `run_model` is handed the members' vectors, which are standardised already.
        self.space, self.moments = spaces.Tuple([space] * size), (None,) * size
        self.input_moments = _blank_moments(columns.n_numbers)
        self.target_moments = _blank_moments(columns.n_numbers + 1)

    @property
    def futures(self) -> int:
        """How many are imagined for each plan."""
        return self.config.ensemble_size * self.config.particles

    def __call__(self, observation: Nest, action: Tensor = None, *, training: bool = False) -> Nest:
        blocks = tf.split(self._inputs(observation, action), self.config.ensemble_size)
        outputs = tf.concat(tf.nest.flatten(self.run_model(tuple(blocks), training=training)), 0)
        n = self._columns.n_numbers + 1
        mean, unbounded, logits = tf.split(outputs, [n, n, sum(self._counts)], axis=1)
        log_std = _LOWEST_LOG_STD + (_HIGHEST_LOG_STD - _LOWEST_LOG_STD) * tf.sigmoid(unbounded)
        return Prediction(Gaussian(mean, log_std), MultiCategorical(logits, self._counts))

    def targets(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """What really came of each step, as the `numbers` and the `choices` of a prediction."""
        _, choices = self._columns.split(batch.next_observation)
        ended = tf.cast(batch.terminated, tf.int64)[:, None]
        numbers = _standardized(self._outcomes(batch), self.target_moments)
        return numbers, tf.concat([choices, ended], axis=1)

    def imagine(self, observation: Nest, action: Tensor, random: Random) -> Imagined:
        """One step on, for rows that come in a block for each of the `futures`.

        A block's rows share their luck, so that plans differ by their actions alone.
        """
        prediction, futures = self(observation, action), self.futures
        gaussian, logits = prediction.numbers, prediction.choices.parts.logits

        def for_each_row(luck: Tensor) -> Tensor:
            return tf.repeat(luck, action.shape[0] // futures, axis=0)

        mean, std = _mean_and_std(self.target_moments)
        noise = for_each_row(random.normal([futures, gaussian.mean.shape[1]]))
        drawn = mean + std * (gaussian.mean + tf.exp(gaussian.log_std) * noise)
        numbers = self._columns.split(observation)[0] + drawn[:, :-1]

        gumbel = -tf.math.log(-tf.math.log(random.uniform([futures, *logits.shape[1:]])))
        choices = tf.argmax(logits + for_each_row(gumbel), axis=-1)[:, :-1]
        reward = mean[-1] + std[-1] * gaussian.mean[:, -1]
        end = tf.sigmoid(logits[:, -1, 1] - logits[:, -1, 0])
        return Imagined(self._columns.join(numbers, choices), reward, end)

    def rescale(self, batch: Batch) -> None:
        """Add a batch to the statistics that standardise the inputs and the targets."""
        numbers, _ = self._columns.split(batch.observation)
        for moments, x in (
            (self.input_moments, numbers),
            (self.target_moments, self._outcomes(batch)),
        ):
            moments.count.assign(tf.minimum(moments.count, _REMEMBERED * batch.weight.shape[0]))
            moments.update(x, batch.weight)

    def observe(self, observation: Nest, valid: Tensor) -> None:
        """Observations alone tell it nothing: its statistics come from `rescale`."""

    def run_on(self, observation: Nest, action: Tensor) -> None:
        inputs = self._inputs(observation, action)
        self.run_model((inputs,) * self.config.ensemble_size)

    def _inputs(self, observation: Nest, action: Tensor) -> Tensor:
        numbers, choices = self._columns.split(observation)
        if self.config.normalize_observations:
            numbers = tf.clip_by_value(_standardized(numbers, self.input_moments), -CLIP, CLIP)
        one_hot = [tf.one_hot(choices[:, i], n) for i, n in enumerate(self._columns.counts)]
        return tf.concat([numbers, *one_hot, encoded_action(self._action_space, action)], axis=1)

    def _outcomes(self, batch: Batch) -> Tensor:
        before, _ = self._columns.split(batch.observation)
        after, _ = self._columns.split(batch.next_observation)
        return tf.concat([after - before, batch.reward[:, None]], axis=1)


def _blank_moments(size: int) -> RunningMoments:
    """With no first guess, which would give some spread to a number that is always 0."""
    moments = RunningMoments((size,), weight=1e-30)
    moments.variance.assign(tf.zeros_like(moments.variance))
    return moments


def _mean_and_std(moments: RunningMoments) -> tuple[Tensor, Tensor]:
    """With no floor under the spread, as a change may be of any size, or always the same."""
    return tf.cast(moments.mean, tf.float32), tf.cast(tf.sqrt(moments.variance), tf.float32)


def _standardized(x: Tensor, moments: RunningMoments) -> Tensor:
    mean, std = _mean_and_std(moments)
    return tf.math.divide_no_nan(x - mean, std)


def _refuse_what_cannot_be_imagined(context: Context) -> None:
    name, task = context.name, context.task
    if has_image(task.observation_space):
        raise ValueError(
            f"{name} would have to predict every pixel of {task.name}'s pictures, for thousands of "
            "imagined steps at each real one. Give it observations of a few numbers, or use DQN "
            "or PPO."
        )
    if context.window.reach:
        raise ValueError(
            f"{name} predicts each observation from the last one alone, so it cannot take "
            "history_sizes. Wrap the task in gymnasium.wrappers.FrameStackObservation."
        )
    if task.has_mask:
        raise ValueError(
            f"{task.name} has an action mask, and {name} cannot know which actions an imagined "
            "state would allow. Use DQN or PPO."
        )
