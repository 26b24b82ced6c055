"""One run as a job that any process can do, and the executors that do such jobs."""

import contextlib
import dataclasses
import itertools
import os
import pickle
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from typing import Any

from rlnb.backend import worker_pool
from rlnb.backend.cores import cap, one_of_many, usable_cores
from rlnb.backend.devices import share_of_gpus
from rlnb.backend.frameworks import LOADED_IN
from rlnb.backend.worker import end_workers
from rlnb.backend.worker_pool import KeptWorker
from rlnb.experiments.live_runs import evaluated, tasks_of
from rlnb.records.runs import RunRecord, condensed


@one_of_many()
def do_job(blank: RunRecord, job: bytes) -> RunRecord:
    """Train and evaluate. `job` is pickled by value, so it needs no shared disk or module."""
    if os.getpid() != LOADED_IN:  # a fork, in which TensorFlow would hang
        with LocalProcesses() as stand_in:
            return stand_in.submit(do_job, blank, job).result()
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
    """A process for each core. One that dies loses only its own job, unlike in Python's pool.

    They come from `worker_pool`, and at the end go back to it, unless they are still at work.
    """

    def __init__(self, one_thread: bool = False, share_gpus: bool = False) -> None:
        self._share_gpus = share_gpus
        # Under a cap, the workers together have that many threads, and not each of them.
        self._one_thread = one_thread or bool(cap())
        self._threads = ThreadPoolExecutor(usable_cores(), "rlnb sweep")
        self._places: dict[KeptWorker, int] = {}  # each worker's number, which decides its GPU
        self._free: list[KeptWorker] = []
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, function: Any, /, *arguments: Any, **_: Any) -> Future:
        return self._threads.submit(self._call, function, *arguments)

    def _call(self, function: Any, *arguments: Any) -> Any:
        worker = self._free_worker() or self._another_worker(function.__module__)
        with self._dropped_on_error(worker):
            answer = worker.call(function, *arguments)
        with self._lock:
            self._free.append(worker)
        return answer

    def _free_worker(self) -> KeptWorker | None:
        with self._lock:
            worker = self._free.pop() if self._free else None
        if worker is not None and worker.process.poll() is not None:
            self._drop(worker)
            return None
        return worker

    def _another_worker(self, module: str) -> KeptWorker:
        while True:
            with self._lock:
                if self._closed:
                    raise CancelledError
                place = next(x for x in itertools.count() if x not in self._places.values())
                variables = share_of_gpus(place) if self._share_gpus else {}
                worker = worker_pool.take(variables, self._one_thread)
                self._places[worker] = place
            with self._dropped_on_error(worker):
                if worker.begin(module):
                    return worker
            self._drop(worker)

    @contextlib.contextmanager
    def _dropped_on_error(self, worker: KeptWorker) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._drop(worker)
            raise

    def _drop(self, worker: KeptWorker) -> None:
        end_workers([worker])
        with self._lock:
            del self._places[worker]

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            if self._closed:
                return
            self._closed = True
            free, self._free = self._free, []
            busy = [worker for worker in self._places if worker not in free]
        end_workers(busy)
        worker_pool.keep(free)
        self._threads.shutdown()


@contextlib.contextmanager
def opened(executor: Any, one_thread: bool = False, share_gpus: bool = False) -> Iterator[Executor]:
    """The user's executor, which stays open, or with None local processes for the block."""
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
