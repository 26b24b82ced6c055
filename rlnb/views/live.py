"""The curves of several runs or populations: as numbers for a browser to draw, and as a plot."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rlnb.records.history import RECENT, History
from rlnb.views.curves import title_of
from rlnb.views.figure import axes_for, finish, in_legend, style

_POINTS, _POINTS_OF_A_BAND, _MARKS = 400, 150, 6


class Series(NamedTuple):
    """One history is a line. Several are their median, in a band that holds the middle half."""

    name: str
    colour: str
    histories: Sequence[History]
    steps: int
    inherited: int = 0  # how many of its changes of settings another series shows

    def curves(self, panels: Sequence[str]) -> list[np.ndarray]:
        """For each panel, rows of steps and values, and for a band its lower and upper edge."""
        points = _POINTS if len(self.histories) == 1 else _POINTS_OF_A_BAND
        lines = [_lines(history, panels, points) for history in self.histories]
        return lines[0] if len(lines) == 1 else [*map(_band, zip(*lines, strict=True))]

    def marks(self) -> list[tuple[int, str]]:
        """Its latest changes. A slider that is dragged makes many, of which the last counts."""
        marks: list[tuple[int, str, Any]] = []
        for change in self.histories[0].change_rows[self.inherited :][-200:]:
            step, name, value = change["step"], change["setting"], change["new"]
            marks = [x for x in marks if x[1] != name or step - x[0] > self.steps / 30]
            marks.append((step, name, value))
        return [(step, setting_in_words(name, x)) for step, name, x in marks[-_MARKS:]]


def setting_in_words(name: str, value: Any) -> str:
    if name == "env" and str(value).startswith("rlnb.Gridworld("):
        return "new map"
    return f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value!s:.30}"


def _lines(history: History, panels: Sequence[str], points: int) -> list[np.ndarray]:
    """Each from the first table that has such a column."""
    tables = [history.outline("episodes", points, least=RECENT), history.outline("updates", points)]
    tables.append(evaluations := history.outline("evaluations", points))
    tables.append({"step": evaluations["step"], "evaluation": evaluations["reward"]})
    found: list[Any] = [
        next(([x["step"], x[k]] for x in tables if k in x), [[], []]) for k in panels
    ]
    return [line[:, np.isfinite(line[1])] for line in map(np.array, found)]


def _band(lines: Sequence[np.ndarray]) -> np.ndarray:
    """It starts when half of the runs have a value. One that has stopped keeps its last."""
    if 2 * len(known := [line for line in lines if line.size]) < len(lines):
        return np.empty((4, 0))
    first, last = np.median([x[0, 0] for x in known]), max(x[0, -1] for x in known)
    steps = np.unique(np.linspace(first, last, _POINTS_OF_A_BAND).round())
    values = [np.interp(steps, *line) for line in known]
    return np.vstack([steps, np.quantile(values, [0.5, 0.25, 0.75], axis=0)])


def plot_series(
    series: Sequence[Series], panels: Sequence[str], title: str, ax: Any = None
) -> Figure:
    axes = axes_for(len(panels), title, ax)
    for name, panel in zip(panels, axes, strict=True):
        style(panel, title_of(name).split(":")[0], "steps")  # which offline are updates
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.set_xlim(0, 1.02 * max(10, *(each.steps for each in series)))
    row = 0
    for each in series:
        for panel, (steps, values, *edges) in zip(axes, each.curves(panels), strict=True):
            named = panel is axes[0] and len(series) > 1 and each.name
            label = in_legend(each.name) if named else None
            panel.plot(steps, values, color=each.colour, linewidth=1.4, label=label)
            if edges:
                panel.fill_between(steps, *edges, color=each.colour, alpha=0.2, linewidth=0)
        for step, words in each.marks():
            for panel in axes:
                panel.axvline(step, color=each.colour, linestyle=":", linewidth=1)
            place: Any = {"xycoords": ("data", "axes fraction"), "ha": "right", "fontsize": 7}
            at, row = (step, 0.03 + 0.08 * (row % 8)), row + 1
            axes[0].annotate(words, at, color=each.colour, parse_math=False, **place)
    return finish(axes)
