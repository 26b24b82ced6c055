"""The compiled loop: acting, stepping, replay and updates in one XLA program."""

import operator
import time
from collections.abc import Callable, Iterator

import numpy as np
from gymnasium import Space
from optree import tree_flatten, tree_leaves, tree_map

from rlnb.adapters.tensor_batch import TensorBatch
from rlnb.backend.flow import scan, when
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.state import Stateful
from rlnb.envs.spaces import Stray, counted_parts, outside, zeros
from rlnb.memory.rollout import Rollout
from rlnb.parts.context import ACTING
from rlnb.records.progress import Progress
from rlnb.training.loops.base import (
    CALL_SECONDS,
    Goal,
    RepeatableLoop,
    check_converging,
    not_finite,
    summary,
)
from rlnb.training.loops.collectors import TensorCollector
from rlnb.training.loops.learner import Learner
from rlnb.training.loops.samples import needs_rollouts, thinned
from rlnb.training.loops.stepping import noted_iteration, rehearse

# These size the buffers that carry results out, and so limit one call of the program.
_MAX_STEPS_PER_CALL = 32_768
_MAX_ITERATIONS = 512


def _all_finite(nest: Nest) -> Tensor:
    floats = [x for x in tf.nest.flatten(nest) if x.dtype.is_floating]
    return tf.reduce_all([tf.reduce_all(tf.math.is_finite(x)) for x in floats])


def _counted(learner: Learner) -> list[Space]:
    space = learner.task.observation_space
    return [part for part, _ in counted_parts(space, zeros(space))]


def _strays(space: Space, rollout: Rollout) -> Tensor:
    """For each discrete part of the observation: how many values lie outside it, and one."""
    found = []
    both = (counted_parts(space, x) for x in (rollout.observation, rollout.next_observation))
    for (part, seen), (_, next_seen) in zip(*both, strict=True):
        x = tf.cast(tf.stack([seen, next_seen]), tf.int64)
        wrong = outside(part, x) & (
            tf.reshape(rollout.valid, [*rollout.valid.shape] + [1] * len(part.shape)) > 0
        )
        found.append([tf.math.count_nonzero(wrong), tf.reduce_max(tf.where(wrong, x, x.dtype.min))])
    return tf.reshape(tf.cast(found, tf.int64), [len(found), 2])


def soundness(learner: Learner, rollout: Rollout) -> tuple[Tensor, Tensor]:
    """Whether the observations are finite, the rewards are, and nothing strays; and what does."""
    observations = rollout.observation, rollout.next_observation
    strays = _strays(learner.task.observation_space, rollout)
    inside = tf.reduce_all(strays[:, 0] == 0)
    return tf.stack([_all_finite(observations), _all_finite(rollout.reward), inside]), strays


