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

from rlnb.views.figure import Plot, axes_for, finish, in_legend, plain, style
from rlnb.views.playback import png

Bands = Mapping[str, np.ndarray]  # by group: rows of steps, mean, low and high
Curve = tuple[list[float], list[float]]
_SCORE = "Interquartile mean"


def tick(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def plot_curves(bands: Bands, title: str) -> Figure:
    figure = Plot((9, 3.4), dpi=90, layout="constrained")
    figure.suptitle(title, fontsize=11, parse_math=False)
    _draw_bands(ax := figure.subplots(), bands, list(bands))
    if 0 < len(bands) <= 16:
        labels = [in_legend(_short(label)) for label in bands]
        figure.legend(ax.lines, labels, fontsize=8, loc="outside right center", frameon=False)
    return finish([ax])


def plot_groups(
    bands: Bands, scores: Mapping[str, np.ndarray], summary: pd.DataFrame, title: str, ax: Any
) -> Figure:
    if ax is None:  # as tall as the labels need
        figure = Plot((10, max(3.4, 1 + 0.22 * len(scores))), dpi=90, layout="constrained")
        figure.suptitle(title[:1].upper() + title[1:], fontsize=11, parse_math=False)
        ax = figure.subplots(1, 2, width_ratios=(3, 2))
    left, right = axes = axes_for(2, title, ax)
    _draw_bands(left, bands, list(scores))
    style(right, f"Each run, and the {_SCORE.lower()}", "reward")
    for y, values in enumerate(scores.values()):
        colour, (middle, low, high) = _colour(y), summary[["iqm", "low", "high"]].to_numpy()[y]
        right.plot(
            [low, high], [y, y], color=colour, linewidth=6, alpha=0.35, solid_capstyle="butt"
        )
        right.plot(middle, y, "|", color=colour, markersize=14, markeredgewidth=2)
        right.plot(values, y + np.linspace(-0.15, 0.15, len(values)), ".", color=colour, ms=4)
    right.set_yticks(range(len(scores)), [plain(_short(label)) for label in scores])
    right.set_ylim(len(scores) - 0.4, -0.6)
    return finish(axes)


def plot_sensitivity(
    lines: Mapping[str, Mapping[Any, Sequence[float]]],
    values: list[Any],
    name: str,
    title: str,
    ax: Any,
) -> Figure:
    (panel,) = axes = axes_for(1, title, ax)
    style(panel, _SCORE, plain(name))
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


def plot_heatmap(cells: np.ndarray, values: Mapping[str, list[Any]], title: str, ax: Any) -> Figure:
    (panel,) = axes = axes_for(1, title, ax)
    (x, xs), (y, ys) = values.items()
    style(panel, _SCORE, plain(x))
    image = panel.imshow(cells, "viridis", origin="lower", aspect="auto")
    for (row, column), value in np.ndenumerate(cells):
        dark = value < 0.4 * image.get_clim()[0] + 0.6 * image.get_clim()[1]
        words = f"{value:.4g}" if np.isfinite(value) else "–"
        panel.text(column, row, words, color="white" if dark else "black", ha="center", va="center")
    panel.set_xticks(range(len(xs)), [plain(tick(value)) for value in xs])
    panel.set_yticks(range(len(ys)), [plain(tick(value)) for value in ys])
    panel.set_ylabel(plain(y), fontsize=9, color="0.35")
    panel.grid(False)
    if ax is None:
        panel.set_position((0.17, 0.16, 0.8, 0.66))  # room for long values
    return finish(axes)


def plot_trials(trials: pd.DataFrame, title: str, ax: Any) -> Figure:
    (panel,) = axes = axes_for(1, title, ax)
    style(panel, "Mean reward on the seeds that each trial ran", "trial")
    for state, look in ("complete", "oC0"), ("pruned", "xC7"):
        if len(rewards := trials["reward"][trials["state"] == state]):
            panel.plot(rewards, look, label=state)
    return finish(axes)


class Spotlight:
    """One group's runs in front of all the groups' means. What is behind is drawn only once."""

    def __init__(self, bands: Bands, curves: Sequence[Curve], title: str) -> None:
        (ax,) = axes_for(1, title, None)
        _style_curves(ax)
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


def _draw_bands(ax: Axes, bands: Bands, order: list[str]) -> None:
    _style_curves(ax)
    for label, (steps, mean, low, high) in bands.items():
        ax.plot(steps, mean, color=(colour := _colour(order.index(label))), linewidth=1.4)
        ax.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)


def _style_curves(ax: Axes) -> None:
    style(ax, "Reward per training episode")
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def _colour(i: int) -> Any:
    return colormaps["tab20"](2 * i % 20 + i // 10 % 2)


def _short(label: str) -> str:
    return label if len(label) <= 48 else f"{label[:16]}…{label[-31:]}"
