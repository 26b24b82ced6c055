"""Curves that are cheap to draw again: the axes are kept, and only the lines are drawn anew."""

import io
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter
from PIL import Image

from rlnb.records.history import RECENT, History
from rlnb.views.curves import title_of
from rlnb.views.figure import plain, style

_POINTS, _LABELS = 400, 6


class Series(NamedTuple):
    name: str
    colour: str
    history: History
    steps: int


class LiveFigure:
    """A row of panels, with a line for each run and a mark for each change of a setting."""

    def __init__(self, panels: Sequence[str]) -> None:
        self._panels = panels
        self._canvas = FigureCanvasAgg(figure := Figure(figsize=(10, 2.7), dpi=96))
        margins = {"left": 0.05, "right": 0.99, "bottom": 0.17, "top": 0.89, "wspace": 0.22}
        widths = [1.7] + [1] * (len(panels) - 1)
        self._axes = list(
            figure.add_gridspec(1, len(panels), width_ratios=widths, **margins).subplots(
                squeeze=False
            )[0]
        )
        for name, ax in zip(panels, self._axes, strict=True):
            style(ax, title_of(name).split(":")[0])
            ax.xaxis.set_major_formatter(EngFormatter(sep=""))
            ax.yaxis.set_major_formatter("{x:.4g}")
        self._drawn: Any = None  # what the kept background shows
        self._limits: list[Any] = [None] * len(panels)

    def png(self, runs: Sequence[Series]) -> bytes:
        episodes = [run.history.outline("episodes", _POINTS, least=RECENT) for run in runs]
        updates = [run.history.outline("updates", _POINTS) for run in runs]
        evaluations = [run.history.outline("evaluations", _POINTS) for run in runs]
        curves = [
            [
                _curve(outlines, name)
                for outlines in zip(episodes, updates, evaluations, strict=True)
            ]
            for name in self._panels
        ]
        width = 1000 * 1.6 ** math.ceil(math.log(max(1, *(r.steps / 1000 for r in runs)), 1.6))
        self._limits = [_limits(*pair) for pair in zip(self._limits, curves, strict=True)]
        names = [(run.name, run.colour) for run in runs]
        if (wanted := (width, self._limits, names)) != self._drawn:
            self._draw_background(*wanted)
            self._drawn = wanted
        self._canvas.restore_region(self._background)
        for ax, lines in zip(self._axes, curves, strict=True):
            for run, (x, y) in reversed(list(zip(runs, lines, strict=True))):
                _stamp(ax, Line2D(x, y, color=run.colour, linewidth=1.4, transform=ax.transData))
        self._draw_changes(runs, width)
        buffer = io.BytesIO()
        image = Image.fromarray(np.asarray(self._canvas.buffer_rgba())).convert("RGB")
        image.save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()

    def _draw_background(self, width: float, limits: list[Any], names: list[Any]) -> None:
        for ax, limit in zip(self._axes, limits, strict=True):
            ax.set(xlim=(0, width), ylim=limit or (0, 1))
        keys = [Line2D([], [], color=colour, label=plain(name)) for name, colour in names]
        legend = self._axes[0].legend(handles=keys, fontsize=8, loc="upper left", frameon=False)
        legend.set_visible(len(names) > 1)
        self._canvas.draw()
        self._background = self._canvas.copy_from_bbox(self._canvas.figure.bbox)

    def _draw_changes(self, runs: Sequence[Series], width: float) -> None:
        """A slider that is dragged makes many changes: those close together share a mark."""
        marks: dict[tuple[int, str], tuple[str, int, Any]] = {}
        for run in runs:
            for change in run.history.change_rows[-200:]:
                key = int(change["step"] / width * 30), change["setting"]
                if (
                    key not in marks
                    or marks[key][1:] < (change["step"],)
                    or marks[key][0] == run.colour
                ):
                    marks[key] = run.colour, change["step"], change["new"]
        latest = sorted(marks.items(), key=lambda item: item[1][1])[-_LABELS:]
        for ax in self._axes:
            for colour in {mark[0] for mark in marks.values()}:
                steps = [mark[1] for mark in marks.values() if mark[0] == colour]
                x, y = np.repeat(steps, 3), np.tile([0, 1, np.nan], len(steps))
                line = Line2D(x, y, color=colour, linestyle=":", linewidth=1)
                line.set_transform(ax.get_xaxis_transform())
                _stamp(ax, line)
        ax = self._axes[0]
        for row, ((_, name), (colour, step, value)) in enumerate(latest):
            value = f"{value:.3g}" if isinstance(value, float) else str(value)[:30]
            label = ax.text(
                step,
                0.03 + 0.08 * row,
                f" {name}={value} ",
                transform=ax.get_xaxis_transform(),
                ha="right" if step > width / 2 else "left",
                color=colour,
                fontsize=8,
                parse_math=False,
                bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0},
            )
            ax.draw_artist(label)
            label.remove()


def _stamp(ax: Axes, line: Line2D) -> None:
    line.set_clip_box(ax.bbox)
    ax.draw_artist(line)


def _curve(outlines: Sequence[dict[str, np.ndarray]], name: str) -> tuple[np.ndarray, np.ndarray]:
    """From the first table that has this column."""
    for outline in (x for x in outlines if name in x):
        known = np.isfinite(outline[name])
        return outline["step"][known], outline[name][known]
    return np.empty(0), np.empty(0)


def _limits(old: Any, curves: list[tuple[np.ndarray, np.ndarray]]) -> Any:
    """Room for the curves and more, so that the axes seldom have to change."""
    if not len(values := np.concatenate([y for _, y in curves])):
        return None
    low, high = float(values.min()), float(values.max())
    span = high - low or abs(high) or 1
    if old and old[0] <= low and high <= old[1] and old[1] - old[0] < 3 * span:
        return old
    return max(low - 0.15 * span, 0 if low >= 0 else -math.inf), high + 0.3 * span
