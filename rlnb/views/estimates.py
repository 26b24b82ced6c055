"""A plot of several estimates of one policy's return, and of the weights behind them."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlnb.maths.intervals import Estimate
from rlnb.views.figure import OwnAxes, axes_for, finish, style
from rlnb.views.markup import GOOD

_COLOUR = "#1f77b4"


def plot_estimates(
    title: str,
    estimates: Mapping[str, Estimate],
    chosen: str | None,
    logging: Estimate,
    weights: np.ndarray,
    ax: OwnAxes = None,
) -> Figure:
    """`chosen` names the estimate to believe, if there is one. `weights` has one for each step."""
    left, right = axes = axes_for(2, title, ax)
    _draw_intervals(left, estimates, chosen, logging)
    _draw_weights(right, weights)
    return finish(axes)


def _draw_intervals(
    ax: Axes, estimates: Mapping[str, Estimate], chosen: str | None, logging: Estimate
) -> None:
    rows = {name: x for name, x in estimates.items() if not np.isnan(x.value)}
    rows["the logging policy"] = logging
    for place, (name, (value, low, high)) in enumerate(rows.items()):
        colour = "0.3" if place == len(rows) - 1 else GOOD if name == chosen else _COLOUR
        if np.isfinite(low):
            ax.plot([low, high], [place, place], color=colour, linewidth=2)
            ax.plot(value, place, "o", color=colour)
        else:
            ax.plot(value, place, "x", color="0.5")
        remark = ": the answer" if name == chosen else ": cannot tell" if np.isinf(low) else ""
        across = ax.get_yaxis_transform()  # x is then a share of the panel's width
        label = ax.text(0.01, place - 0.25, name + remark, fontsize=8, transform=across)
        label.set_bbox({"color": "white", "pad": 0})  # so that no line runs through it
        ax.axhline(place, color="0.9", linewidth=0.8, zorder=0)
    ax.axvline(logging.value, color="0.3", linewidth=0.8, linestyle=":", zorder=1)
    heading = "Expected return, with 95% intervals" if chosen else "The logs cannot answer"
    style(ax, heading, "return")
    ax.set(ylim=(len(rows) - 0.6, -0.8), yticks=[])


def _draw_weights(ax: Axes, weights: np.ndarray) -> None:
    """The share of all the weight that the heaviest steps hold."""
    style(ax, "Share of the weight, %", "the heaviest steps, % of all")
    if not weights.any():
        return
    held = np.append(0, np.cumsum(np.sort(weights)[::-1])) / weights.sum()
    shares = np.linspace(0, 1, 501)
    curve = np.interp(shares, np.linspace(0, 1, len(held)), held)
    ax.plot(100 * shares, 100 * curve, color=_COLOUR, label="for this policy")
    ax.plot(
        [0, 100], [0, 100], color="0.3", linewidth=0.8, linestyle=":", label="if all were equal"
    )
