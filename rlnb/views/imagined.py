"""Real trajectories, beside those that an ensemble of models imagines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rlnb.views.figure import OwnAxes, axes_for, finish, style

_MOST_NAMED = 6  # models in the legend
_MARKED = 10  # a trajectory of up to so many steps has a dot at each


class Trajectories(NamedTuple):
    """One number along time."""

    name: str
    steps: np.ndarray
    real: np.ndarray
    imagined: np.ndarray  # [step, future]. The futures of each model lie together.


def plot_trajectories(
    curves: Sequence[Trajectories], n_models: int, horizon: int, title: str, ax: OwnAxes
) -> Figure:
    """A panel for each number, with a colour for each model, and a line at the step `horizon`."""
    axes = axes_for(len(curves), title, ax)
    for curve, axis in zip(curves, axes, strict=True):
        style(axis, curve.name, "step of the episode")
        axis.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axis.ticklabel_format(axis="y", useOffset=False)
        marker = "." if len(curve.steps) <= _MARKED else ""
        has_legend = axis is axes[0]
        label = "real" if has_legend else None
        axis.plot(curve.steps, curve.real, "k", marker=marker, linewidth=2.5, label=label)
        for model, futures in enumerate(np.split(curve.imagined, n_models, axis=1)):
            first, *_ = axis.plot(curve.steps, futures, f"C{model % 10}-{marker}", linewidth=1)
            if has_legend and model < _MOST_NAMED:
                first.set_label(f"model {model + 1}")
        if horizon < curve.steps[-1]:
            label = "a plan's horizon" if has_legend else None
            axis.axvline(horizon, color="0.5", linestyle=":", label=label)
    return finish(axes)
