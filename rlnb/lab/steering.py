"""Who does a dashboard's work, and when.

The agent may be busy, and the kernel must not wait. So a button queues a job, and whoever is
training does the jobs, in order, between two calls of the loop. If nobody is, a control acts at
once.
"""

import contextlib
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator

from rlnb.lab.scheduler import Turns

Job = Callable[..., object]
_TICK_SECONDS = 0.1


class Steering(ABC):
    """A queue of jobs, done between moments of training. A subclass says how to train and show."""

    def __init__(self, threaded: bool) -> None:
        self._threaded = threaded
        self._running = False
        self._closed = False
        self._stale = False  # whether the slower pictures are out of date
        self._in_job = False
        self._jobs: deque[Job] = deque()
        self._turns = Turns(self._work_a_moment, self._has_work)

    @abstractmethod
    def _train(self) -> bool:
        """Train for a moment. True if there is more to train."""

    @abstractmethod
    def _tidy(self) -> bool:
        """While `_stale`, bring the slower pictures up to date by a slice. True if not done."""

    @property
    @abstractmethod
    def _is_waiting(self) -> bool:
        """Whether some other thread is at work for the dashboard."""

    @abstractmethod
    def _wait(self) -> None:
        """Wait for that thread for a moment, and show how far it has got."""

    @abstractmethod
    def _halt(self) -> None: ...

    @abstractmethod
    def _report(self, error: Exception, halted: bool) -> None: ...

    @abstractmethod
    def _show_status(self) -> None: ...

    def queue(self, job: Job) -> None:
        """Have a job done as soon as the agents are still, after those that came before it."""
        self._jobs.append(job)
        self._wake()

    def _do_at_once_if_idle(self, job: Job) -> None:
        self._jobs.append(job)
        if self._turns.thread is None:
            with self._my_turn():  # which does the jobs
                return
        self._wake()

    @contextlib.contextmanager
    def _my_turn(self) -> Iterator[None]:
        """Hold the agents still, with whatever was asked before already done."""
        with self._turns.mine():
            self._do_jobs()
            yield
        self._wake()

    def _wake(self) -> None:
        if self._threaded:
            self._turns.wake()
            return
        with self._turns.mine():
            self._do_jobs()
            while not self._running and self._tidy():
                pass

    def _has_work(self) -> bool:
        if self._closed:
            return False
        return bool(self._running or self._jobs or self._stale or self._is_waiting)

    def tick(self) -> None:
        """Without a thread, the browser's clock calls this to work for a while."""
        deadline = time.perf_counter() + _TICK_SECONDS
        with self._turns.mine():
            while self._has_work() and time.perf_counter() < deadline:
                self._work_a_moment()

    def _work_a_moment(self) -> None:
        self._do_jobs()
        with self._showing_errors(halt=True):
            if self._running:
                self._train()
            elif self._stale:
                self._tidy()
            else:
                self._wait()

    def _do_jobs(self) -> None:
        if self._in_job or self._closed or not self._jobs:  # a job must end before the next begins
            return
        self._in_job = True
        try:
            while self._jobs:
                with self._showing_errors(halt=False):
                    self._jobs.popleft()()
        finally:
            self._in_job = False
        self._show_status()

    @contextlib.contextmanager
    def _showing_errors(self, halt: bool) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self._halt()
            raise
        except Exception as error:
            if halt:
                self._halt()
                self._stale = False
            self._report(error, halt)
