"""What the two asynchronous loops share: threads, and the gate through which they report."""

import contextlib
import queue
import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from rlnb.backend.flow import Figures
from rlnb.memory.rollout import Rollout
from rlnb.records.progress import Progress
from rlnb.training.loops.base import (
    CALL_SECONDS,
    Goal,
    Loop,
    check_converging,
    figure_columns,
    summary,
)
from rlnb.training.loops.hosted import HostedLoop
from rlnb.training.loops.learner import Learner
from rlnb.training.loops.samples import FEWEST_STEPS

_POLL_SECONDS = 0.1  # how soon a thread at a queue notices that it should stop
_STOP_SECONDS = 0.5  # how long to wait for a thread; a stuck one can no longer touch the agent


class Stopped(Exception):
    """Raised in a worker thread to end it."""


class Crew:
    """Threads that start and stop together. The first error in any of them stops them all."""

    def __init__(self) -> None:
        self.stopping = False
        self.changed = threading.Condition()  # guards whatever the threads share
        self._threads: list[threading.Thread] = []
        self._failure: tuple[str, BaseException] | None = None

    def start(self, name: str, job: Callable[..., None], *arguments: Any) -> None:
        def run() -> None:
            try:
                job(*arguments)
            except BaseException as error:
                with self.changed:
                    if not self.stopping:
                        self._failure, self.stopping = (name, error), True
                    self.changed.notify_all()

        self._threads.append(threading.Thread(target=run, name=f"rlnb {name}", daemon=True))
        self._threads[-1].start()

    @contextlib.contextmanager
    def when(self, ready: Callable[[], Any]) -> Iterator[None]:
        """Wait until `ready()`, and hold the lock for the block."""
        with self.changed:
            self.changed.wait_for(lambda: self.stopping or ready())
            if self.stopping:
                raise Stopped
            yield

    def send(self, channel: queue.Queue, item: Any) -> None:
        """Put an item in a queue, waiting for room unless the crew stops."""
        self._patiently(lambda: channel.put(item, timeout=_POLL_SECONDS))

    def receive(self, channel: queue.Queue | queue.SimpleQueue) -> Any:
        return self._patiently(lambda: channel.get(timeout=_POLL_SECONDS))

    def _patiently(self, attempt: Callable[[], Any]) -> Any:
        while not self.stopping:
            try:
                return attempt()
            except (queue.Empty, queue.Full):
                pass
        raise Stopped

    def raise_failure(self) -> None:
        if self._failure:
            name, error = self._failure
            kind = FloatingPointError if isinstance(error, FloatingPointError) else RuntimeError
            raise kind(f"{name.capitalize()} failed. {type(error).__name__}: {error}") from error

    def stop(self) -> None:
        with self.changed:
            self.stopping = True
            self.changed.notify_all()

    def join(self) -> bool:
        """Whether every thread has ended in time."""
        deadline = time.perf_counter() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.perf_counter()))
        return not any(thread.is_alive() for thread in self._threads)


class _Report(NamedTuple):
    worker: int
    steps: Any  # the `summary` of its rollout, or None
    figures: Figures


