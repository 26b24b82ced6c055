"""The offline loop: updates from the replay memory alone, with no environment steps."""

import time
from collections.abc import Iterator

import numpy as np
from optree import tree_map

from rlnb.backend.flow import scan, when
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.memory.rollout import Rollout
from rlnb.parts.context import ACTING
from rlnb.parts.memory import Memory
from rlnb.parts.network import Network
from rlnb.parts.part import parts_in
from rlnb.parts.replay import Replay
from rlnb.records.progress import Progress
from rlnb.training.loops.base import CALL_SECONDS, Goal, RepeatableLoop, check_converging
from rlnb.training.loops.collectors import blank_rollout
from rlnb.training.loops.learner import Learner
from rlnb.training.loops.stepping import noted, rehearse

_MOST_ITERATIONS = 1024  # in one call


def _steps_each(learner: Learner) -> int:
    return learner.algorithm.rollout_length * learner.settings.n_envs


def _observe(learner: Learner) -> None:
    replays = parts_in(learner.algorithm, Replay)
    if learner.settings.normalize_observations and replays:
        batch = replays[0].sample(learner.clock.random(ACTING))
        for network in parts_in(learner.algorithm, Network):
            network.observe(batch.observation, tf.ones_like(batch.weight))


def _noted(learner: Learner, empty: Rollout, real: Tensor) -> Nest:
    def iteration() -> Nest:
        _observe(learner)
        return noted(learner, empty, _steps_each(learner))

    with learner.live():
        return when(real, iteration)


def train_offline(learner: Learner, empty: Rollout, count: Tensor) -> Nest:
    def iteration(done: Tensor, t: Tensor) -> Nest:
        with learner.live():
            _observe(learner)
            return done + 1, learner.learn_from(empty, _steps_each(learner))

    most = 1 if tf.executing_eagerly() else _MOST_ITERATIONS
    return scan(iteration, 0 * count, most, lambda done, _: (done < count) & ~learner.diverged())


class OfflineLoop(RepeatableLoop):
    """The clock counts the steps that each iteration would have taken, so schedules still work."""

    name = "offline"

    def __init__(self, learner: Learner) -> None:
        blank = blank_rollout(learner, learner.settings.n_envs)
        self.empty, self._pace = tree_map(lambda x: x[:0], blank), 1

    def check_memory(self, learner: Learner) -> None:
        held = sum(memory.held() for memory in parts_in(learner.algorithm, Memory))
        if not held:
            mend = "Give it memory= or replay_path=, or let it learn for a while first."
            raise ValueError(
                "Learning offline needs a replay memory with steps in it, and this agent has none. "
                + ("Give it data= again." if learner.algorithm.learns_offline else mend)
            )
        if held < (needed := learner.settings.at(learner.steps).get("learning_starts", 0)):
            raise ValueError(
                f"The memory holds {held:,} steps, and learning_starts is {needed:,}: lower that."
            )

    def prepare(self, learner: Learner) -> None:
        self.check_memory(learner)
        learner.program(train_offline, updates=True).prepare(self.empty, np.int64(0))

    def advance(self, learner: Learner, goal: Goal, stop: object) -> Iterator[Progress]:
        first_step = learner.steps
        each = _steps_each(learner)
        started = time.perf_counter()
        iterations_left = -((first_step - goal.steps) // each)  # rounded up
        wanted = min(self._pace, iterations_left)
        count, figures = learner.program(train_offline, updates=True)(self.empty, np.int64(wanted))
        self._pace = max(1, int(count * CALL_SECONDS / (time.perf_counter() - started)))
        yield Progress.of_updates(first_step, {k: x[:count] for k, x in figures.items()}, each)
        check_converging(learner)

    def prepare_step(self, learner: Learner) -> None:
        self.prepare(learner)
        learner.program(_noted, updates=True).prepare(self.empty, np.False_)

    def step(self, learner: Learner, stop: object) -> Iterator[Progress]:
        seen = rehearse(learner.program(_noted, updates=True), self.empty, np.True_)
        pace = self._pace
        for progress in self.advance(learner, Goal(learner.steps + 1, 0), stop):
            self._pace = pace
            yield progress._replace(seen=seen)

    def collect(self, learner: Learner, stop: object) -> Rollout:
        raise RuntimeError(f"{learner.context.name} takes no steps, so there are none to collect.")

    def restart(self, learner: Learner, seed: int) -> None:
        """There are no episodes."""
