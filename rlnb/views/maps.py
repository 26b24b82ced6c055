"""Values and policies as pictures: over a gridworld, or over two dimensions of an observation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rlnb.envs.gridworld import MOVES, Gridworld
from rlnb.views.figure import OwnAxes, axes_for, in_legend, plain, style

_MOST_NUMBERS = 64  # a larger grid shows its values by colour alone
MOST_DETAILED_CELLS = 2500  # a larger grid has no room for a mark in each cell
_ARROWS_ALONG_A_SIDE = 20  # of such a grid
_MOST_LETTERS = 20  # on such a grid


def plot_grid(
    world: Gridworld,
    values: Any = None,
    policy: Any = None,
    *,
    title: str = "",
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """A gridworld's map, with a value and an action for each cell if they are given."""
    (ax,) = axes_for(1, "", ax)
    cells = world.cells
    live = world.find(".S")
    for name, given in ("values", values), ("policy", policy):
        if given is not None and np.size(given) != cells.size:
            raise ValueError(f"{name} must have {cells.size} entries, one for each cell.")
    rows, columns = np.unravel_index(live, cells.shape)
    is_large = cells.size > MOST_DETAILED_CELLS
    numbered = values is not None and cells.size <= _MOST_NUMBERS
    side = min(ax.bbox.height / cells.shape[0], ax.bbox.width / cells.shape[1])  # in pixels
    size = 7 if is_large else min(10, 0.33 * side * 72 / ax.figure.dpi)
    centred: Any = {"ha": "center", "va": "center", "fontsize": size}
    if numbered:
        below_arrow = 0 if policy is None else 0.24
        for row, column, label in zip(rows, columns, cell_labels(world, values)[live], strict=True):
            ax.text(column, row + below_arrow, label, **centred)
    ax.imshow(cell_colours(world, values, limits).reshape(*cells.shape, 3))
    if policy is not None:
        gap = math.ceil(max(cells.shape) / _ARROWS_ALONG_A_SIDE) if is_large else 1  # in cells
        drawn = (rows % gap == 0) & (columns % gap == 0)
        length = gap * (0.36 if numbered else 0.6)
        down, right = length * MOVES[np.ravel(policy)[live[drawn]].astype(int)].T
        x = columns[drawn]
        y = rows[drawn] - (0.14 if numbered else 0)
        arrows: Any = {"angles": "xy", "scale_units": "xy", "units": "xy", "pivot": "middle"}
        # An arrow at the edge of a large map may stick out, but must not shrink the map.
        arrows |= {"clip_on": False, "in_layout": False}
        ax.quiver(x, y, right, down, scale=1, width=0.05 * gap, **arrows)
    lettered = world.find("GXCS" if values is None and policy is None else "GXC")
    if not is_large or len(lettered) <= _MOST_LETTERS:
        for row, column in zip(*np.unravel_index(lettered, cells.shape), strict=True):
            ax.text(column, row, cells[row, column], weight="bold", **centred)
    ax.set_title(title, loc="left", fontsize=10, parse_math=False)
    ax.set_axis_off()
    return ax.get_figure(root=True)  # type: ignore[return-value]


def cell_colours(world: Gridworld, values: Any, limits: tuple[float, float] | None) -> np.ndarray:
    """Red, green and blue for each cell. Where an agent can stand, it shows the value."""
    colours = world.colours() / 255
    if values is not None:
        live = world.find(".S")
        values = np.ravel(values)[live]
        low, high = limits or (values.min(), values.max())
        high = max(high, low + 1e-3 * abs(low))  # or rounding errors would get the whole range
        shade = Normalize(low, high, clip=True)(values)
        colours[live] = colormaps["Blues"](0.03 + 0.6 * shade)[:, :3]
    return colours


def cell_labels(world: Gridworld, values: Any) -> np.ndarray:
    """Each cell's value as text, with as many decimals as fit, or "" where no agent can stand."""
    live = world.find(".S")
    values = np.ravel(values)[live]
    largest = np.abs(values[np.isfinite(values)]).max(initial=1)
    most_decimals = 1 if world.cells.shape[1] > 8 else 2
    decimals = max(0, most_decimals - int(np.log10(largest)))
    labels = np.full(world.cells.size, "", object)
    labels[live] = [f"{value:.{decimals}f}".replace("-", "−") for value in values]
    return labels


def plot_plane(
    xs: np.ndarray,
    ys: np.ndarray,
    values: np.ndarray,
    actions: np.ndarray,
    action_names: Sequence[str] | None,
    labels: Sequence[str],
    title: str,
    ax: OwnAxes,
) -> Figure:
    """The value and the greedy action over two dimensions of an observation.

    `values` and `actions` are [y, x]. Actions are Discrete if they have names.
    """
    left, right = axes_for(2, title, ax)
    figure: Any = left.get_figure(root=True)
    figure.colorbar(left.pcolormesh(xs, ys, values), ax=left).ax.tick_params(labelsize=8)
    if action_names is None:
        mesh = right.pcolormesh(xs, ys, actions, cmap="RdBu_r")
        figure.colorbar(mesh, ax=right).ax.tick_params(labelsize=8)
    else:
        palette = colormaps["tab10" if len(action_names) <= 10 else "tab20"]
        right.pcolormesh(xs, ys, palette(actions % palette.N))
        keys = [
            Patch(color=palette(a % palette.N), label=in_legend(action_names[a]))
            for a in np.unique(actions)
        ]
        right.legend(handles=keys, fontsize=8, loc="upper right")
    for panel, name in (left, "Value"), (right, "Greedy action"):
        style(panel, name, plain(labels[0]))
        panel.set_ylabel(plain(labels[1]), fontsize=9, color="0.35")
        panel.grid(False)
    return figure
