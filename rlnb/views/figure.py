"""A Matplotlib figure that shows itself in a notebook, without pyplot."""

import io
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import ScalarFormatter
from PIL import Image

from rlnb.records.files import atomic_write

# The `ax` argument of a plot: the user's axes, one for each panel, or None for a new figure.
OwnAxes: TypeAlias = Axes | Sequence[Axes] | np.ndarray | None
Keys: TypeAlias = Mapping[Artist, str]  # the lines in a legend, with their labels

_POINTS_IN_AN_INCH = 72
_LEGEND_SIZE = 8
_LEGEND_KEY = 5 * _LEGEND_SIZE  # the width of the sample of a line, and of the gaps beside it


class Plot(Figure):
    """A figure that displays inline, and that `save(path)` writes.

    pyplot never holds it, so figures do not pile up.
    """

    def save(self, path: str | os.PathLike[str]) -> None:
        self.savefig(path)

    def savefig(self, fname: Any, **options: Any) -> None:
        """As Matplotlib's, but a write that fails leaves the earlier file whole."""
        if not isinstance(fname, str | os.PathLike):
            return super().savefig(fname, **options)
        kind = options.pop("format", None) or Path(fname).suffix[1:]
        if not kind:
            kind = self.canvas.get_default_filetype()
            fname = f"{os.fspath(fname).rstrip('.')}.{kind}"
        # Journals refuse the Type 3 fonts that Matplotlib embeds by default.
        with atomic_write(fname) as file, rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(file, format=kind, **options)

    def _repr_png_(self) -> bytes:
        return png_of(self)


