"""Holds a small program on one core while it runs, which can nearly halve its time.

XLA shares even a tiny program out among its threads. Waking those on other cores, and moving the
data there, takes longer than the arithmetic. No result depends on where a thread runs, so the
clock may decide. Only Linux lets a program choose.
"""

import contextlib
import os
import statistics
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

import psutil

from rlnb.backend.cores import is_one_of_many

_SMALL_SECONDS = 8e-4  # a program that takes longer has enough work for a second core
_FEWEST_CALLS = 20  # in a stretch, for its time to be believed and its pinning to pay
_LOOKS = 12  # calls that are watched to find XLA's threads, which have no names
_woken: list[set[int]] = []  # the threads that ran in each of those calls

Result = TypeVar("Result")


class Pinning:
    """For one program. It is pinned for a stretch of calls if it was quick in the one before."""

    def __init__(self) -> None:
        self._seconds: list[float] = []  # of each call in the latest stretch
        self._pays = False
        self._core: set[int] | None = None
        self._usual: dict[int, set[int]] = {}  # the cores of the threads that are pinned

    def begin(self, device: str) -> None:
        """Start a stretch of calls, which must `end` within a fraction of a second."""
        seconds, self._seconds = self._seconds, []
        is_small = len(seconds) >= _FEWEST_CALLS and statistics.median(seconds) < _SMALL_SECONDS
        self._pays = is_small and _may_pin(device)
        if not self._pays or len(_woken) < _LOOKS:
            return
        with contextlib.suppress(OSError):  # a sandbox may forbid it
            core = {psutil.Process().cpu_num()}
            for thread in _xla_threads():
                usual = os.sched_getaffinity(thread)
                os.sched_setaffinity(thread, core)
                self._usual[thread] = usual
                self._core = core

    def end(self) -> None:
        """Let every thread run where it could before."""
        self._core = None
        while self._usual:
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(*self._usual.popitem())

    def call(self, program: Callable[..., Result], *arguments: object) -> Result:
        started = time.perf_counter()
        if self._core:
            result = _held_on(self._core, program, arguments)
        elif self._pays and len(_woken) < _LOOKS:
            before = _times_asleep()
            result = program(*arguments)
            _woken.append({x for x, n in _times_asleep().items() if n > before.get(x, n)})
        else:
            result = program(*arguments)
        self._seconds.append(time.perf_counter() - started)
        return result


def _may_pin(device: str) -> bool:
    """Only on the main thread, and not beside other jobs: all of them use XLA's threads."""
    if sys.platform != "linux" or not device.startswith("CPU") or is_one_of_many():
        return False
    return threading.current_thread() is threading.main_thread()


def _held_on(
    core: set[int], program: Callable[..., Result], arguments: tuple[object, ...]
) -> Result:
    """This thread is let go after each call, or any process that a task starts would inherit it."""
    usual = os.sched_getaffinity(0)
    os.sched_setaffinity(0, core)
    try:
        return program(*arguments)
    finally:
        os.sched_setaffinity(0, usual)


def _times_asleep() -> dict[int, int]:
    """For each thread that is not Python's, how often it has run out of work."""
    pythons = {thread.native_id for thread in threading.enumerate()}
    counts = {}
    for thread in psutil.Process().threads():
        with contextlib.suppress(psutil.Error):  # it has just ended
            if thread.id not in pythons:
                counts[thread.id] = psutil.Process(thread.id).num_ctx_switches().voluntary
    return counts


def _xla_threads() -> set[int]:
    """Those that ran in several calls. Any thread might run in one of them by chance."""
    counts = Counter(thread for threads in _woken for thread in threads)
    return {thread for thread, count in counts.items() if count >= _LOOKS / 4}
