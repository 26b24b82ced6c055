"""An episode along time: what the agent saw and did, what it was paid, and what it expected."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rlnb.records.steps import Steps
from rlnb.views.figure import OwnAxes, Plot, axes_for, finish, in_legend, plain, style

_MOST_PANELS = 8  # for the observation. A longer one is drawn as a heat map.
_MOST_LINES = 10  # in a panel, which is as many as there are colours
_MOST_LABELS = 24  # on an axis
_OBSERVATION = "observation, each from its lowest (dark) to its highest (light)"
_MARKED = 40  # an episode of up to so many steps has a dot at each


class _Panel(NamedTuple):
    title: str
    columns: list[str]
    height: float = 0.85  # in inches


def plot_traces(steps: Steps, columns: Sequence[str], title: str, ax: OwnAxes) -> Figure:
    """A panel for each of these columns, or else the usual panels, above one axis of steps."""
    table = steps.table
    for name in columns:
        if name not in table:
            raise ValueError(f"The steps have no column {name!r}; they have {[*table]!r:.1000}.")
    panels = [_Panel(name, [name], 1.2) for name in columns] or _usual_panels(steps)
    axes = axes_for(len(panels), title, _stacked_axes(panels, title) if ax is None else ax)
    for panel, axis in zip(panels, axes, strict=True):
        style(axis, panel.title, "step" if ax is not None or axis is axes[-1] else "")
        axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if len(panel.columns) > _MOST_LINES or panel.title == _OBSERVATION:
            _draw_heat_map(axis, table, panel.columns)
        elif not pd.api.types.is_numeric_dtype(table[panel.columns[0]]):
            _draw_words(axis, table, panel.columns[0])
        else:
            _draw_lines(axis, table, panel.columns)
    figure = finish(axes)
    for axis in axes if ax is None else ():
        if axis.get_legend():  # beside the panel, where it hides nothing
            axis.legend(fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure


def _usual_panels(steps: Steps) -> list[_Panel]:
    panels = [_Panel(name, [name]) for name in steps.observations]
    if len(panels) > _MOST_PANELS:
        panels = [_Panel(_OBSERVATION, steps.observations, 3.2)]
    named = "action_name" in steps.table
    panels.append(_Panel("action", ["action_name"] if named else steps.actions, 1.1))
    if steps.terms:
        panels.append(_Panel("reward and its terms", ["reward", *steps.terms], 1.4))
    else:
        panels.append(_Panel("reward", ["reward"]))
    if "value" in steps.table:
        panels.append(_Panel("value", ["value"]))
    if steps.probabilities:
        panels.append(_Panel("probability of each action", steps.probabilities, 1.3))
    elif steps.q:
        panels.append(_Panel("Q for each action", steps.q, 1.3))
    return panels


def _stacked_axes(panels: Sequence[_Panel], title: str) -> list[Axes]:
    heights = [panel.height for panel in panels]
    figure = Plot((8.5, sum(heights) + 0.8), dpi=90, layout="constrained")
    figure.suptitle(title, fontsize=11, parse_math=False)
    grid = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)
    return list(grid[:, 0])


def _numbers(table: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """[column, step], with a gap where there is no finite number."""
    numbers = table[columns].to_numpy(float, na_value=np.nan).T
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _draw_lines(ax: Axes, table: pd.DataFrame, columns: list[str]) -> None:
    numbers = _numbers(table, columns)
    is_sparse = len(table) <= _MARKED or np.isnan(numbers).any()
    is_whole = all(table[name].dtype.kind in "biu" for name in columns)
    for name, values in zip(columns, numbers, strict=True):
        label = name.split("__", 1)[-1] if len(columns) > 1 else ""
        is_total = name == "reward" and len(columns) > 1
        ax.plot(
            table["step"],
            values,
            label=in_legend(label),
            color="0.75" if is_total else None,
            linewidth=3.5 if is_total else 1.2,
            marker="." if is_sparse and not is_total else "",
            markersize=4,
            drawstyle="steps-mid" if is_whole else "default",
        )
    ax.yaxis.set_major_locator(MaxNLocator(3, integer=is_whole, min_n_ticks=1 if is_whole else 2))


def _draw_words(ax: Axes, table: pd.DataFrame, column: str) -> None:
    """A level for each text. Actions are in the order of their numbers."""
    given = table[table[column].notna()]
    if column == "action_name":
        given = given.sort_values("action")
    levels, words = pd.factorize(given[column].map(str))
    ax.plot(given["step"], levels, "|", markersize=7, markeredgewidth=2)
    _label_rows(ax, list(words))
    ax.set_ylim(-0.6, len(words) - 0.4)


def _draw_heat_map(ax: Axes, table: pd.DataFrame, columns: list[str]) -> None:
    """A row for each column. Those of an observation each have a scale of their own."""
    numbers = pd.DataFrame(_numbers(table, columns).T)
    if ax.get_title("left") == _OBSERVATION:
        span = numbers.max() - numbers.min()
        numbers = (numbers - numbers.min()) / span.where(span > 0, 1)
    ax.imshow(numbers.to_numpy().T, aspect="auto", interpolation="nearest")
    ax.grid(False)
    _label_rows(ax, columns)


def _label_rows(ax: Axes, labels: list[str]) -> None:
    room = _MOST_LABELS if ax.get_title("left") == _OBSERVATION else 6
    rows = range(0, len(labels), 1 + max(len(labels) - 1, 0) // room)
    ax.set_yticks(rows, [plain(labels[row][:30]) for row in rows])
