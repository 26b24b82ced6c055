"""What `agent.explain` returns: how much each input moved a decision, as numbers and as a plot."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlnb.backend.read_only import read_only
from rlnb.records.inputs import Inputs
from rlnb.views.figure import Plot, plain, png_of, style

_MOST_BARS = 12
_MOST_ROWS = 4  # of panels, unless more are asked for
_FOR, _AGAINST = "#b2182b", "#2166ac"  # the ends of the pictures' colour map


class Explanation:
    """How much each input moved one decision.

    The decision is measured by one *score* or more, such as the chosen action's advantage.
    `effects` has a row for each input and a column for each score. A column adds up to that
    score's value here, in `scores`, less its mean over the background, in `usual_scores`.

    A picture has one row, for its total. `maps` holds each picture's effects by pixel, as
    [score, height, width]. `action` is the greedy action, as `predict` gives it.
    """

    def __init__(
        self,
        action: np.ndarray,
        inputs: Inputs,
        effects: np.ndarray,
        scores: pd.Series,
        usual_scores: pd.Series,
    ) -> None:
        self.action = action
        self.scores = scores
        self.usual_scores = usual_scores
        names = pd.Index([row.name for row in inputs.rows], name="input")
        totals = [effects[row.inputs].sum(axis=0) for row in inputs.rows]
        self.effects: pd.DataFrame = read_only(pd.DataFrame(totals, names, scores.index))
        self.maps: dict[str, np.ndarray] = {}
        for name, (_, patches) in inputs.pictures.items():
            pixels_in_patch = np.bincount(patches.ravel())[patches]
            self.maps[name] = read_only(effects.T[:, patches] / pixels_in_patch)
        self._inputs = inputs

    def plot(self, *scores: str) -> Figure:
        """Bars for the numbers, and an overlay for each picture, with a row for each score.

        Name scores to choose them. By default it shows the first four.
        """
        known = list(self.scores.index)
        for name in scores:
            if name not in known:
                raise ValueError(f"There is no score {name!r}; there are {known}.")
        shown = scores or known[:_MOST_ROWS]
        has_bars = len(self.effects) > 1 or not self.maps
        columns = has_bars + len(self.maps)
        height = 3.8 if self.maps else 1.4 + 0.25 * min(len(self.effects), _MOST_BARS)
        size = 6.0 * has_bars + 4.8 * len(self.maps), height * len(shown)
        figure = Plot(figsize=size, dpi=90, layout="constrained")
        rows = np.ravel(figure.subfigures(len(shown)))  # type: ignore[arg-type]
        for score, row in zip(shown, rows, strict=True):
            row.suptitle(self._summary(score), fontsize=11, parse_math=False)
            axes = list(row.subplots(1, columns, squeeze=False)[0])
            if has_bars:
                self._draw_bars(axes.pop(0), score)
            for name, ax in zip(self.maps, axes, strict=True):
                self._draw_map(ax, name, known.index(score))
        return figure

    def _summary(self, score: str) -> str:
        here, usually = self.scores[score], self.usual_scores[score]
        return f"{score}: {here:.3g} here, {usually:.3g} usually"

    def _draw_bars(self, ax: Axes, score: str) -> None:
        labels = [
            row.name if np.isnan(row.value) else f"{row.name} = {row.value:.4g}"
            for row in self._inputs.rows
        ]
        labels, effects = _largest(labels, self.effects[score].to_numpy())
        colours = [_FOR if effect > 0 else _AGAINST for effect in effects]
        bars = ax.barh(np.arange(len(effects)), effects, color=colours)
        ax.bar_label(bars, fmt="%+.2g", padding=3, fontsize=8)
        style(ax, "", "effect on the score")
        ax.set_yticks(np.arange(len(effects)), [plain(label) for label in labels])
        ax.invert_yaxis()
        ax.use_sticky_edges = False
        ax.margins(x=0.18)
        ax.axvline(0, color="0.3", linewidth=0.8)

    def _draw_map(self, ax: Axes, name: str, score: int) -> None:
        image, patches = self._inputs.pictures[name]
        effects = self.maps[name][score] * np.bincount(patches.ravel())[patches]
        most = np.abs(effects).max() or 1.0
        ax.imshow(image, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
        overlay = ax.imshow(
            effects,
            cmap="RdBu_r",
            vmin=-most,
            vmax=most,
            alpha=0.75 * np.abs(effects) / most,
            interpolation="nearest",
        )
        ax.set_title(name, loc="left", fontsize=10, parse_math=False)
        ax.set_axis_off()
        bar = ax.figure.colorbar(overlay, ax=ax, shrink=0.8)
        bar.set_label("effect of each patch on the score", fontsize=9, color="0.35")
        bar.ax.tick_params(labelsize=8)

    def __repr__(self) -> str:
        lines = []
        for score in self.scores.index:
            labels, effects = _largest(list(self.effects.index), self.effects[score].to_numpy())
            lines.append(self._summary(score))
            lines += [f"  {x:+10.3g}  {label}" for label, x in zip(labels, effects, strict=True)]
        return "\n".join(lines)

    def _repr_png_(self) -> bytes:
        return png_of(self.plot())


def _largest(labels: Sequence[str], effects: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The effects in order of size. If they are many, the smallest are added into one."""
    order = np.argsort(-np.abs(effects), kind="stable")
    if len(order) <= _MOST_BARS:
        return [labels[i] for i in order], effects[order]
    kept, rest = np.split(order, [_MOST_BARS - 1])
    labels = [*(labels[i] for i in kept), f"the other {len(rest):,} inputs"]
    return labels, np.append(effects[kept], effects[rest].sum())
