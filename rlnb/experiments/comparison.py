"""Groups of runs, and what can honestly be said about them (after Agarwal et al. 2021)."""

import re
import warnings
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlnb.backend.read_only import read_only
from rlnb.maths.intervals import Estimate, bootstrap, chance_of_improvement, interquartile_mean
from rlnb.records.runs import Objective, RunRecord, label_of
from rlnb.records.task_identity import DifferentTasks, TaskIdentity, first_difference
from rlnb.views import comparing, markup
from rlnb.views.curve_data import Curve
from rlnb.views.figure import OwnAxes, png_of

ENOUGH_SEEDS = 5
_POINTS = 60
SCORES = {"evaluation": "final evaluation", "training": "last tenth of training"}


def require_number(runs: Sequence[RunRecord], name: str) -> None:
    """Raise unless the runs can be judged by the number of that name."""
    own = [number for run in runs for number in (*run.measures, *run.late)]
    known = dict.fromkeys(["reward", "length", *own])
    if name not in known and not all(run.error for run in runs):
        raise ValueError(
            f"The runs have no number {name!r}; they have {[*known]}. To use one from the task's "
            f"info, train with track={{{name!r}: 'sum'}}."
        )


class Comparison:
    """Groups of runs, with their scores, intervals and curves.

    A run that diverged counts as the worst score of any. One that failed is left out.
    """

    def __init__(
        self,
        groups: dict[str, list[RunRecord]],
        score: str,
        title: str,
        objective: Objective | None = None,
    ) -> None:
        self.groups = groups
        self.title = title
        self.score = score
        self.objective = objective or Objective()
        name, sign = self.objective
        self._runs = [run for runs in groups.values() for run in runs]
        found = [run.value(name, score) for run in self._runs]
        worst = min((x for x in found if x is not None), key=lambda x: sign * x, default=None)
        self._scores: dict[str, np.ndarray] = {}
        for label, runs in groups.items():
            scores = [worst if r.status == "diverged" else r.value(name, score) for r in runs]
            self._scores[label] = np.array([x for x in scores if x is not None], float)

    @property
    def scores(self) -> dict[str, np.ndarray]:
        """The score of each run, by group."""
        return {label: read_only(scores) for label, scores in self._scores.items()}

    @property
    def summary(self) -> pd.DataFrame:
        """For each group: its runs, their mean, and their interquartile mean with its interval."""
        rows = [
            (len(x), sum(bool(run.error) for run in self.groups[label]), *_statistics(x))
            for label, x in self._scores.items()
        ]
        columns = ["runs", "unfinished", "mean", "iqm", "low", "high"]
        return read_only(pd.DataFrame(rows, list(self._scores), columns))

    def probability_of_improvement(self, a: str, b: str) -> Estimate:
        """The chance that a run of group `a` beats one of group `b`. A tie counts half."""
        for label in a, b:
            if not len(self._scores.get(label, ())):
                raise ValueError(f"{label!r} has no scores. The groups are {list(self._scores)}.")
        sign = self.objective.sign
        return chance_of_improvement(sign * self._scores[a], sign * self._scores[b])

    def plot(self, *panels: str, ax: OwnAxes = None) -> Figure:
        """The mean learning curves with their bands, and the scores. Name panels to choose them.

        A panel is "scores", a number from training such as "reward" or "loss", "evaluation", or
        "evaluation/" and a name. Chosen panels have no heading, as a paper has captions.
        """
        evaluated = f"evaluation/{self.objective.name}"
        known = ["scores", "evaluation", "reward", *(k for run in self._runs for k in run.curves)]
        for name in panels:
            if name.startswith("evaluation") and not any("evaluation/" in x for x in known):
                raise ValueError("These runs have no evaluation curves: train with eval_every=.")
            if name not in known:
                raise ValueError(
                    f"There is no panel {name!r}; there are {[*dict.fromkeys(known)]}."
                )
        heading = "" if panels else self._heading()
        if not panels:
            curve = self.main_curve()
            panels = ("scores",) if self._curves_differ(curve) else (curve, "scores")
            panels = panels[:1] if isinstance(ax, Axes) else panels
        names = [evaluated if name == "evaluation" else name for name in panels]
        for name in names:
            if difference := self._curves_differ(name):
                raise DifferentTasks(
                    f"The curves of {name} cannot be drawn together, as {difference} Draw the "
                    "'scores', or give compare same_task=True if that makes no difference."
                )
        drawn = [(name, None if name == "scores" else self.bands(name)) for name in names]
        marks, scores_title = self._marks()
        return comparing.plot_groups(
            drawn, self._scores, marks, self.objective.name, heading, ax, scores_title
        )

    def _marks(self) -> tuple[pd.DataFrame, str]:
        """Each group's middle and interval in the panel of scores, and any title of its own."""
        return self.summary, ""

    def main_curve(self) -> str:
        """The name of the curve of the number by which the runs are judged, or else "reward"."""
        names = self.objective.name, f"evaluation/{self.objective.name}"
        names_held = [k for k in names if any(run.curve_of(k)[0] for run in self._runs)]
        # Best is one on which every group can be shown, rules too.
        fair = [k for k in names_held if not self._curves_differ(k, with_rules=True)]
        return (fair or names_held or ["reward"])[0]

    def _curves_differ(self, name: str, with_rules: bool = False) -> str:
        """A sentence, if the curves of this number were earned on different tasks."""
        from_the_task = {"reward", "length", *(k for run in self._runs for k in run.measures)}
        if name.removeprefix("evaluation/") not in from_the_task:
            return ""  # a figure of the algorithm's, such as its loss
        tasks = [
            (label, run.tasks.final if _is_untrained(run) else _task_of_curve(run, name))
            for label, runs in self.groups.items()
            for run in runs
            if run.curve_of(name)[0] or (with_rules and _is_untrained(run))
        ]
        if name.removeprefix("evaluation/") != "reward":  # no other number holds the terms' weights
            tasks = [(label, task and task.unweighted()) for label, task in tasks]
        return first_difference(tasks)

    def _is_on_the_curves_task(self, rule: RunRecord, name: str) -> bool:
        tasks = [_task_of_curve(run, name) for run in self._runs if run.curve_of(name)[0]]
        return not first_difference(("", task) for task in (rule.tasks.final, *tasks))

    def plot_sensitivity(self, setting: str | None = None, *, ax: OwnAxes = None) -> Figure:
        """The score against one setting, with a line for each combination of the others."""
        (setting,) = self._named(setting)
        lines: dict[str, dict[Any, np.ndarray]] = {}
        for label, settings in self.settings_by_group(setting).items():
            line = lines.setdefault(_label_without(setting, label, settings), {})
            value = settings[setting]
            line[value] = np.r_[line.get(value, []), self._scores[label]]
        tables = {
            label: {value: _statistics(scores)[1:] for value, scores in line.items()}
            for label, line in lines.items()
        }
        return comparing.plot_sensitivity(
            tables, self.values(setting), setting, self.objective.name, self._heading(), ax
        )

    def plot_heatmap(
        self, x: str | None = None, y: str | None = None, *, ax: OwnAxes = None
    ) -> Figure:
        """The interquartile mean over two settings. Runs that differ in others are pooled."""
        x, y = self._named(x, y)
        xs = self.values(x)
        ys = self.values(y)
        groups = self.settings_by_group(x, y)

        def cell(row: object, column: object) -> float:
            parts = [self._scores[k] for k, s in groups.items() if (s[y], s[x]) == (row, column)]
            pooled = np.hstack([[], *parts])
            return float(interquartile_mean(pooled)) if len(pooled) else np.nan

        cells = np.array([[cell(row, column) for column in xs] for row in ys])
        return comparing.plot_heatmap(cells, {x: xs, y: ys}, self.objective, self._heading(), ax)

    def values(self, setting: str) -> list[Any]:
        """The values that a setting takes in the groups. Numbers are in rising order."""
        found = list(dict.fromkeys(s[setting] for s in self.settings_by_group(setting).values()))
        return sorted(found) if all(isinstance(x, Real) for x in found) else found

    def settings_by_group(self, *names: str) -> dict[str, dict[str, Any]]:
        """By label, the varied settings of each group in which all these `names` vary."""
        first = {label: runs[0].settings for label, runs in self.groups.items()}
        return {label: s for label, s in first.items() if set(names) <= set(s)}

    def _named(self, *names: str | None) -> list[str]:
        """The settings named, and for each None another that varies."""
        known = list(dict.fromkeys(name for s in self.settings_by_group().values() for name in s))
        spare = sorted(
            set(known) - set(names), key=lambda k: (len(self.values(k)) < 2, known.index(k))
        )
        chosen = [name or (spare.pop(0) if spare else "") for name in names]
        if len(set(chosen) & set(known)) < len(names):
            raise ValueError(f"This plot needs {len(names)} of the settings that vary: {known}.")
        return chosen

    def bands(self, name: str = "reward") -> dict[str, Curve]:
        """For each group, its mean curve with the interval, as far as its shortest whole run.

        A policy that was only evaluated has one point, at a step of NaN, if it was evaluated on
        the task that the curves are of.
        """
        curves = {label: _curves_of(runs, name) for label, runs in self.groups.items()}
        grid = None if name.startswith("evaluation/") else _shared_steps(curves.values())
        bands = {}
        for label, runs in self.groups.items():
            if curves[label]:
                bands[label] = _mean_of(curves[label], grid)
            elif all(map(_is_untrained, runs)) and self._is_on_the_curves_task(runs[0], name):
                values = [run.value(name.removeprefix("evaluation/")) for run in runs]
                if None not in values:
                    mean, low, high = bootstrap(np.mean, np.array(values))
                    bands[label] = Curve.of([np.nan], [mean], [low], [high])
        return bands

    def plot_so_far(self, done: int, total: int) -> Figure:
        """The main curve of each group, for a sweep that has done `done` of its `total` runs."""
        name = self.main_curve()
        title = f"{self.title}: {done} of {total} runs"
        return comparing.plot_curves(self.bands(name), name, title)

    def _heading(self) -> str:
        name, sign = self.objective
        evaluated = any(name in (*run.measures, "reward", "length") for run in self._runs)
        source = SCORES[self.score if evaluated or not self._runs else "training"]
        heading = f"scores are from the {source}"
        if name != "reward":
            heading = f"scores are {name} from the {source}"
        if sign < 0:
            heading += ", lower is better"
        ways = set(self._ways().values()) - {""}
        if len(ways) > 1:
            heading += ", whose way of acting differs"
        elif ways - {"greedy"}:
            heading += f" ({ways.pop()})"
        return f"{self.title}; {heading}" if self.title else heading

    def _ways(self) -> dict[str, str]:
        """For each group, how the actions were chosen for its scores."""
        if self.score != "evaluation":
            return {}
        return {
            label: "; ".join(sorted({run.how for run in runs if run.how}))
            for label, runs in self.groups.items()
        }

    def _caution(self) -> str:
        few = [label for label, x in self._scores.items() if len(x) < ENOUGH_SEEDS]
        if not few:
            return ""
        which = f"{len(few)} groups have" if len(few) > 1 else f"{few[0]} has"
        return (
            f"Too few seeds: {which} fewer than {ENOUGH_SEEDS} runs. Intervals from so few are too "
            "narrow, and a difference may be chance."
        )

    def warn_if_few(self) -> None:
        if caution := self._caution():
            warnings.warn(caution, stacklevel=3)

    def _can_be_ranked(self) -> bool:
        return True

    def _table(self) -> pd.DataFrame:
        table = self.summary.copy()
        if len(set(self._ways().values()) - {""}) > 1:
            table["evaluated"] = list(self._ways().values())
        if table["iqm"].count() > 1 and self._can_be_ranked():
            best = str((self.objective.sign * table["iqm"]).idxmax())
            table["chance to beat the best"] = [
                repr(self.probability_of_improvement(label, best))
                if len(x) and label != best
                else ""
                for label, x in self._scores.items()
            ]
        return table if table["unfinished"].any() else table.drop(columns="unfinished")

    def __repr__(self) -> str:
        table = self._table().to_string(float_format="{:.4g}".format)
        return f"{self._heading()}\n{table}\n{self._caution()}".strip()

    def _repr_html_(self) -> str:
        html = markup.without_maths(self._table().to_html(float_format="{:.4g}".format))
        caution = markup.text(self._caution(), f"color:{markup.BAD}")
        return markup.picture(self._repr_png_()) + html + caution

    def _repr_png_(self) -> bytes:
        return png_of(self.plot())


