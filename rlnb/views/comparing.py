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
from matplotlib.ticker import EngFormatter

from rlnb.records.runs import Curve, Objective
from rlnb.views.curves import title_of
from rlnb.views.figure import Plot, axes_for, finish, in_legend, plain, style
from rlnb.views.playback import png

Bands = Mapping[str, np.ndarray]  # by group: rows of steps, mean, low and high
_DASHES = "-", "--", "-.", ":"
_SCORE = "Interquartile mean"


def tick(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def plot_curves(bands: Bands, name: str, title: str) -> Figure:
    figure = Plot((9, 3.4), dpi=90, layout="constrained")
    figure.suptitle(title, fontsize=11, parse_math=False)
    keys = _draw_bands(ax := figure.subplots(), name, bands, list(bands))
    if 0 < len(bands) <= 16:
        figure.legend(keys.values(), keys, fontsize=8, loc="outside right center", frameon=False)
    return finish([ax])


def plot_groups(
    panels: Sequence[tuple[str, Bands | None]],
    scores: Mapping[str, np.ndarray],
    summary: pd.DataFrame,
    scored: str,
    title: str,
    ax: Any,
) -> Figure:
    """A panel with no bands shows the scores, which are of the number `scored`."""
    has_scores, figure = any(bands is None for _, bands in panels), None
    if ax is None:  # as tall as the labels need
        height = max(3.4, 1 + 0.22 * len(scores) * has_scores)
        figure = Plot((min(1 + 4.5 * len(panels), 13), height), dpi=90, layout="constrained")
        if title:
            figure.suptitle(title[:1].upper() + title[1:], fontsize=11, parse_math=False)
        widths = [2 if bands is None else 3 for _, bands in panels]
        ax = figure.subplots(1, len(panels), width_ratios=widths)
    axes, keys = axes_for(len(panels), title, ax), dict[str, Any]()
    for panel, (name, bands) in zip(axes, panels, strict=True):
        if bands is None:
            _draw_scores(panel, scores, summary, scored)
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
    ax: Axes, scores: Mapping[str, np.ndarray], summary: pd.DataFrame, name: str
) -> None:
    style(ax, f"Each run, and the {_SCORE.lower()}", _words(name))
    for y, values in enumerate(scores.values()):
        colour, (middle, low, high) = _colour(y), summary[["iqm", "low", "high"]].to_numpy()[y]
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
    ax: Any,
) -> Figure:
    (panel,) = axes = axes_for(1, title, ax)
    style(panel, _SCORE, plain(name))
    panel.set_ylabel(_words(scored), fontsize=9, color="0.35")
    numeric = all(isinstance(x, Real) and not isinstance(x, bool) for x in values)
    places = dict(zip(values, values if numeric else range(len(values)), strict=True))
    if numeric and values[0] > 0 and values[-1] >= 10 * values[0]:
        panel.set_xscale("log")
        panel.minorticks_off()
    for i, (label, line) in enumerate(lines.items()):
        x, middle, low, high = np.array([(places[v], *line[v]) for v in values if v in line]).T
        panel.plot(x, middle, "o-", color=_colour(i), label=in_legend(label), markersize=4)
        panel.fill_between(x, low, high, color=_colour(i), alpha=0.15, linewidth=0)
    if len(values) <= 10:
        panel.set_xticks(list(places.values()), [plain(tick(x)) for x in values])
    return finish(axes)


def plot_heatmap(
    cells: np.ndarray, values: Mapping[str, list[Any]], objective: Objective, title: str, ax: Any
) -> Figure:
    (panel,) = axes = axes_for(1, title, ax)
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
    return finish(axes)


def plot_trials(trials: pd.DataFrame, name: str, title: str, ax: Any) -> Figure:
    (panel,) = axes = axes_for(1, title, ax)
    style(panel, f"Mean {name} on the seeds that each trial ran", "trial")
    for state, look in ("complete", "oC0"), ("pruned", "xC7"):
        if len(scores := trials[name][trials["state"] == state]):
            panel.plot(scores, look, label=state)
    return finish(axes)


class Spotlight:
    """One group's runs in front of all the groups' means. What is behind is drawn only once."""

    def __init__(self, bands: Bands, curves: Sequence[Curve], title: str, name: str) -> None:
        (ax,) = axes_for(1, title, None)
        _style_curves(ax, name)
        for steps, mean, *_ in bands.values():
            ax.plot(steps, mean, color="0.8", linewidth=1)
        for curve in curves:
            ax.update_datalim(np.transpose(curve))
        ax.autoscale_view()
        ax.set_autoscale_on(False)
        self._ax, self._bands, self._canvas = ax, bands, FigureCanvasAgg(finish([ax]))
        self._canvas.draw()
        self._behind = self._canvas.copy_from_bbox(self._canvas.figure.bbox)

    def png(self, label: str | None, curves: Sequence[Curve]) -> bytes:
        self._canvas.restore_region(self._behind)
        lines = [self._ax.plot(*curve, color="C0", linewidth=0.7, alpha=0.6)[0] for curve in curves]
        if label is not None and label in self._bands:
            lines += self._ax.plot(*self._bands[label][:2], color="C0", linewidth=2.2)
        for line in lines:
            self._ax.draw_artist(line)
            line.remove()
        return png(np.asarray(self._canvas.buffer_rgba()))


def _draw_bands(ax: Axes, name: str, bands: Bands, order: list[str]) -> dict[str, Any]:
    """Returns the lines, by their labels for a legend. They differ in print without colour too."""
    _style_curves(ax, name)
    keys = {}
    for label, (steps, mean, low, high) in bands.items():
        i = order.index(label)
        look: Any = {"color": _colour(i), "linestyle": _DASHES[i % 4], "linewidth": 1.4}
        shade: Any = {"color": _colour(i), "alpha": 0.15, "linewidth": 0}
        if np.isnan(steps[0]):  # a policy that does not learn
            line = ax.axhline(mean[0], **look)
            ax.axhspan(low[0], high[0], **shade)
        else:
            (line,) = ax.plot(steps, mean, marker="o" * (len(steps) <= 20), markersize=3, **look)
            ax.fill_between(steps, low, high, **shade)
        key = in_legend(_short(label))
        keys[in_legend(label) if key in keys else key] = line
    return keys


def _style_curves(ax: Axes, name: str) -> None:
    style(ax, "")
    words = title_of(name).split(":")[0].split(", the")[0]
    ax.set_ylabel(words, fontsize=9, parse_math=False)
    ax.set_xlabel("Steps", fontsize=9, color="black")  # which offline are updates
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def _words(name: str) -> str:
    return plain(name.replace("_", " "))


def _colour(i: int) -> Any:
    return colormaps["tab20"](2 * i % 20 + i // 10 % 2)


def _short(label: str) -> str:
    return label if len(label) <= 48 else f"{label[:16]}…{label[-31:]}"
