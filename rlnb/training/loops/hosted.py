"""The hosted loop: Python steps the environments, and acting and updating are compiled.

With `overlap`, each rollout's first actions are chosen before the update on the rollout before it.
The environments can then take them while that update runs. The order of the choice and the update
is fixed, so the result is the same whether or not the two did run at once.
"""

import time
from collections.abc import Callable, Iterator

import numpy as np

from rlnb.adapters import pausing
from rlnb.adapters.tensor_batch import TensorEnvs
from rlnb.backend.compiler.program import Program
from rlnb.backend.flow import when
from rlnb.backend.frameworks import Nest, Tensor
from rlnb.envs.errors import BrokenContract
from rlnb.envs.interface import Envs
from rlnb.memory.rollout import Rollout
from rlnb.records.progress import Progress
from rlnb.training.loops.base import (
    CALL_SECONDS,
    Episodes,
    Goal,
    Loop,
    Pause,
    check_converging,
    check_finite,
    progress_of,
    summary,
    undoing,
)
from rlnb.training.loops.collectors import HostedCollector, blank_rollout
from rlnb.training.loops.learner import Learner
from rlnb.training.loops.policy import HostedPolicy, fetch, policy_variables, read
from rlnb.training.loops.stepping import noted_update, rehearse


def _update(learner: Learner, rollout: Rollout, real: Tensor) -> Nest:
    with learner.live():
        figures = when(real, lambda: learner.learn_from(rollout))
    return figures, learner.diverged(), read(policy_variables(learner))


def update_program(learner: Learner) -> Program:
    return learner.program(_update, updates=True)


def _noted_program(learner: Learner) -> Program:
    return learner.program(noted_update, updates=True)


def _overlaps(learner: Learner) -> bool:
    """Only an algorithm that can learn from an older policy's actions has that setting."""
    return getattr(learner.settings, "overlap", False)


