"""Pictures of switching between the Pro and Anti rules. Bars and bands are 95% intervals."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlnb.views.curve_data import Curve
from rlnb.views.curves import draw_curve
from rlnb.views.figure import OwnAxes, axes_for, finish, plain, style

COLOURS = {"pro": "#1b9e77", "anti": "#d95f02"}
_COST = "Switch cost, percentage points"


def plot_switches(
    around: pd.DataFrame, subjects: pd.DataFrame, summary: pd.DataFrame, title: str, ax: OwnAxes
) -> Figure:
    """The accuracy on the trials `around` a switch, beside each subject's cost and their mean."""
    axes = axes_for(2, title, ax)
    left, right = axes
    style(left, "Accuracy around a switch, %", "trials since the switch")
    left.axvline(-0.5, color="0.5", linewidth=0.8)
    style(right, _COST, "")
    right.axhline(0, color="black", linewidth=0.6)
    for x, (rule, colour) in enumerate(COLOURS.items()):
        rows = around.xs(rule)
        _points(left, rows.index, rows, "o-", colour, f"to {rule.title()}")
        costs = subjects[f"{rule}_cost"]
        right.plot(x + np.linspace(-0.3, -0.1, len(costs)), costs, ".", color=colour, alpha=0.4)
        _points(right, [x], summary.loc[[f"{rule}_cost"]], "o", colour)
    right.set_xticks([0, 1], ["to Pro", "to Anti"])
    right.set_xlim(-0.7, 1.5)
    return finish(axes)


def plot_costs(summaries: Mapping[Any, pd.DataFrame], xlabel: str, ax: OwnAxes) -> Figure:
    """The cost of a switch to each rule, against the keys of `summaries`."""
    axes = axes_for(1, "", ax)
    (panel,) = axes
    style(panel, _COST, plain(xlabel))
    panel.axhline(0, color="black", linewidth=0.6)
    numeric = all(isinstance(key, Real) for key in summaries)
    keys = sorted(summaries) if numeric else list(summaries)
    x = np.array(keys, float) if numeric else np.arange(len(keys))
    for shift, (rule, colour) in zip((-0.01, 0.01), COLOURS.items(), strict=True):
        rows = pd.DataFrame([summaries[key].loc[f"{rule}_cost"] for key in keys])
        beside = x + shift * (np.ptp(x) if numeric else 5)
        _points(panel, beside, rows, "o-" if numeric else "o", colour, f"to {rule.title()}")
    panel.set_xticks(x, [plain(str(key)) for key in keys])
    panel.margins(x=0.05 if numeric else 0.3)
    return finish(axes)


def plot_training(summaries: Mapping[Any, pd.DataFrame], title: str, ax: OwnAxes) -> Figure:
    """Accuracy and switch cost through training. The keys of `summaries` count episodes."""
    axes = axes_for(2, title, ax)
    table = pd.concat(summaries)
    titles = {"block": "Accuracy within blocks, %", "cost": _COST}
    for panel, (kind, name) in zip(axes, titles.items(), strict=True):
        style(panel, name, "training episodes")
        for rule, colour in COLOURS.items():
            rows = table.xs(f"{rule}_{kind}", level=1)
            curve = Curve.of(rows.index, rows["mean"], rows["low"], rows["high"])
            draw_curve(panel, curve, colour, band_alpha=0.2, label=rule.title())
    return finish(axes)


def plot_activity(
    units: Mapping[str, np.ndarray],
    paths: Mapping[tuple[str, str, bool], np.ndarray],
    variance: np.ndarray,
    phases: Sequence[str],
    ax: OwnAxes,
) -> Figure:
    """The hidden units through a trial, and their first principal components.

    `units` are [step, unit] by rule, and `paths` [step, component] by rule, side and switch.
    """
    axes = axes_for(4, "Mean hidden activity through a trial", ax)
    for panel, (rule, means) in zip(axes, units.items(), strict=False):
        style(panel, f"{rule.title()} trials: a row for each unit, blue −1 to red +1", "")
        panel.imshow(means.T, "RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
        panel.grid(False)
    for k, panel in enumerate(axes[2 : 2 + len(variance)]):
        style(panel, f"Component {k + 1}, with {variance[k]:.0%} of the variance", "")
        for (rule, side, switch), path in paths.items():
            look = {"left": "<", "right": ">"}[side] + ("--" if switch else "-")
            label = f"{rule.title()}, after a switch" if switch else rule.title()
            label = label if (k, side) == (0, "left") else ""
            panel.plot(path[:, k], look, color=COLOURS[rule], lw=1, ms=4, label=label)
    axes[3].set_xlabel("◀ and ▶ point to the target's side")
    for panel in axes:
        panel.set_xticks(range(len(phases)), phases)
    return finish(axes)


def _points(ax: Axes, x: Any, rows: Any, look: str, colour: str, label: str = "") -> None:
    margin = (rows["high"] - rows["mean"]).fillna(0)  # one subject has no interval
    ax.errorbar(x, rows["mean"], margin, fmt=look, color=colour, ms=4, capsize=2, label=label)
