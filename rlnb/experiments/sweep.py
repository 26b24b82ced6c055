"""`sweep`: every combination of some settings, on several seeds."""

import itertools
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from rlnb.backend.checks import seed_list
from rlnb.core.agent import Agent
from rlnb.experiments.experiment import Experiment
from rlnb.experiments.swept import Sweep
from rlnb.records.runs import RunRecord, plain_value
from rlnb.views.progress import Monitor, choose_monitor


def sweep(
    agent: type[Agent],
    env: Any,
    grid: Mapping[str, Iterable[Any]] | None = None,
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
    if not isinstance(grid := {} if grid is None else grid, Mapping):
        raise TypeError(f"grid must be a dict such as {{'gamma': [0.9, 0.99]}}; got {grid!r}.")
    experiment = Experiment(agent, env, list(grid), steps, path, settings)
    choices = {name: checked_choices(experiment, name, values) for name, values in grid.items()}
    jobs = [
        (dict(zip(choices, values, strict=True)), seed)
        for *values, seed in itertools.product(*choices.values(), seed_list(seeds))
    ]
    experiment.open(choices)
    keys = [experiment.blank(job).key for job in jobs]

    def so_far() -> Sweep:
        return Sweep(experiment.header, [experiment.runs[k] for k in keys if k in experiment.runs])

    done, monitor = sum(map(experiment.is_done, jobs)), Monitor()
    with experiment.running(executor) as pool:
        if display and done < len(jobs):
            monitor = choose_monitor(
                len(jobs), "runs", str, lambda: so_far().plot_so_far(done, len(jobs))
            )
        try:
            for _ in experiment.do(jobs, pool):
                monitor.update(done := done + 1)
        finally:
            monitor.close(done)
    result = so_far()
    warn_of_errors(result.records)
    return result


def checked_choices(experiment: Experiment, name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"The values to try for {name} must be a list; got {values!r}.")
    choices = [experiment.checked({name: value})[name] for value in values]
    labels = [plain_value(value) for value in choices]
    if not labels or len(set(labels)) < len(labels):
        raise ValueError(f"{name} needs one or more values that differ in name; got {labels}.")
    return choices


def warn_of_errors(runs: list[RunRecord]) -> None:
    if failed := [run for run in runs if run.error]:
        warnings.warn(
            f"{len(failed)} of {len(runs)} runs did not finish. The first: {failed[0].error}",
            stacklevel=3,
        )