class AsynchronousLoop(Loop):
    """Workers run for the whole of `learn`, but change the agent only while `advance` runs.

    So between two calls of `advance` the agent holds still, as it does in the other loops, and
    can be saved, forked or changed.
    """

    name = "asynchronous"
    _sample_seconds = 0.5  # between rows of the throughput table
    _stops_at_ends = False  # whether a rollout ends with its episode

    def __init__(self, learner: Learner) -> None:
        if (loop := learner.settings.loop) not in ("auto", "asynchronous"):
            raise ValueError(
                f"{learner.context.name} runs only on the asynchronous loop. For loop={loop!r} use "
                "A2C, which makes the same update."
            )
        self._crew: Crew | None = None
        self._goal: Goal | None = None  # None while the gate is shut
        self._reports: list[_Report] = []
        self._latest: deque[Rollout] = deque(maxlen=FEWEST_STEPS)
        self._steps = self._episodes = 0
        self._diverged = False
        self._alone: HostedLoop | None = None  # the worker of `step`
        self._version = 0  # how many updates the weights have had
        self._has_sampled_work = False
        self._new_sample()

    @property
    def is_idle(self) -> bool:
        return self._crew is None

    def advance(self, learner: Learner, goal: Goal, stop: Callable[[], bool]) -> Iterator[Progress]:
        crew, started = self._crew, time.perf_counter()
        assert crew is not None
        first_step = learner.steps
        try:
            with crew.changed:
                self._steps, self._episodes, self._goal = first_step, 0, goal
                self._open(learner)
                crew.changed.notify_all()
            while not (crew.stopping or self._diverged or stop()):
                if self._reached() and self._drained():
                    break
                if not self._reached() and time.perf_counter() > started + CALL_SECONDS:
                    break
                time.sleep(0.005)
        finally:
            with crew.changed:
                reached = self._reached()
                self._goal, reports, self._reports = None, self._reports, []
            learner.clock.steps.assign(self._steps)
            self._seconds += time.perf_counter() - started
            yield self._progress(learner, first_step, reports, reached)
        crew.raise_failure()
        if self._diverged:
            self._diverged = False
            check_converging(learner)

    def needs_restart(self, learner: Learner, one_iteration: bool) -> bool:
        """New workers play new episodes, and so does the lone worker of `step` and `collect`."""
        if one_iteration:
            return self._alone is None
        return self._needs_new_workers(learner)

    def prepare_step(self, learner: Learner) -> None:
        self._one_worker(learner).prepare_step(learner)

    def collect(self, learner: Learner, stop: Callable[[], bool]) -> Rollout | None:
        return self._one_worker(learner).collect(learner, stop)

    def _one_worker(self, learner: Learner) -> HostedLoop:
        if self._alone is None:
            envs = learner.task.open_copies(learner.settings.n_envs, eager=learner.settings.eager)
            self._alone = HostedLoop(learner, envs, learner.environment_seed(), self._stops_at_ends)
        return self._alone

    def step(self, learner: Learner, stop: Callable[[], bool]) -> Iterator[Progress]:
        """One worker's rollout and update, while the others stand still."""
        if not getattr(learner.settings, "training", True):
            raise ValueError("With training=False there is no update to step through.")
        assert self._alone is not None
        for progress in self._alone.step(learner, stop):
            figures = progress.figures | {"policy_lag": np.zeros(1)}
            yield progress._replace(figures=figures, envs_per_worker=learner.settings.n_envs)

    def renew(self, learner: Learner) -> None:
        self.close()
        learner.task.training.forget_all()

    def restart(self, learner: Learner, seed: int) -> None:
        self.close()

    def close(self) -> None:
        self.finish()
        alone, self._alone = self._alone, None
        if alone is not None:
            alone.close()

    # ---- For the worker threads, which hold the crew's lock ----

    def _is_open(self) -> bool:
        return self._goal is not None and not self._diverged

    def _reached(self) -> bool:
        goal = self._goal
        return goal is not None and (self._steps >= goal.steps or self._episodes >= goal.episodes)

    def _wants_steps(self) -> bool:
        return self._is_open() and not self._reached()

    def _report(self, worker: int, rollout: Rollout | None, figures: Figures) -> None:
        steps = rollout and summary(rollout)
        self._reports.append(_Report(worker, steps, figures))
        if rollout:
            self._latest.append(rollout)
        if steps:
            self._steps += int(steps[2].sum())
            self._episodes += int(steps[1].sum())
            self._predictions += int(steps[2].sum())

    def _count_update(self, figures: Figures, diverged: bool, acted_at: float) -> Figures:
        """Note one gradient step, on experience from the weights of version `acted_at`."""
        lag = self._version - acted_at
        self._version += 1
        self._trainings += 1
        self._lag += lag
        self._diverged |= bool(diverged)
        return {**figures, "policy_lag": lag, "updates": 1}

    # ---- What each loop adds ----

    @abstractmethod
    def _needs_new_workers(self, learner: Learner) -> bool:
        """Whether `prepare` is about to start workers from scratch."""

    @abstractmethod
    def _open(self, learner: Learner) -> None:
        """Take up whatever has changed in the agent while the gate was shut."""

    def _drained(self) -> bool:
        """Whether all the steps taken have been learned from."""
        return True

    @abstractmethod
    def _status(self, seconds: float, trainings: int) -> dict[str, float]:
        """The loop's own columns for a row of the throughput table."""

    # ---- Records ----

    def _new_sample(self) -> None:
        self._seconds, self._predictions, self._trainings, self._lag = 0.0, 0, 0, 0.0

    def _progress(
        self, learner: Learner, first_step: int, reports: list[_Report], reached: bool
    ) -> Progress:
        # Each report is an iteration in which only one worker's environments have valid steps.
        width = learner.settings.n_envs
        workers = 1 + max((report.worker for report in reports), default=0)
        shape = len(reports), learner.algorithm.rollout_length, workers * width
        arrays = np.zeros(shape, np.float32), np.zeros(shape, bool), np.zeros(shape, bool)
        numbers = {name: np.zeros(shape, np.float32) for name, _ in learner.settings.tracked}
        for i, (worker, steps, _) in enumerate(reports):
            parts = (*steps[:3], *map(steps[3].get, numbers)) if steps else ()
            for array, part in zip((*arrays, *numbers.values()), parts, strict=False):
                array[i, :, worker * width : (worker + 1) * width] = part
        figures = figure_columns([report.figures for report in reports])

        sample = None
        # A run that is over sooner than the first row is due gets one all the same.
        may_be_last_chance = reached and self._predictions > 0 and not self._has_sampled_work
        if self._seconds >= self._sample_seconds or may_be_last_chance:
            self._has_sampled_work |= self._predictions > 0
            sample = {
                "seconds": self._seconds,
                "predictions_per_second": self._predictions / self._seconds,
                "trainings_per_second": self._trainings / self._seconds,
                "policy_lag": self._lag / self._trainings if self._trainings else np.nan,
                **self._status(self._seconds, self._trainings),
            }
            self._new_sample()
        progress = Progress(first_step, *arrays, numbers, figures, width, sample)
        return progress._replace(rollouts=list(self._latest))