def png_of(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def with_palette(png: bytes) -> bytes:
    """With a palette, a plot looks the same in a third of the bytes."""
    image = Image.open(io.BytesIO(png)).convert("RGB")
    file = io.BytesIO()
    image.quantize(128, Image.Quantize.FASTOCTREE).save(file, "PNG", optimize=True)
    return file.getvalue()


def _new_axes(count: int) -> tuple[Plot, list[Axes]]:
    """A figure with `count` panels, in rows of two (or one row of three)."""
    columns = count if count <= 3 else 2
    rows = math.ceil(count / columns)
    width, height = (6.0, 3.4) if count == 1 else (9.6, 2.6 * rows + 0.3)
    figure = Plot(figsize=(width, height), dpi=90)
    # Fixed margins: an automatic layout doubles the time to draw, and jumps as numbers grow.
    grid = figure.add_gridspec(
        rows,
        columns,
        left=0.7 / width,
        right=1 - 0.2 / width,
        bottom=0.55 / height,
        top=1 - 0.6 / height,
        wspace=0.22,
        hspace=0.5,
    )
    return figure, [figure.add_subplot(grid[i]) for i in range(count)]


def axes_for(count: int, title: str, ax: OwnAxes) -> list[Axes]:
    """The user's axes, or else those of a new figure with this title."""
    if ax is None:
        figure, axes = _new_axes(count)
        figure.suptitle(title, fontsize=11, y=1 - 0.08 / figure.get_figheight(), parse_math=False)
        return axes
    axes = list(np.ravel(ax))  # type: ignore[arg-type]
    if len(axes) != count:
        raise ValueError(
            f"This plot has {count} panels, so ax must hold {count} axes, not {len(axes)}."
        )
    return axes


def finish(axes: list[Axes]) -> Figure:
    """Add the legends, say which panels are empty, and return the figure."""
    for ax in axes:
        if not np.isfinite(ax.dataLim.intervaly).all():  # an empty line or a mark is no data
            ax.text(0.5, 0.5, "nothing yet", ha="center", color="0.5", transform=ax.transAxes)
        low, high = ax.get_ylim()
        if abs(high - low) < 1e-5 * abs(high):  # a constant: do not magnify its rounding errors
            ax.set_ylim(low - 0.1 * abs(low), high + 0.1 * abs(high))
        if ax.get_legend_handles_labels()[0] and not ax.get_legend():
            ax.legend(fontsize=8, loc="best", framealpha=0.7)
    return axes[0].get_figure(root=True)  # type: ignore[return-value]


def legend_above(ax: Axes, keys: Keys | None = None) -> None:
    """Put any legend at the top of a finished panel, and raise the axis until the data is below it.

    Without `keys`, the legend has the panel's labelled lines.
    """
    keys = keys or dict(zip(*ax.get_legend_handles_labels(), strict=True))
    if not keys:
        return
    width, height = size_in_points(ax)
    columns, legend_height = _legend_shape(keys, width)
    look: dict[str, Any] = {"loc": "upper left", "ncols": columns, "borderpad": 0}
    ax.legend(keys, keys.values(), fontsize=_LEGEND_SIZE, frameon=False, **look)
    make_room(ax, above=min(legend_height / height, 0.7))


def make_room(ax: Axes, above: float = 0.0, below: float = 0.0) -> None:
    """Stretch the axis of values, so that these shares of the panel's height hold no data."""
    scale = ax.yaxis.get_transform()  # which may be logarithmic
    low, high = scale.transform(ax.get_ylim())
    whole = (high - low) / (1 - above - below)
    ax.set_ylim(*scale.inverted().transform([low - below * whole, high + above * whole]))


def legend_below(figure: Figure, keys: Keys) -> None:
    """Make a figure from `axes_for` taller, and put a legend under its panels."""
    width, height = figure.get_size_inches()
    columns, legend_height = _legend_shape(keys, width * _POINTS_IN_AN_INCH)
    taller = height + legend_height / _POINTS_IN_AN_INCH
    figure.set_size_inches(width, taller)
    for ax in figure.axes:  # each keeps its size, and its distance from the top
        box = ax.get_position()
        bottom = 1 - (1 - box.y0) * height / taller
        ax.set_position((box.x0, bottom, box.width, box.height * height / taller))
    look: dict[str, Any] = {"loc": "lower center", "ncols": columns, "borderpad": 0}
    figure.legend(keys, keys.values(), fontsize=_LEGEND_SIZE, frameon=False, **look)


def _legend_shape(keys: Keys, width: float) -> tuple[int, float]:
    """How many columns of a legend fit in a width, and its height then. Both are in points."""
    widest = max(text_width(label, _LEGEND_SIZE) for label in keys.values()) + _LEGEND_KEY
    columns = max(1, int(width // widest))
    rows = math.ceil(len(keys) / columns)
    return columns, (1.6 * rows + 0.4) * _LEGEND_SIZE


def size_in_points(ax: Axes) -> tuple[float, float]:
    scale = _POINTS_IN_AN_INCH / ax.figure.dpi
    return ax.bbox.width * scale, ax.bbox.height * scale


def text_width(words: str, size: float) -> float:
    """How wide some text is at a font size, in points."""
    font = FontProperties(size=size)
    lines = words.split("\n")
    return max(text_to_path.get_text_width_height_descent(x, font, False)[0] for x in lines)


def style(ax: Axes, title: str, xlabel: str = "environment steps") -> None:
    """Give a panel its title, and the look that all of rlnb's plots share."""
    ax.set_title(title, loc="left", y=1, fontsize=10, parse_math=False)  # finding a y takes time
    ax.set_xlabel(xlabel, fontsize=9, color="0.35")
    ax.tick_params(labelsize=8)
    ax.locator_params(nbins=5)
    if isinstance(numbers := ax.yaxis.get_major_formatter(), ScalarFormatter):
        numbers.set_useOffset(False)  # or a nearly flat curve is labelled with its last digits
    ax.yaxis.set_offset_position("right")  # a factor such as 1e-6 would cover the title
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)


def plain(label: str) -> str:
    """A user's text for a legend or a tick, where Matplotlib would read $…$ as maths."""
    return label.replace("$", r"\$")


def in_legend(label: str) -> str:
    """A user's text for a legend, from which Matplotlib drops what starts with an underscore."""
    if label.startswith("_"):
        label = " " + label
    return plain(label)
