"""What a loop reports of the iterations that it has made. The run adds that to the history."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

Columns = dict[str, np.ndarray]
MOVED, KEPT, TAKEN_BACK = 1, 2, -1  # in the `adjustment` column of the throughput


class Progress(NamedTuple):
    """The record of some iterations. The arrays of steps are [iteration, time, environment]."""

    first_step: int  # agent.steps before them
    reward: np.ndarray
    ended: np.ndarray
    valid: np.ndarray
    numbers: Columns  # from `info`, by name
    figures: Columns  # a value for each iteration
    envs_per_worker: int | None = None  # in asynchronous loops
    throughput: dict[str, float] | None = None  # a new row for their table, if one is due
    seen: Any = None  # from `step`: the iteration's intermediate values
    untaken: int = 0  # the steps that each counts for, though no environment took them
    rollouts: Sequence[Any] = ()  # some of the latest steps, to measure the networks' health on

    @classmethod
    def of_updates(cls, first_step: int, figures: Columns, steps_each: int = 0) -> Self:
        none = np.zeros((len(figures["updates"]), 1, 1), bool)
        return cls(first_step, none, none, none, {}, figures, untaken=steps_each)