def train(learner: Learner, collector: TensorCollector, goal: Goal, pace: Tensor) -> Nest:
    """Iterate until the goal, a fault, or `pace`: so many iterations or gradient steps."""
    most_iterations, most_updates = tf.unstack(pace)
    clock, n_envs = learner.clock, collector.batch.n
    keeps_rollout = needs_rollouts(learner, n_envs)  # the last one, for the health curves

    def iteration(carry: Nest, t: Tensor) -> Nest:
        count, updates, episodes, *_ = carry
        with learner.live():
            rollout = collector.collect(learner, clock.random(ACTING))
            sound, strays = soundness(learner, rollout)
            figures = when(tf.reduce_all(sound), lambda: learner.learn_from(rollout))
        _, ended, _, _ = steps = summary(rollout)
        episodes += tf.math.count_nonzero(ended)
        updates += tf.cast(figures.get("updates", 0), tf.int64)
        sample = tree_leaves(thinned(learner, rollout)) if keeps_rollout else []
        return (count + 1, updates, episodes, sound, strays, sample), (*steps, figures)

    def keep_going(carry: Nest, _: Tensor) -> Tensor:
        count, updates, episodes, sound, *_ = carry
        healthy = tf.reduce_all(sound) & ~learner.diverged()
        short_of_goal = (clock.steps < goal.steps) & (episodes < goal.episodes)
        return healthy & short_of_goal & (count < most_iterations) & (updates < most_updates)

    zero = tf.constant(0, tf.int64)
    most = min(_MAX_STEPS_PER_CALL // (learner.algorithm.rollout_length * n_envs), _MAX_ITERATIONS)
    most = 1 if tf.executing_eagerly() else most
    none = tf.zeros([len(_counted(learner)), 2], tf.int64)
    blank = [thinned(learner, collector.blank(learner))] if keeps_rollout else []
    no_sample, structure = tree_flatten(blank)  # a loop cannot carry the fields that are None
    start = zero, zero, zero, tf.ones([3], tf.bool), none, no_sample
    (*totals, sample), results = scan(iteration, start, max(most, 1), keep_going)
    return totals, structure.unflatten(sample), results


def _collect(learner: Learner, collector: TensorCollector, real: Tensor) -> Rollout:
    with learner.live():
        return when(real, lambda: collector.collect(learner, learner.clock.random(ACTING)))


class CompiledLoop(RepeatableLoop, Stateful):
    """Its episodes are variables, so they are saved and forked with the agent."""

    name = "compiled"
    collector_class = TensorCollector

    def __init__(self, learner: Learner, batch: TensorBatch, seed: int) -> None:
        self.collector = self.collector_class(learner, batch, seed)
        self._pace = np.ones(2, np.int64)

    def prepare(self, learner: Learner) -> None:
        self.collector.take_up(learner)
        nowhere = Goal(np.int64(0), np.int64(0))  # type: ignore[arg-type]
        learner.program(train, self.collector).prepare(nowhere, self._pace)

    def advance(self, learner: Learner, goal: Goal, stop: Callable[[], bool]) -> Iterator[Progress]:
        first_step, started = learner.steps, time.perf_counter()
        program = learner.program(train, self.collector)
        work = np.zeros(2, np.int64)  # the iterations and the gradient steps so far
        episodes = 0
        parts, latest = [], []
        count = _MAX_ITERATIONS
        # Tiny iterations fill the buffers long before the time is up, so call it again then.
        while count == _MAX_ITERATIONS:
            left = Goal(*np.array([goal.steps, goal.episodes - episodes], np.int64))
            totals, sample, results = program(left, self._pace - work)
            count, updates, ended, sound, strays = totals
            if count:
                latest = sample
            if not sound.all():  # nothing was learned from the last iteration
                count -= 1
            parts.append(tree_map(operator.itemgetter(slice(count)), results))
            work = np.add(work, [count, updates])
            episodes += ended
        results = tree_map(lambda *x: np.concatenate(x), *parts)

        # How many iterations make one call never changes what they compute. Gradient steps are
        # paced too, because an iteration gets much slower when learning starts.
        scale = CALL_SECONDS / (time.perf_counter() - started)
        self._pace = np.maximum(work * scale, 1).astype(np.int64)

        yield Progress(first_step, *results)._replace(rollouts=latest)
        for part, (wrong, value) in zip(_counted(learner), strays, strict=True):
            if wrong:
                raise Stray(value, part, f"just after step {learner.steps:,}")
        if not sound.all():
            source = "reward" if sound[0] else "observation"
            raise not_finite(source, f"just after step {learner.steps:,}")
        check_converging(learner)

    def prepare_step(self, learner: Learner) -> None:
        self.prepare(learner)
        learner.program(noted_iteration, self.collector).prepare(np.False_)

    def step(self, learner: Learner, stop: Callable[[], bool]) -> Iterator[Progress]:
        seen = rehearse(learner.program(noted_iteration, self.collector), np.True_)
        pace = self._pace
        for progress in self.advance(learner, Goal(learner.steps + 1, 2**62), stop):
            self._pace = pace  # one iteration says little about how many fit in a call
            yield progress._replace(seen=seen)

    def collect(self, learner: Learner, stop: Callable[[], bool]) -> Rollout:
        self.collector.take_up(learner)
        program = learner.program(_collect, self.collector)
        program.prepare(np.False_)
        return program(np.True_)

    def renew(self, learner: Learner) -> None:
        self.collector.batch.time_limit = learner.task.time_limit

    def restart(self, learner: Learner, seed: int) -> None:
        self.collector.restart(learner, seed)
