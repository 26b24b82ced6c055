"""GA3C's dynamic adjustment: a random search for the numbers of threads that train fastest."""

from typing import NamedTuple

import numpy as np

from rlnb.backend.cores import allowed, cap
from rlnb.records.progress import KEPT, MOVED, TAKEN_BACK


class Counts(NamedTuple):
    n_workers: int
    n_predictors: int
    n_trainers: int


class Adjuster:
    """Measure for an interval, try a random move for the next, and take it back if it is worse."""

    def __init__(self, counts: Counts, seed: int) -> None:
        self.start, self.counts = counts, Counts(*map(allowed, Counts._fields, counts))
        self._most = cap()
        self._random = np.random.default_rng(seed)
        self._before: tuple[Counts, float] | None = None  # while a move is on trial
        self._seconds, self._trainings = 0.0, 0

    def observe(self, seconds: float, trainings: int, interval: float) -> int:
        """Add a measurement. Returns what was done: MOVED, KEPT, TAKEN_BACK or 0."""
        self._seconds += seconds
        self._trainings += trainings
        if self._seconds < interval or self._most == 1:
            return 0
        rate, self._seconds, self._trainings = self._trainings / self._seconds, 0.0, 0
        if self._before is None:
            self._before = self.counts, rate
            while self.counts == self._before[0]:
                moved = np.clip(self.counts + self._random.integers(-1, 2, 3), 1, self._most)
                self.counts = Counts(*moved.tolist())
            return MOVED
        (counts, rate_before), self._before = self._before, None
        if rate >= rate_before:
            return KEPT
        self.counts = counts
        return TAKEN_BACK
