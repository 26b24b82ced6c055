"""Environments that are shared among several worker processes, and stepped as one batch."""

import itertools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from optree import tree_map

from rlnb.adapters.task import Task
from rlnb.backend.frameworks import Nest
from rlnb.backend.worker import Worker, end_workers
from rlnb.envs.interface import Envs, Outcome, Percept


class SideBySide:
    """`n` environments in `workers` processes. With one seed, they play as they would in one."""

    def __init__(self, task: Task, n: int, workers: int) -> None:
        self.n = n
        edges = [n * i // workers for i in range(workers + 1)]
        self._shares = [slice(*pair) for pair in itertools.pairwise(edges)]
        self._batches: list[Envs] = []
        self._processes: list[Worker] = []
        self._waiters = ThreadPoolExecutor(workers, "rlnb worker")  # each waits for one process
        try:
            for share in self._shares:
                batch, process = task.open_apart(share.stop - share.start)
                self._batches.append(batch)
                self._processes += [process] if process else []
        except BaseException:
            self.close()
            raise

    def reset(self, seed: int) -> Percept:
        def reset_one(batch: Envs, share: slice) -> Percept:
            return batch.reset(seed + share.start)

        return _joined(self._waiters.map(reset_one, self._batches, self._shares))

    def step(self, action: np.ndarray) -> tuple[Outcome, Percept]:
        def step_one(batch: Envs, share: slice) -> tuple[Outcome, Percept]:
            return batch.step(action[share])

        return _joined(self._waiters.map(step_one, self._batches, self._shares))

    def close(self) -> None:
        end_workers(self._processes)  # first, which frees any thread that is waiting for one
        self._processes = []
        self._waiters.shutdown(wait=False)


def _joined(results: Iterable[Nest]) -> Nest:
    return tree_map(lambda *rows: np.concatenate(rows), *results)
