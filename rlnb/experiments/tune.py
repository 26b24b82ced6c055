"""`tune`: lets Optuna search for settings, and then checks the winner on fresh seeds."""

import os
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rlnb.backend.checks import COUNT, Number, check_argument
from rlnb.backend.extras import missing_extra
from rlnb.core.agent import Agent
from rlnb.experiments.comparison import Comparison
from rlnb.experiments.experiment import Experiment, Job
from rlnb.experiments.sweep import warn_of_errors
from rlnb.populations.grid import Choices, checked_choices, plain_values
from rlnb.records.families import FAMILY
from rlnb.records.runs import RunRecord, Tasks, label_of, plain_value
from rlnb.views import comparing, markup
from rlnb.views.figure import OwnAxes
from rlnb.views.progress import Monitor, choose_monitor


@dataclass(frozen=True, repr=False, eq=False)
class Tuning:
    """What `tune` found: the best settings, and how they did on fresh seeds."""

    best: dict[str, Any]  # the winning settings
    tuning_score: float  # on the seeds that chose them, so too good
    fresh_score: float  # on other seeds: the one to report
    tuning_reward: float  # the same two for the reward, which is the score by default
    fresh_reward: float
    check: Comparison  # of the winner and the preset, on those
    trials: pd.DataFrame
    study: Any  # Optuna's
    caution: str  # empty, unless the winner may depend on the number of cores, or on its task

    def plot(self, *, ax: OwnAxes = None) -> Figure:
        """Each trial's score, in order."""
        return comparing.plot_trials(self.trials, self.check.objective.name, "Tuning", ax)

    def _sentence(self) -> str:
        rounded = {
            k: float(f"{x:.3g}") if isinstance(x, float) else plain_value(x)
            for k, x in self.best.items()
        }
        return (
            f"The best of {len(self.trials)} trials: {label_of(rounded)}. Its mean "
            f"{self.check.objective.name} was {self.tuning_score:.4g} on the seeds that chose it, "
            f"and is {self.fresh_score:.4g} on fresh ones. {self.caution}"
        ).strip()

    def __repr__(self) -> str:
        return f"{self._sentence()}\n{self.check!r}"

    def _repr_html_(self) -> str:
        return markup.text(self._sentence()) + self.check._repr_html_()


def tune(
    agent: type[Agent],
    env: Any,
    space: Mapping[str, Any],
    trials: int = 24,
    seeds: int = 3,
    steps: int | None = None,
    path: str | os.PathLike[str] | None = None,
    executor: Any = None,
    *,
    fresh_seeds: int = 5,
    at_once: int = 4,
    search_seed: int = 0,
    display: bool = True,
    **settings: Any,
) -> Tuning:
    """Search for the settings with the best mean final evaluation. The rest is as in `sweep`.

    Args:
        space: By setting, a range `(low, high)` or `(low, high, "log")`, or a list of choices.
        trials: How many sets of settings to try, counting those already in `path`.
        seeds: For each. After 1, 2, 4... of them, a trial in the lower half so far is pruned.
        fresh_seeds: On which the winner and the preset are then trained.
        at_once: How many trials are proposed together, and so can run side by side.
    """
    trials = check_argument("trials", trials, COUNT)
    seeds = check_argument("seeds", seeds, COUNT)
    fresh_seeds = check_argument("fresh_seeds", fresh_seeds, COUNT)
    at_once = check_argument("at_once", at_once, COUNT)
    search_seed = check_argument("search_seed", search_seed, Number(0, 2**31, whole=True))
    if not isinstance(space, Mapping) or not space:
        raise TypeError(f"space must be a dict such as {{'gamma': (0.9, 0.999)}}; got {space!r}.")
    experiment = Experiment(agent, env, list(space), steps, path, settings)
    _refuse_to_tune_the_reward(experiment)
    search = _Search(experiment, space, seeds, search_seed)
    described = {name: repr(x) for name, x in search.distributions.items()}
    tuning = {"space": described, "seeds": seeds, "at_once": at_once, "search_seed": search_seed}
    experiment.open(search.choices, tuning=tuning)

    def draw() -> Figure:
        title = f"{len(search.rows)} of {trials} trials"
        return comparing.plot_trials(search.frame(), experiment.objective.name, title, None)

    # The number of threads changes the rounding, and through that a run, and so the winner.
    with experiment.running(executor, one_thread=True) as pool:
        monitor = choose_monitor(trials, "trials", str, draw) if display else Monitor()
        try:
            while len(search.rows) < trials:
                search.round(min(at_once, trials - len(search.rows)), pool)
                monitor.update(len(search.rows))
        finally:
            monitor.close(len(search.rows))
        if not np.isfinite(search.study.best_value):
            errors = (run.error for run in experiment.runs.values() if run.error)
            cause = next(errors, f"its {experiment.objective.name} is NaN")
            raise RuntimeError(f"No trial finished on all its seeds. One error: {cause}")
        best = search.settings(search.study.best_params)
        fresh = range(seeds, seeds + fresh_seeds)
        groups = {
            k: _done(experiment, [(x, s) for s in fresh], pool)
            for k, x in {"tuned": best, "preset": {}}.items()
        }
    warn_of_errors([run for runs in groups.values() for run in runs])
    tasks = Tasks.of_sweep(experiment.header)
    groups = {k: [replace(run, tasks=tasks) for run in runs] for k, runs in groups.items()}
    check = Comparison(groups, "evaluation", "On fresh seeds", experiment.objective)
    chosen_on = [experiment.runs[experiment.blank((best, seed)).key] for seed in range(seeds)]
    rewards = Comparison(groups | {"tuning": chosen_on}, "evaluation", "").summary["mean"]
    return Tuning(
        best=best,
        tuning_score=search.study.best_value,
        fresh_score=float(check.summary["mean"]["tuned"]),
        tuning_reward=float(rewards["tuning"]),
        fresh_reward=float(rewards["tuned"]),
        check=check,
        trials=search.frame(),
        study=search.study,
        caution=f"{_task_caution(experiment)} {_caution(agent, executor)}".strip(),
    )


