"""`sweep`: every combination of some settings, on several seeds."""

import itertools
import os
import warnings
from collections.abc import Iterable
from typing import Any

from rlnb.backend.checks import seed_list
from rlnb.core.agent import Agent
from rlnb.experiments.experiment import Experiment
from rlnb.experiments.swept import Sweep
from rlnb.populations.grid import Grid, as_grid, checked_choices, combinations
from rlnb.records.runs import RunRecord
from rlnb.views.progress import Monitor, choose_monitor


def sweep(
    agent: type[Agent],
    env: Any,
    grid: Grid | None = None,
    seeds: int | Iterable[int] = 5,
    steps: int | None = None,
    path: str | os.PathLike[str] | None = None,
    executor: Any = None,
    *,
    display: bool = True,
    **settings: Any,
) -> Sweep:
    """Train and evaluate an agent for each combination in `grid` and each seed, on all cores.

    Args:
        grid: The values to try, by setting.
        seeds: A list, or a count from 0.
        steps: For each run. None means the preset's budget.
        path: A folder in which each run is stored as it ends. A second call does what is missing.
        executor: A `distributed.Client` or a `concurrent.futures.Executor` to do the runs.
        **settings: The same for all runs.
    """
    grid = as_grid(grid)
    experiment = Experiment(agent, env, list(grid), steps, path, settings)
    choices = checked_choices(grid, experiment.standard_form)
    jobs = list(itertools.product(combinations(choices), seed_list(seeds)))
    experiment.open(choices)
    keys = [experiment.blank(job).key for job in jobs]

    def so_far() -> Sweep:
        return Sweep(experiment.header, [experiment.runs[k] for k in keys if k in experiment.runs])

    done = sum(experiment.is_done(job) for job in jobs)
    monitor = Monitor()
    with experiment.running(executor) as pool:
        if display and done < len(jobs):
            monitor = choose_monitor(
                len(jobs), "runs", str, lambda: so_far().plot_so_far(done, len(jobs))
            )
        try:
            for _ in experiment.do(jobs, pool):
                done += 1
                monitor.update(done)
        finally:
            monitor.close(done)
    result = so_far()
    warn_of_errors(result.records)
    return result


def warn_of_errors(runs: list[RunRecord]) -> None:
    if failed := [run for run in runs if run.error]:
        warnings.warn(
            f"{len(failed)} of {len(runs)} runs did not finish. The first: {failed[0].error}",
            stacklevel=3,
        )
