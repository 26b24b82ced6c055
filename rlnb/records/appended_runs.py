"""Tells a file that a second run was appended to from one that a spreadsheet has sorted.

In both, the clock goes back somewhere. The clock is a history's steps, or a monitor's seconds.
"""

import numpy as np


class Ambiguous(ValueError):
    """The rows fit both readings, or are several runs that sorting has mixed."""


def run_starts(
    clock: np.ndarray, lengths: np.ndarray | None, in_steps: bool, has_sorted_column: bool
) -> np.ndarray:
    """For each row, whether another run begins there. If none does, the clock gives the order."""
    back = np.diff(clock, prepend=clock[:1]) < 0
    no_starts = np.zeros_like(back)
    if not back.any():
        return no_starts
    stretches = np.split(np.arange(len(clock)), np.flatnonzero(back))

    # The episodes of one run cannot add up to more steps than it has taken.
    one_run = several_runs = False
    if in_steps and lengths is not None:
        one_run = lengths.sum() <= clock.max()
        each_fits = all(lengths[rows].sum() <= clock[rows].max() for rows in stretches)
        several_runs = each_fits and not one_run
    # Nor does one environment end two episodes at the same instant.
    if not in_steps and all(_distinct(clock[rows]) for rows in stretches):
        several_runs = not _distinct(clock)

    if 3 * back.sum() >= len(clock):  # the clock goes back too often for each time to be a run
        if in_steps and several_runs:
            raise Ambiguous
        return no_starts
    if not has_sorted_column:
        return back
    if one_run:
        return no_starts

    # A run's clock advances with its episodes' lengths. See under which reading it does so.
    lengths = np.ones(len(clock)) if lengths is None else lengths
    as_appended = _unevenness(clock, lengths, stretches)
    as_sorted = _unevenness(clock, lengths, [np.argsort(clock, kind="stable")])
    if 2 * as_appended < as_sorted or (several_runs and as_appended < as_sorted):
        return back
    if 2 * as_sorted <= as_appended and not several_runs:
        return no_starts
    raise Ambiguous


def _distinct(values: np.ndarray) -> bool:
    return len(np.unique(values)) == len(values)


def _unevenness(clock: np.ndarray, lengths: np.ndarray, runs: list[np.ndarray]) -> float:
    """How much the clock's advance for one step varies in runs of these rows, over its mean."""
    paces = [np.diff(clock[rows]) / np.maximum(lengths[rows[1:]], 1) for rows in runs]
    relative = [pace / pace.mean() for pace in paces if pace.any()]
    if not relative:
        return np.nan  # which decides nothing
    return round(float(np.concatenate(relative).std()), 6)
