"""Learning curves, drawn from the frames of a history."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rlnb.records.history import RECENT, History
from rlnb.views.figure import axes_for, finish, style

TITLES = {
    "reward": "Reward per training episode",
    "length": "Steps per training episode",
    "evaluation": "Reward per evaluation episode",
    "evaluation/length": "Steps per evaluation episode",
    "loss": "Loss",
    "mean_q": "Mean Q of the actions taken",
    "entropy": "Entropy: how random the policy is",
    "grad_norm": "Length of the gradient, before clipping",
    "mean_reward": "Mean reward per step",
    "approx_kl": "KL divergence from the old policy",
    "kl": "KL divergence from the reference",
    "learned_reward": "Learned reward per episode",
    "agreement": "Share of pairs that it ranks rightly",
    "bonus": "Exploration bonus of the actions taken",
    "td_loss": "Loss of the TD errors",
    "epsilon": "ε, the chance of a random action",
}
_MAX_POINTS = 1000  # keeps the time to draw the same however long the run


def plot_history(
    history: History,
    panels: Sequence[str],
    title: str = "",
    ax: Axes | Sequence[Axes] | None = None,
    maps: Mapping[str, Callable[[Axes], None]] | None = None,
    xlabel: str = "environment steps",
) -> Figure:
    """One panel for each name: "reward", "length", "evaluation", or a column of any table.

    A number of the episodes is drawn with its evaluations, and "evaluation/name" is those alone.
    `maps` draw the panels that are no curves.
    """
    axes = axes_for(len(panels), title, ax)
    episodes = history.outline("episodes", _MAX_POINTS, least=RECENT)
    updates = history.outline("updates", _MAX_POINTS)
    evaluations, changes = history.evaluations, history.changes
    last_step = max([1, *episodes["step"][-1:], *updates["step"][-1:]])

    for name, panel in zip(panels, axes, strict=True):
        if maps and name in maps:
            maps[name](panel)
            continue
        style(panel, title_of(name, per_episode=name in episodes), xlabel)
        if name in episodes:
            _draw_episodes(panel, history, episodes, name)
        elif name in updates:
            _draw_updates(panel, updates, name)
        column = "reward" if name == "evaluation" else name.removeprefix("evaluation/")
        if column in evaluations and name != "length" and (name in episodes or name not in updates):
            _draw_evaluations(panel, evaluations, column)
        _mark_changes(panel, changes, label=panel is axes[0])
        panel.set_xlim(0, last_step * 1.02)
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    return finish(axes)


def title_of(name: str, per_episode: bool = False) -> str:
    words = name.removeprefix("evaluation/").replace("_", " ")
    words += " per evaluation episode" * name.startswith("evaluation/")
    return TITLES.get(name, words[:1].upper() + words[1:] + " per training episode" * per_episode)


def thinned(x: pd.Series, y: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """At most `_MAX_POINTS` points, each the mean of its neighbours."""
    starts = np.arange(0, len(x), max(1, -(-len(x) // _MAX_POINTS)))
    counts = np.diff(starts, append=len(x))
    return np.add.reduceat(x.to_numpy(), starts) / counts, np.add.reduceat(
        y.to_numpy(), starts
    ) / counts


def _draw_updates(ax: Axes, updates: dict[str, np.ndarray], column: str) -> None:
    ax.plot(updates["step"], updates[column], color="C0", linewidth=1.2)
    values = pd.Series(updates[column])
    if column == "epsilon":
        ax.set_ylim(-0.03, 1.03)
    elif values.min() > 0 and values.max() > 100 * values.median():
        ax.set_yscale("log")  # or one spike would flatten all the rest


def _draw_episodes(ax: Axes, history: History, means: dict[str, np.ndarray], column: str) -> None:
    if len(means["step"]):
        some = history.outline("episodes", _MAX_POINTS, most=1)
        ax.plot(some["step"], some[column], ".", color="C0", alpha=0.25, markersize=3)
        ax.plot(means["step"], means[column], color="C0", label=f"mean of last {RECENT}")


def _draw_evaluations(ax: Axes, evaluations: pd.DataFrame, column: str) -> None:
    if len(evaluations) and column != "reward":
        look: Any = {"color": "C1", "markersize": 3, "label": "evaluation"}
        ax.plot(evaluations["step"], evaluations[column], "o-", **look)
    elif len(evaluations):
        steps, mean, std = evaluations["step"], evaluations["reward"], evaluations["std"]
        ax.plot(steps, mean, "o-", color="C1", markersize=3, label="evaluation, ± 1 s.d.")
        ax.fill_between(steps, mean - std, mean + std, color="C1", alpha=0.15, linewidth=0)


def _mark_changes(ax: Axes, changes: pd.DataFrame, label: bool) -> None:
    for step in changes["step"].unique()[-20:]:
        group = changes[changes["step"] == step]
        ax.axvline(step, color="C3", linestyle=":", linewidth=1)
        if label:
            ax.annotate(
                "\n".join(f"{row.setting}={row.new}" for row in group.itertuples()),
                (step, 0.03),
                xycoords=("data", "axes fraction"),
                ha="right",
                rotation=90,
                fontsize=7,
                color="C3",
                parse_math=False,
                clip_on=True,
                bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0},
            )
