"""Pictures of groups of runs. Bands and bars are 95% intervals."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

from rlnb.records.runs import Objective
from rlnb.views.curve_data import Curve, short_title_of
from rlnb.views.curves import draw_curve, label_steps
from rlnb.views.figure import OwnAxes, Plot, axes_for, finish, in_legend, plain, style
from rlnb.views.playback import png

Bands = Mapping[str, Curve]  # by group: the mean of its runs, with the interval as its band
_MOST_IN_A_LEGEND = 16
_MOST_MARKERS = 20  # a curve with more points is only a line
_DASHES = "-", "--", "-.", ":"
_SCORE = "Interquartile mean"


def tick(value: object) -> str:
    """A setting's value as it is written on an axis or a slider."""
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def plot_curves(bands: Bands, name: str, title: str) -> Figure:
    """One panel with each group's curve of the number `name`."""
    figure = Plot((9, 3.4), dpi=90, layout="constrained")
    figure.suptitle(title, fontsize=11, parse_math=False)
    ax = figure.subplots()
    keys = _draw_bands(ax, name, bands, list(bands))
    if 0 < len(bands) <= _MOST_IN_A_LEGEND:
        figure.legend(keys.values(), keys, fontsize=8, loc="outside right center", frameon=False)
    return finish([ax])