def _refuse_to_tune_the_reward(experiment: Experiment) -> None:
    for name in experiment.moves_the_task:
        if not name.startswith(FAMILY) and experiment.objective.name == "reward":
            raise ValueError(
                f"{name} is part of the reward, so judging by the reward would only find the "
                "largest weight. Name the number that matters, as in maximize='sales'."
            )


def _task_caution(experiment: Experiment) -> str:
    names = [name for name in experiment.moves_the_task if name.startswith(FAMILY)]
    if not names or "each_on_its_own_task" not in experiment.header:
        return ""
    return (
        f"Each trial was scored on its own {names[0]}, so the best may only be the easiest task. "
        "To score them all on one task, give eval_env=."
    )


def _caution(agent: type[Agent], executor: object) -> str:
    """A sentence, if the winner may depend on the number of cores."""
    if agent.loop_class is not None:
        why = f"{agent.__name__}'s workers race each other"
    elif executor is not None:
        why = "the number of threads in your executor's workers can change the rounding"
    else:
        return ""
    return f"Another number of cores may give another winner, because {why}."


def _done(experiment: Experiment, jobs: list[Job], pool: Executor) -> list[RunRecord]:
    """The record of each job, after doing those that have no result yet."""
    for _ in range(2):  # a run whose worker died gets one more chance
        list(experiment.do(jobs, pool))
    return [experiment.runs[experiment.blank(job).key] for job in jobs]


class _Search:
    """Optuna's study, and a row for each trial so far.

    Proposals depend only on earlier results, so a search resumes by repeating on the stored runs.
    """

    def __init__(
        self, experiment: Experiment, space: Mapping[str, Any], seeds: int, seed: int
    ) -> None:
        try:
            import optuna
        except ImportError:
            raise missing_extra("tune", "tune") from None
        self._optuna = optuna
        self._experiment = experiment
        self._seeds = seeds
        self.choices: Choices = {}
        self.distributions = {name: self._distribution(name, x) for name, x in space.items()}
        self.rows: list[dict[str, Any]] = []
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.study = optuna.create_study(
            direction="maximize" if experiment.objective.sign > 0 else "minimize",
            sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=8),
            pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2),
        )
        optuna.logging.set_verbosity(verbosity)

    def round(self, count: int, pool: Executor) -> None:
        """Propose some trials, and take them through the seeds together."""
        trials = [self.study.ask(self.distributions) for _ in range(count)]
        scores: dict[Any, list[float]] = {trial: [] for trial in trials}
        name, sign = self._experiment.objective
        for seed in range(self._seeds):
            jobs = [(self.settings(trial.params), seed) for trial in trials]
            for trial, run in zip(trials, _done(self._experiment, jobs, pool), strict=True):
                value = run.value(name)
                if value is None:
                    scores[trial].append(-sign * np.inf)  # the worst that there can be
                else:
                    scores[trial].append(value)
                    trial.report(np.mean(scores[trial]), seed + 1)
            trials = [t for t in trials if np.isfinite(scores[t]).all()]
            trials = [t for t in trials if seed == self._seeds - 1 or not t.should_prune()]
        for trial, found in scores.items():
            mean = float(np.mean(found))
            if trial in trials:
                state = "complete"
            elif np.isfinite(mean):
                state = "pruned"
            else:
                state = "unfinished"
            if state == "pruned":
                self.study.tell(trial, state=self._optuna.trial.TrialState.PRUNED)
            else:
                self.study.tell(trial, mean)
            values = plain_values(self.settings(trial.params))
            score = mean if np.isfinite(mean) else np.nan
            self.rows.append(values | {name: score, "seeds": len(found), "state": state})

    def settings(self, params: dict[str, Any]) -> dict[str, Any]:
        chosen = {
            k: xs[self.distributions[k].choices.index(params[k])] for k, xs in self.choices.items()
        }
        return self._experiment.checked(params | chosen)

    def frame(self) -> pd.DataFrame:
        columns = [*self.distributions, self._experiment.objective.name, "seeds", "state"]
        return pd.DataFrame(self.rows, columns=columns)

    def _distribution(self, name: str, given: Any) -> Any:
        kinds = self._optuna.distributions
        if not isinstance(given, tuple):
            self.choices |= checked_choices({name: given}, self._experiment.standard_form)
            return kinds.CategoricalDistribution([str(plain_value(x)) for x in self.choices[name]])
        ends = given[:2]
        log = given[2:] == ("log",)
        well_formed = (log or len(given) == 2) and all(isinstance(x, Real) for x in ends)
        floor = 0 if log else -np.inf
        if not well_formed or not floor < ends[0] < ends[1]:
            raise ValueError(
                f"The range of {name} must be (low, high), or (low, high, 'log') with low above 0. "
                f"Give choices as a list. Got {given!r}."
            )
        low, _ = (self._experiment.standard_form(name, end) for end in ends)
        whole = not isinstance(low, float) and all(isinstance(x, int) for x in ends)
        return (kinds.IntDistribution if whole else kinds.FloatDistribution)(*ends, log=log)