def _curves_of(runs: Sequence[RunRecord], name: str) -> list[Curve]:
    """The curves of that name, from the whole runs that have one."""
    curves = [Curve.of(*run.curve_of(name)) for run in runs if not run.error]
    return [curve for curve in curves if len(curve)]


def _reach(curves: Sequence[Curve]) -> tuple[float, float]:
    """Where the mean of some runs' curves starts and ends."""
    return min(curve.steps[0] for curve in curves), min(curve.steps[-1] for curve in curves)


def _shared_steps(groups: Iterable[Sequence[Curve]]) -> np.ndarray:
    """Evenly spaced steps for all the groups, so that where they agree, their lines coincide."""
    ends = [step for curves in groups if curves for step in _reach(curves)]
    return np.linspace(min(ends, default=0), max(ends, default=0), _POINTS)


def _mean_of(curves: Sequence[Curve], grid: np.ndarray | None) -> Curve:
    """The mean of some runs' curves with its interval, as far as the shortest goes.

    It is taken at its two ends and the `grid`'s steps between, or else at the first curve's steps.
    """
    first, last = _reach(curves)
    if grid is None:
        steps = np.array([step for step in curves[0].steps if step <= last] or [last])
    else:
        steps = np.r_[first, grid[(first < grid) & (grid < last)], last]
    samples = np.array([np.interp(steps, curve.steps, curve.values) for curve in curves])
    return Curve.of(steps, *bootstrap(np.mean, samples.T, resamples=500))


def _label_without(setting: str, label: str, settings: dict[str, Any]) -> str:
    """A group's label without one setting. If the label does not show it: the other settings."""
    shown = re.escape(label_of({setting: settings[setting]}))
    rest = re.sub(rf"(, |^){shown}(?=, |$)", "", label)
    if rest != label:
        return rest.removeprefix(", ")
    return label_of({name: value for name, value in settings.items() if name != setting})


def _is_untrained(run: RunRecord) -> bool:
    """Whether a run is only an evaluation, as that of a rule is."""
    return not (run.steps or run.error or run.curves or run.curve[0])


def _task_of_curve(run: RunRecord, name: str) -> TaskIdentity | None:
    return run.tasks.evaluation if name.startswith("evaluation/") else run.tasks.training


def _statistics(scores: np.ndarray) -> tuple[float, ...]:
    """The mean, the interquartile mean, and the two ends of the latter's interval."""
    if not len(scores):
        return np.nan, np.nan, np.nan, np.nan
    return scores.mean(), *bootstrap(interquartile_mean, scores)