class HostedLoop(Loop):
    name = "hosted"

    def __init__(self, learner: Learner, envs: Envs, seed: int, stop_at_end: bool = False) -> None:
        self._collector = HostedCollector(learner, envs, seed, stop_at_end)
        self._update: Program | None = None

    @property
    def mid_rollout(self) -> bool:
        return self._collector.mid_rollout

    def prepare(self, learner: Learner) -> None:
        envs = self._collector.envs
        if isinstance(envs, TensorEnvs):
            envs.refresh()
        if (update := update_program(learner)) is not self._update:
            self._policy = HostedPolicy(learner, envs.n)
            update.prepare(blank_rollout(learner, envs.n), np.False_)
            self._update = update

    def advance(self, learner: Learner, goal: Goal, stop: Callable[[], bool]) -> Iterator[Progress]:
        return self.advance_until(learner, goal, stop, None)

    def advance_until(
        self, learner: Learner, goal: Goal, stop: Callable[[], bool], pause: Pause | None
    ) -> Iterator[Progress]:
        update = update_program(learner)
        values = fetch(self._policy.variables)
        undo = None
        if pause and not learner.context.why_python:  # what Python has done cannot be undone
            undo = undoing(update.variables)
        learned: list[Rollout] = []  # since then, to be learned again after an undo
        deadline = time.perf_counter() + CALL_SECONDS
        first_step = steps = learner.steps
        episodes = 0
        summaries, rows = [], []
        overlaps = _overlaps(learner) and not pause

        def should_stop() -> bool:
            return stop() or time.perf_counter() > deadline

        try:
            while steps < goal.steps and episodes < goal.episodes:
                self._policy.bind(values)
                if (rollout := self._next_rollout(learner, steps, should_stop)) is None:
                    break
                check_finite(rollout, steps)
                _, ended, valid, _ = steps_taken = summary(rollout)
                steps_after = steps + int(np.count_nonzero(valid))
                episodes += int(np.count_nonzero(ended))
                goes_on = steps_after < goal.steps and episodes < goal.episodes
                fault = None
                if overlaps and goes_on:
                    results, fault = self._update_and_step(learner, rollout, steps_after)
                else:
                    results = update(rollout, np.True_)
                figures, diverged, values = results
                paused = pause and pause(steps_after, rollout.reward[valid].tolist(), dict(figures))
                if undo and paused:  # the steps cannot be taken back, so they wait for the update
                    undo()
                    for earlier in learned:
                        update(earlier, np.True_)
                    self._collector.waiting = rollout
                    break
                if undo:
                    learned.append(rollout)
                summaries.append(steps_taken)
                rows.append(figures)
                latest, steps = rollout, steps_after
                if diverged:
                    check_converging(learner)
                if fault:
                    raise fault
                if paused or should_stop():  # with overlap, the next rollout may be whole already
                    break
        except BrokenContract as error:
            error.add_note(f"That was just after step {steps:,} of training.")
            raise
        finally:  # the iterations before a fault belong in the history
            if rows:
                yield progress_of(first_step, summaries, rows)._replace(rollouts=[latest])

    def _next_rollout(
        self, learner: Learner, steps: int, stop: Callable[[], bool]
    ) -> Rollout | None:
        """The rollout that follows so many steps, or None if `stop()` came first."""
        weights = learner.settings.reward_weights(steps)
        rollout = self._collector.collect(self._policy, stop, weights)
        if rollout is not None and _overlaps(learner):
            self._collector.choose(self._policy)
        return rollout

    def _update_and_step(
        self, learner: Learner, rollout: Rollout, steps: int
    ) -> tuple[Nest, BaseException | None]:
        """Both at once. Returns the update's results, which stand, and any error of the step."""
        finish = update_program(learner).start(rollout, np.True_)
        try:
            self._collector.take_step(learner.settings.reward_weights(steps))
        except BaseException as fault:
            return finish(), fault
        return finish(), None

    def prepare_step(self, learner: Learner) -> None:
        self.prepare(learner)
        _noted_program(learner).prepare(blank_rollout(learner, self._collector.envs.n), np.False_)

    def step(self, learner: Learner, stop: Callable[[], bool]) -> Iterator[Progress]:
        if (rollout := self.collect(learner, stop)) is None:
            return
        check_finite(rollout, first_step := learner.steps)
        if learner.context.why_python:  # what Python has done cannot be undone: no rehearsal
            seen = _noted_program(learner)(rollout, np.True_)
            figures = seen["figures"]
        else:
            seen = rehearse(_noted_program(learner), rollout, np.True_)
            figures = update_program(learner)(rollout, np.True_)[0]
        progress = progress_of(first_step, [summary(rollout)], [figures])
        yield progress._replace(seen=seen, rollouts=[rollout])
        check_converging(learner)

    def collect(self, learner: Learner, stop: Callable[[], bool]) -> Rollout | None:
        self.prepare(learner)
        self._policy.bind(fetch(self._policy.variables))
        return self._next_rollout(learner, learner.steps, stop)

    def episodes(self, learner: Learner, most_bytes: float) -> Episodes | None:
        paused = pausing.paused(learner.task, self._collector.envs, most_bytes)
        return paused and Episodes(self._collector.copy_with(paused[0]), paused[1])

    def resume(self, learner: Learner, episodes: Episodes) -> None:
        envs = pausing.resumed(learner.task, self._collector.envs, episodes.copy.envs)
        self._collector = episodes.copy.copy_with(envs)

    def restart(self, learner: Learner, seed: int) -> None:
        self._collector.restart(seed)

    def renew(self, learner: Learner) -> None:
        task, old = learner.task, self._collector.envs
        if not task.is_vector:  # which has no copies
            self._collector.envs = task.open(old.n, eager=learner.settings.eager, anew=True)
            old.close()

    def close(self) -> None:
        self._collector.envs.close()
