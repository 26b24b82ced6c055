"""A Matplotlib figure that shows itself in a notebook, without pyplot."""

import io
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlnb.records.files import atomic_write

# The `ax` argument of a plot: the user's axes, one for each panel, or None for a new figure.
OwnAxes: TypeAlias = Axes | Sequence[Axes] | np.ndarray | None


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
        if not ax.has_data():
            ax.text(0.5, 0.5, "nothing yet", ha="center", color="0.5", transform=ax.transAxes)
        low, high = ax.get_ylim()
        if abs(high - low) < 1e-5 * abs(high):  # a constant: do not magnify its rounding errors
            ax.set_ylim(low - 0.1 * abs(low), high + 0.1 * abs(high))
        if ax.get_legend_handles_labels()[0]:
            ax.legend(fontsize=8, loc="best", framealpha=0.7)
    return axes[0].get_figure(root=True)  # type: ignore[return-value]


def style(ax: Axes, title: str, xlabel: str = "environment steps") -> None:
    """Give a panel its title, and the look that all of rlnb's plots share."""
    ax.set_title(title, loc="left", y=1, fontsize=10, parse_math=False)  # finding a y takes time
    ax.set_xlabel(xlabel, fontsize=9, color="0.35")
    ax.tick_params(labelsize=8)
    ax.locator_params(nbins=5)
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
