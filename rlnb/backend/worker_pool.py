"""Keeps worker processes between calls, so that the next call need not load TensorFlow again.

A kept worker must give what a new one would. So it is used again only if a new one would be started
in the same way, and if it finds that the last call left nothing behind (see `leftovers.py`).
"""

import atexit
import contextlib
import os
import sys
import threading
from pathlib import Path

import psutil

from rlnb.backend import leftovers
from rlnb.backend.cores import usable_cores
from rlnb.backend.data import DATA
from rlnb.backend.worker import Worker, end_workers

IDLE_SECONDS = 300.0
_SECONDS_TO_TIDY = 20.0  # it takes about one, unless the user's code has left the worker stuck
_LEAST_FREE_MEMORY = 0.2  # as a share of all. With less, no worker is kept.


class KeptWorker(Worker):
    """A worker that may serve one call after another. `begin` starts each of them."""

    def __init__(self, variables: dict[str, str], one_thread: bool) -> None:
        self.conditions = _conditions(variables, one_thread)
        self._tidying: threading.Thread | None = None
        self._is_tidy = False
        super().__init__("worker", variables, one_thread)

    def begin(self, module: str) -> bool:
        """Get it ready for jobs from this module. False if it must make way for a new worker."""
        begin_call = leftovers.begin_call, module, os.getcwd()
        if self._tidying is None:  # it is new, so if it fails, another would too
            return self.call(*begin_call)
        self._tidying.join(_SECONDS_TO_TIDY)
        try:
            return self._is_tidy and self.call(*begin_call)
        except ChildProcessError:  # it died while it was idle
            return False

    def tidy(self) -> None:
        """Have it clear up after a call. The caller does not wait for that."""
        self._is_tidy = False
        self._tidying = threading.Thread(target=self._tidy, name="rlnb tidying", daemon=True)
        self._tidying.start()

    def _tidy(self) -> None:
        with contextlib.suppress(ChildProcessError):
            self._is_tidy = not self.call(leftovers.end_call)
        if not self._is_tidy:
            _end_if_idle(self)


_idle: dict[KeptWorker, threading.Timer] = {}  # each with the timer that will end it; oldest first
_lock = threading.Lock()


def take(variables: dict[str, str], one_thread: bool) -> KeptWorker:
    """An idle worker that was started as a new one would be now, or else a new one."""
    conditions = _conditions(variables, one_thread)
    with _lock:
        for worker in reversed(_idle):
            if worker.conditions == conditions:
                _idle.pop(worker).cancel()
                return worker
        _end(list(_idle)[:1])  # the new one takes its place in memory
    return KeptWorker(variables, one_thread)


def keep(workers: list[KeptWorker]) -> None:
    """Take back workers that have no job under way."""
    memory = psutil.virtual_memory()
    has_room = memory.available > _LEAST_FREE_MEMORY * memory.total
    most = usable_cores() if has_room else 0
    with _lock:
        for worker in workers:
            worker.tidy()
            timer = threading.Timer(IDLE_SECONDS, _end_if_idle, [worker])
            timer.name = "rlnb idle worker"
            timer.daemon = True
            timer.start()
            _idle[worker] = timer
        too_many = max(0, len(_idle) - most)
        _end(list(_idle)[:too_many])


def end_idle_workers() -> None:
    """End the worker processes that `sweep`, `tune` and `advise` have kept, and free their memory.

    They also end by themselves, after five idle minutes. Those that are at work are left alone.
    """
    with _lock:
        _end(list(_idle))


def free_memory(wanted: float) -> int:
    """The bytes that are available. If they are fewer than wanted, idle workers give up theirs."""
    if psutil.virtual_memory().available < wanted:
        end_idle_workers()
    return psutil.virtual_memory().available


def _end_if_idle(worker: KeptWorker) -> None:
    with _lock:
        _end([worker] if worker in _idle else [])


def _end(idle: list[KeptWorker]) -> None:
    end_workers(idle)  # first, so that an interrupt leaves none without its timer
    for worker in idle:
        _idle.pop(worker).cancel()


def _conditions(variables: dict[str, str], one_thread: bool) -> object:
    """All that a new worker would take from this process, and from rlnb's files."""
    process = psutil.Process()
    cores = process.cpu_affinity() if hasattr(process, "cpu_affinity") else None  # macOS has none
    return (
        {**os.environ, **variables},
        one_thread,
        cores,
        sys.executable,
        list(sys.path),
        os.getcwd(),
        _own_files(),
    )


def _own_files() -> dict[Path, tuple[int, int]]:
    """Also those that a worker has not imported, as all of them are in the key of the cache."""
    files = [*Path(__file__).parents[1].rglob("*.py"), DATA / "presets.toml"]
    return {file: (file.stat().st_mtime_ns, file.stat().st_size) for file in files}


def _disown() -> None:
    """In a fork of this process: the workers are its parent's, and so is whoever held the lock."""
    global _lock
    _lock = threading.Lock()
    _idle.clear()


atexit.register(end_idle_workers)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