def plot_groups(
    panels: Sequence[tuple[str, Bands | None]],
    scores: Mapping[str, np.ndarray],
    summary: pd.DataFrame,
    scored: str,
    title: str,
    ax: OwnAxes,
    scores_title: str = "",
) -> Figure:
    """Panels of groups' curves. One with no bands shows their scores in the number `scored`."""
    has_scores = any(bands is None for _, bands in panels)
    figure = None
    if ax is None:
        height = max(3.4, 1 + 0.22 * len(scores)) if has_scores else 3.4  # room for the labels
        figure = Plot((min(1 + 4.5 * len(panels), 13), height), dpi=90, layout="constrained")
        if title:
            figure.suptitle(title[:1].upper() + title[1:], fontsize=11, parse_math=False)
        widths = [2 if bands is None else 3 for _, bands in panels]
        ax = figure.subplots(1, len(panels), width_ratios=widths)
    axes = axes_for(len(panels), title, ax)
    keys: dict[str, Line2D] = {}
    for panel, (name, bands) in zip(axes, panels, strict=True):
        if bands is None:
            _draw_scores(panel, scores, summary, scored, scores_title)
        else:
            keys |= _draw_bands(panel, name, bands, list(scores))
    if keys and not (has_scores and figure and len(keys) > 6):  # or the scores' labels are the key
        if figure:  # below the panels, where it hides nothing
            columns = max(1, int(figure.get_figwidth() * 12 // (6 + max(map(len, keys)))))
            place: Any = {"loc": "outside lower center", "ncols": columns, "frameon": False}
            figure.legend(keys.values(), keys, fontsize=9, **place)
        else:
            first = next(x for x, (_, bands) in zip(axes, panels, strict=True) if bands)
            first.legend(keys.values(), keys, fontsize=8, framealpha=0.7)
    return finish(axes)


def _draw_scores(
    ax: Axes, scores: Mapping[str, np.ndarray], summary: pd.DataFrame, name: str, title: str
) -> None:
    style(ax, title or f"Each run, and the {_SCORE.lower()}", _words(name))
    for y, values in enumerate(scores.values()):
        colour = _colour(y)
        middle, low, high = summary[["iqm", "low", "high"]].to_numpy()[y]
        ax.plot([low, high], [y, y], color=colour, linewidth=6, alpha=0.35, solid_capstyle="butt")
        ax.plot(middle, y, "|", color=colour, markersize=14, markeredgewidth=2)
        ax.plot(values, y + np.linspace(-0.15, 0.15, len(values)), ".", color=colour, ms=4)
    ax.set_yticks(range(len(scores)), [plain(_short(label)) for label in scores])
    ax.set_ylim(len(scores) - 0.4, -0.6)


def plot_sensitivity(
    lines: Mapping[str, Mapping[Any, Sequence[float]]],
    values: list[Any],
    name: str,
    scored: str,
    title: str,
    ax: OwnAxes,
) -> Figure:
    """The score against one setting. Each of `lines` has a score and its interval by value."""
    (panel,) = axes_for(1, title, ax)
    style(panel, _SCORE, plain(name))
    panel.set_ylabel(_words(scored), fontsize=9, color="0.35")
    numeric = all(isinstance(x, Real) and not isinstance(x, bool) for x in values)
    places = dict(zip(values, values if numeric else range(len(values)), strict=True))
    if numeric and values[0] > 0 and values[-1] >= 10 * values[0]:
        panel.set_xscale("log")
        panel.minorticks_off()
    for i, (label, line) in enumerate(lines.items()):
        points = [(places[value], *line[value]) for value in values if value in line]
        curve = Curve.of(*np.transpose(points))
        draw_curve(panel, curve, _colour(i), marker="o", label=in_legend(label), markersize=4)
    if len(values) <= 10:
        panel.set_xticks(list(places.values()), [plain(tick(x)) for x in values])
    return finish([panel])


def plot_heatmap(
    cells: np.ndarray,
    values: Mapping[str, list[Any]],
    objective: Objective,
    title: str,
    ax: OwnAxes,
) -> Figure:
    """The score over two settings. `values` has those of x and then of y, and `cells` is [y, x]."""
    (panel,) = axes_for(1, title, ax)
    (x, xs), (y, ys) = values.items()
    style(panel, _SCORE, plain(x))
    colours = "viridis" if objective.sign > 0 else "viridis_r"  # the best is the brightest
    image = panel.imshow(cells, colours, origin="lower", aspect="auto")
    for (row, column), value in np.ndenumerate(cells):
        dark = objective.sign * (np.interp(value, image.get_clim(), (-0.5, 0.5))) < 0.1
        words = f"{value:.4g}" if np.isfinite(value) else "–"
        panel.text(column, row, words, color="white" if dark else "black", ha="center", va="center")
    panel.set_xticks(range(len(xs)), [plain(tick(value)) for value in xs])
    panel.set_yticks(range(len(ys)), [plain(tick(value)) for value in ys])
    panel.set_ylabel(plain(y), fontsize=9, color="0.35")
    panel.grid(False)
    if ax is None:
        panel.set_position((0.17, 0.16, 0.8, 0.66))  # room for long values
    return finish([panel])


def plot_trials(trials: pd.DataFrame, name: str, title: str, ax: OwnAxes) -> Figure:
    """The score of each trial of a tuning, which is its column `name`."""
    (panel,) = axes_for(1, title, ax)
    style(panel, f"Mean {name} on the seeds that each trial ran", "trial")
    for state, look in ("complete", "oC0"), ("pruned", "xC7"):
        scores = trials[name][trials["state"] == state]
        if len(scores):
            panel.plot(scores, look, label=state)
    return finish([panel])


class Spotlight:
    """One group's runs in front of all the groups' means. What is behind is drawn only once."""

    def __init__(self, bands: Bands, curves: Sequence[Curve], title: str, name: str) -> None:
        (ax,) = axes_for(1, title, None)
        _style_curves(ax, name)
        for mean in bands.values():
            draw_curve(ax, mean.without_band(), "0.8", linewidth=1)
        for curve in curves:
            ax.update_datalim(curve.rows().T)
        ax.autoscale_view()
        ax.set_autoscale_on(False)
        self._ax = ax
        self._bands = bands
        self._canvas = FigureCanvasAgg(finish([ax]))
        self._canvas.draw()
        self._behind = self._canvas.copy_from_bbox(self._canvas.figure.bbox)

    def png(self, label: str | None, curves: Sequence[Curve]) -> bytes:
        """The picture with these runs' `curves` in front, and the mean of the group `label`."""
        self._canvas.restore_region(self._behind)
        lines = [draw_curve(self._ax, curve, "C0", linewidth=0.7, alpha=0.6) for curve in curves]
        if label is not None and label in self._bands:
            mean = self._bands[label].without_band()
            lines.append(draw_curve(self._ax, mean, "C0", linewidth=2.2))
        for line in lines:
            self._ax.draw_artist(line)
            line.remove()
        return png(np.asarray(self._canvas.buffer_rgba()))


def _draw_bands(ax: Axes, name: str, bands: Bands, order: list[str]) -> dict[str, Line2D]:
    """Draw each group's curve, and return the lines by their labels for a legend.

    A group's place in `order` gives its colour, and its dashes, for print without colour.
    """
    _style_curves(ax, name)
    keys = {}
    for label, curve in bands.items():
        i = order.index(label)
        colour = _colour(i)
        look: dict[str, Any] = {"linestyle": _DASHES[i % len(_DASHES)], "linewidth": 1.4}
        if np.isnan(curve.steps[0]):  # a policy that does not learn
            _, mean, low, high = curve.rows()[:, 0]
            line = ax.axhline(mean, color=colour, **look)
            ax.axhspan(low, high, color=colour, alpha=0.15, linewidth=0)
        else:
            marker = "o" if len(curve) <= _MOST_MARKERS else ""
            line = draw_curve(ax, curve, colour, marker=marker, markersize=3, **look)
        key = in_legend(_short(label))
        keys[in_legend(label) if key in keys else key] = line
    return keys


def _style_curves(ax: Axes, name: str) -> None:
    style(ax, "")
    words = short_title_of(name).split(", the")[0]
    ax.set_ylabel(words, fontsize=9, parse_math=False)
    ax.set_xlabel("Steps", fontsize=9, color="black")  # which offline are updates
    label_steps(ax)


def _words(name: str) -> str:
    return plain(name.replace("_", " "))


def _colour(i: int) -> ColorType:
    """The colour of group i: ten strong ones, and then their ten pale companions."""
    return colormaps["tab20"](2 * i % 20 + i // 10 % 2)


def _short(label: str) -> str:
    return label if len(label) <= 48 else f"{label[:16]}…{label[-31:]}"
