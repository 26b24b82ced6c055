"""Draws learning curves with Matplotlib: one run in detail, or several side by side."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter
from matplotlib.typing import ColorType, LineStyleType

from rlnb.records.families import HELD_OUT
from rlnb.records.history import RECENT, History
from rlnb.views.curve_data import MOST_POINTS, Curve, Mark, Series, short_title_of, title_of
from rlnb.views.figure import (
    OwnAxes,
    axes_for,
    finish,
    in_legend,
    legend_above,
    legend_below,
    make_room,
    size_in_points,
    style,
    text_width,
)
from rlnb.views.history_curves import HistoryCurves, marks_by_step

_PATTERNS: tuple[LineStyleType, ...] = "solid", "dashed", "dotted", "dashdot"
_MOST_MARKS = 20  # in the plot of one run
_ROWS_OF_WORDS = 8  # over which the marks of several runs are spread, so as not to overlap
_ROW = 0.08  # the height of one, as a share of the panel's
_MARK_SIZE = 7  # of their words, in points
_GAP = 2  # between a mark and its words, in points
_LEEWAY = 1.06  # letters are fitted to pixels, which can make text this much wider


def draw_curve(
    ax: Axes, curve: Curve, colour: ColorType | None, *, band_alpha: float = 0.15, **look: Any
) -> Line2D:
    """Draw a curve, and its band if it has one. With no colour, it takes the panel's next.

    `look` is passed on to Matplotlib's `plot`.
    """
    (line,) = ax.plot(curve.steps, curve.values, color=colour, **look)
    if curve.band is not None:
        low, high = curve.band
        shade = line.get_color()
        ax.fill_between(curve.steps, low, high, color=shade, alpha=band_alpha, linewidth=0)
    return line


def label_steps(ax: Axes) -> None:
    """Write the ticks of the axis of steps as 10k or 2M."""
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def log_scale_if_spiky(ax: Axes, values: np.ndarray) -> None:
    """Use a logarithmic axis where one spike would flatten all the other values."""
    if len(values) and values.min() > 0 and values.max() > 100 * np.median(values):
        ax.set_yscale("log")


def plot_series(
    series: Sequence[Series], panels: Sequence[str], title: str, ax: OwnAxes = None
) -> Figure:
    """A panel for each name in `panels`, with each series' curve of that name, and its marks."""
    axes = axes_for(len(panels), title, ax)
    last_step = max([10, *(each.last_step for each in series)])
    for name, panel in zip(panels, axes, strict=True):
        style(panel, short_title_of(name), "steps")  # which offline are updates
        label_steps(panel)
        panel.set_xlim(0, 1.02 * last_step)

    keys: dict[Artist, str] = {}
    for each in series:
        for name, panel in zip(panels, axes, strict=True):
            line = draw_curve(panel, each.curve(name), each.colour, band_alpha=0.2, linewidth=1.4)
            line.set_linestyle(_PATTERNS[each.pattern % len(_PATTERNS)])
        if len(series) > 1 and each.name:
            keys[line] = in_legend(each.name)
    marks = _distinct_marks(series)
    for i, (mark, colour) in enumerate(marks.items()):
        _draw_mark(axes, mark, colour)
        _write_mark(axes[0], mark, colour, height=0.02 + _ROW * (i % _ROWS_OF_WORDS))

    figure = finish(axes)
    if marks:  # with more rows, the curves would be left too little room
        make_room(axes[0], below=_ROW * min(len(marks), _ROWS_OF_WORDS // 2))
    if keys and ax is None:
        legend_below(figure, keys)
    elif keys:
        legend_above(axes[0], keys)
    return figure


def _distinct_marks(series: Sequence[Series]) -> dict[Mark, str]:
    """Each mark once, in the colour of its series, or in grey if several series have it."""
    colours: dict[Mark, str] = {}
    for each in series:
        for mark in dict.fromkeys(each.marks):
            colours[mark] = "0.35" if mark in colours else each.colour
    return colours


def plot_history(
    history: History,
    panels: Sequence[str],
    title: str = "",
    ax: OwnAxes = None,
    maps: Mapping[str, Callable[[Axes], object]] | None = None,
    xlabel: str = "environment steps",
) -> Figure:
    """One run, with a panel for each name: "evaluation", or a column of the history's tables.

    A number of the episodes is drawn with its evaluations, and "evaluation/name" is those alone.
    `maps` has a function to draw each panel that is no curve.
    """
    axes = axes_for(len(panels), title, ax)
    curves = HistoryCurves(history, MOST_POINTS)
    marks = marks_by_step(history)[-_MOST_MARKS:]
    last_step = max([1, curves.last_step, *(mark.step for mark in marks)])

    for name, panel in zip(panels, axes, strict=True):
        if maps and name in maps:
            maps[name](panel)
            continue
        style(panel, title_of(name, per_episode=curves.is_of_episodes(name)), xlabel)
        if curves.is_of_episodes(name):
            _draw_episodes(panel, curves.single_episodes(name), curves.curve(name))
            if name != "length":
                _draw_evaluations(panel, curves.evaluated(name))
        elif curves.is_of_updates(name):
            _draw_updates(panel, curves.curve(name), name, curves.curve(HELD_OUT + name))
        elif curves.is_total_regret(name):
            draw_curve(panel, curves.curve(name), "C0")
        elif curves.is_of_health(name):
            _draw_health(panel, curves.curve(name), name)
        else:
            _draw_evaluations(panel, curves.evaluated(name))
        panel.set_xlim(0, 1.02 * last_step)
        label_steps(panel)
        for mark in marks:
            _draw_mark([panel], mark, "C3")
            if panel is axes[0]:
                _write_mark(panel, mark, "C3", height=0.03, upright=True)
        legend_above(panel)
    return finish(axes)


def _draw_episodes(ax: Axes, episodes: Curve, means: Curve) -> None:
    if len(means):
        draw_curve(ax, episodes, "C0", linestyle="None", marker=".", alpha=0.25, markersize=3)
        draw_curve(ax, means, "C0", label=f"mean of last {RECENT}")


def _draw_updates(ax: Axes, curve: Curve, name: str, held_out: Curve) -> None:
    draw_curve(ax, curve, "C0", linewidth=1.2, label="training" if len(held_out) else None)
    if len(held_out):
        draw_curve(ax, held_out, "C1", linewidth=1.2, label="held out")
    values = curve.values[~np.isnan(curve.values)]
    # A user's own figure may have this name and be no chance, so the values are checked too.
    if name == "epsilon" and np.all((values >= 0) & (values <= 1)):
        ax.set_ylim(-0.03, 1.03)
    else:
        log_scale_if_spiky(ax, values)


def _draw_health(ax: Axes, curve: Curve, name: str) -> None:
    draw_curve(ax, curve, "C0", linewidth=1.2, marker="o", markersize=3)
    if name in ("dead_units", "saturated_units"):
        ax.set_ylim(-0.03, 1.03)


def _draw_evaluations(ax: Axes, curve: Curve) -> None:
    if len(curve):
        label = "evaluation" if curve.band is None else "evaluation, ± 1 s.d."
        draw_curve(ax, curve, "C1", marker="o", markersize=3, label=label)


def _draw_mark(axes: Sequence[Axes], mark: Mark, colour: str) -> None:
    for ax in axes:
        ax.axvline(mark.step, color=colour, linestyle=":", linewidth=1)


def _write_mark(ax: Axes, mark: Mark, colour: str, height: float, upright: bool = False) -> None:
    """Write a mark's words beside its step, on the side with more room, and within the panel.

    They start at `height`, which is a share of the panel's. `upright` words run up the mark.
    """
    panel_width, panel_height = size_in_points(ax)
    place = mark.step / ax.get_xlim()[1]  # as a share of the panel's width
    beside = panel_width * max(place, 1 - place) - 2 * _GAP
    above = panel_height * (1 - height) - _GAP
    along, across = (above, beside) if upright else (beside, above)

    lines = mark.words.split("\n")
    most_lines = max(1, int(across / (1.3 * _MARK_SIZE)))
    if len(lines) > most_lines:
        lines = [*lines[: most_lines - 1], f"and {len(lines) - most_lines + 1} more"]
    on_the_left = place > 0.5
    ax.annotate(
        "\n".join(_shortened(line, along) for line in lines),
        (mark.step, height),
        xycoords=("data", "axes fraction"),
        xytext=(-_GAP if on_the_left else _GAP, 0),
        textcoords="offset points",
        ha="right" if on_the_left else "left",
        va="bottom",
        rotation=90 if upright else 0,
        fontsize=_MARK_SIZE,
        color=colour,
        parse_math=False,
        bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0},
    )


def _shortened(line: str, room: float) -> str:
    """As much of a mark's line as fits in so many points."""
    shown = line
    while shown != "…" and (width := _LEEWAY * text_width(shown, _MARK_SIZE)) > room:
        fitting = int(len(shown) * max(room, 0) / width)
        shown = f"{line[: max(fitting - 1, 0)]}…"
    return shown
