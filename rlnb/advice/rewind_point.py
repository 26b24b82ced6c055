"""The step to which it may be worth rewinding: where the run did best, if it has since fallen."""

import numpy as np

from rlnb.records.runs import Objective
from rlnb.training.run import Run

_PARTS = 20  # into which the run is cut
_FALL = 0.1  # of the range of their means
_ERRORS = 3  # standard errors, as the best of many parts owes some of its lead to luck


def rewind_point(run: Run) -> int | None:
    objective = Objective.of(run.settings.maximize, run.settings.minimize)
    earliest = _earliest(run)
    tables = run.history.episodes, run.history.evaluations, run.history.updates
    table = next((x for x in tables if objective.name in x and len(x)), None)
    if earliest is None or table is None:
        return None

    length = max(1, run.steps // _PARTS)
    first_steps = (table["step"] - 1) // length * length
    parts = (objective.sign * table[objective.name]).groupby(first_steps)
    means = parts.mean().dropna()
    errors = parts.sem().fillna(0)[means.index]
    allowed = means[means.index >= max(2 * length, earliest)]  # any earlier is a new start
    if allowed.empty:
        return None
    # Any part may show the fall. The best may not, as long episodes are few, and so noisy.
    chance = _ERRORS * np.hypot(errors[allowed.index], errors.iloc[-1])
    least = np.maximum(chance, _FALL * (means.max() - means.min()))
    if not (allowed - means.iloc[-1] > least).any():
        return None
    return int(allowed.index[allowed == allowed.max()][-1])


def _earliest(run: Run) -> int | None:
    """The first step from which the problem has been what it is now, and there are snapshots.

    An agent that was rewound to before that would be scored on another task, or in another way.
    """
    problem = run.settings.with_role("task", "objective", "evaluation")
    last_change = run.history.last_change_of_task(problem)
    earliest = None
    for moment in reversed(run.timeline.moments):
        if moment.task.version != moment.task.task.training.version:  # changed by hand since
            break
        earliest = moment.step
    return None if earliest is None else max(earliest, last_change + 1)
