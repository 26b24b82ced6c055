"""The offline loop: updates from the replay memory alone, with no environment steps."""

import time
from collections.abc import Iterator

import numpy as np
from optree import tree_map

from rlnb.loops.base import CALL_SECONDS, Goal, check_converging
from rlnb.loops.collectors import blank_rollout
from rlnb.loops.learner import Learner
from rlnb.memory.rollout import Rollout
from rlnb.parts.network import Network
from rlnb.parts.part import parts_in
from rlnb.parts.replay import Replay
from rlnb.records.history import Progress
from rlnb.runtime.backend import Nest, Tensor, tf
from rlnb.runtime.flow import scan

_MOST_ITERATIONS = 1024  # in one call


def _steps_each(learner: Learner) -> int:
    return learner.agent.rollout_length * learner.setup.settings.n_envs


def _train(learner: Learner, empty: Rollout, count: Tensor) -> Nest:
    def iteration(done: Tensor, t: Tensor) -> Nest:
        with learner.live():
            if learner.setup.settings.normalize_observations:
                batch = parts_in(learner.agent, Replay)[0].sample(learner.clock.random(1))
                for network in parts_in(learner.agent, Network):
                    network.observe(batch.observation, tf.ones_like(batch.weight))
            return done + 1, learner.learn_from(empty, _steps_each(learner))

    most = 1 if tf.executing_eagerly() else _MOST_ITERATIONS
    return scan(iteration, 0 * count, most, lambda done, _: (done < count) & ~learner.diverged())


class OfflineLoop:
    """The clock counts the steps that each iteration would have taken, so schedules still work."""

    def __init__(self, learner: Learner) -> None:
        held = sum(len(replay.memory) for replay in parts_in(learner.agent, Replay))
        if not held:
            raise ValueError(
                "Learning offline needs a replay memory with steps in it, and this agent has none. "
                "Give it memory= or replay_path=, or let it learn for a while first."
            )
        if held < (needed := learner.setup.settings.at(learner.steps).get("learning_starts", 0)):
            raise ValueError(
                f"The memory holds {held:,} steps, and learning_starts is {needed:,}: lower that."
            )
        blank = blank_rollout(learner, learner.setup.settings.n_envs)
        self._empty, self._pace = tree_map(lambda x: x[:0], blank), 1

    def prepare(self, learner: Learner) -> None:
        learner.program(_train, updates=True).prepare(self._empty, np.int64(0))

    def advance(self, learner: Learner, goal: Goal, stop: object) -> Iterator[Progress]:
        first_step, each, started = learner.steps, _steps_each(learner), time.perf_counter()
        wanted = min(self._pace, -((first_step - goal.steps) // each))
        count, figures = learner.program(_train, updates=True)(self._empty, np.int64(wanted))
        self._pace = max(1, int(count * CALL_SECONDS / (time.perf_counter() - started)))
        yield Progress.of_updates(first_step, {k: x[:count] for k, x in figures.items()}, each)
        check_converging(learner)
