"""One run as a job that any process can do, and the executors that do such jobs."""

import contextlib
import dataclasses
import os
import pickle
import queue
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from typing import Any

from rlnb.backend.cores import cap, one_of_many, usable_cores
from rlnb.backend.devices import share_of_gpus
from rlnb.backend.frameworks import LOADED_IN
from rlnb.backend.worker import Worker, end_workers
from rlnb.experiments.live_runs import evaluated, tasks_of
from rlnb.records.runs import RunRecord, condensed

_stand_in: list[Worker] = []  # in a forked process: the one worker that does its jobs for it


@one_of_many()
def do_job(blank: RunRecord, job: bytes) -> RunRecord:
    """Train and evaluate. `job` is pickled by value, so it needs no shared disk or module."""
    if os.getpid() != LOADED_IN:  # a fork, in which TensorFlow would hang
        _stand_in[:] = [w for w in _stand_in if w.process.poll() is None] or [Worker("worker")]
        return _stand_in[0].call(do_job, blank, job)
    started = time.perf_counter()
    agent = None
    found: dict[str, Any] = {}
    try:
        cls, env, settings, steps = pickle.loads(job)
        with cls(env, seed=blank.seed, **settings) as agent:
            agent.learn(steps, display=False)
            blank = evaluated(dataclasses.replace(blank, tasks=tasks_of(agent)), agent)
    except Exception as error:
        status = "diverged" if isinstance(error, FloatingPointError) else "failed"
        found = {"status": status, "error": f"{type(error).__name__}: {error}"}
    if agent is not None:
        tables = agent.history.episodes, agent.history.updates, agent.history.evaluations
        found |= {"steps": agent.steps, **condensed(*tables)}
    return dataclasses.replace(blank, seconds=time.perf_counter() - started, **found)


class LocalProcesses(Executor):
    """A process for each core. One that dies loses only its own job, unlike in Python's pool."""

    def __init__(self, one_thread: bool = False, share_gpus: bool = False) -> None:
        self._share_gpus = share_gpus
        # Under a cap, the workers together have that many threads, and not each of them.
        self._one_thread = one_thread or bool(cap())
        self._threads = ThreadPoolExecutor(usable_cores(), "rlnb sweep")
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self._workers: list[Worker] = []
        self._starting = threading.Lock()
        self._closed = False

    def submit(self, function: Any, /, *arguments: Any, **_: Any) -> Future:
        return self._threads.submit(self._call, function, *arguments)

    def _call(self, *call: Any) -> Any:
        worker = None
        with contextlib.suppress(queue.Empty):
            worker = self._idle.get_nowait()
        if worker is None or worker.process.poll() is not None:
            with self._starting:
                if self._closed:
                    raise CancelledError
                variables = share_of_gpus(len(self._workers)) if self._share_gpus else {}
                worker = Worker("worker", variables, self._one_thread)
                self._workers.append(worker)
        try:
            return worker.call(*call)
        finally:
            self._idle.put(worker)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._starting:
            self._closed = True
        end_workers(self._workers)
        self._threads.shutdown()


@contextlib.contextmanager
def opened(executor: Any, one_thread: bool = False, share_gpus: bool = False) -> Iterator[Executor]:
    """The user's executor, which stays open, or with None local processes that last the block."""
    if executor is None:
        with LocalProcesses(one_thread, share_gpus) as own:
            yield own
    elif isinstance(executor, Executor):
        yield executor
    elif hasattr(executor, "get_executor"):  # Dask's; pure=False, or it would not retry a job
        yield executor.get_executor(pure=False)
    else:
        raise TypeError(
            "executor must be a distributed.Client or a concurrent.futures.Executor; "
            f"got {executor!r}."
        )
