"""Curves as plain numbers, which `plot`, the live plot and the dashboard all draw.

Nothing here knows of an agent, a history or a drawing library. `history_curves.py` reads curves
from a history, `curves.py` draws them with Matplotlib, and the dashboard sends them to a browser.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

MOST_POINTS = 1000  # of a curve that is drawn, so that a long run takes no longer to draw


@dataclass(frozen=True, eq=False)
class Curve:
    """A value at each of some steps. `band` is a lower and an upper edge round the values."""

    steps: np.ndarray
    values: np.ndarray
    band: tuple[np.ndarray, np.ndarray] | None = None

    @classmethod
    def of(cls, steps: ArrayLike = (), values: ArrayLike = (), *edges: ArrayLike) -> Self:
        """A curve from lists of numbers: steps, values, and for a band its low and high edges."""
        rows = np.array([steps, values, *edges], float)
        if not edges:
            return cls(rows[0], rows[1])
        low, high = rows[2:]
        return cls(rows[0], rows[1], (low, high))

    def __len__(self) -> int:
        return len(self.steps)

    def rows(self) -> np.ndarray:
        """The steps, the values and any band's edges, as the rows of one array."""
        return np.array([self.steps, self.values, *(self.band or ())])

    def without_band(self) -> "Curve":
        return Curve(self.steps, self.values)

    def finite(self) -> "Curve":
        """The curve without its points whose value is NaN or infinite."""
        return Curve.of(*self.rows()[:, np.isfinite(self.values)])

    def thinned(self, points: int = MOST_POINTS) -> "Curve":
        """The curve with at most this many points, each the mean of some neighbours."""
        stride = max(1, math.ceil(len(self) / points))
        starts = np.arange(0, len(self), stride)
        counts = np.diff(starts, append=len(self))
        return Curve.of(*(np.add.reduceat(row, starts) / counts for row in self.rows()))


def median_of(curves: Sequence[Curve], points: int) -> Curve:
    """The median of some runs' curves, in a band that holds the middle half of them.

    It starts when half of the runs have a value. A run that has stopped keeps its last value.
    """
    begun = [curve for curve in curves if len(curve)]
    if not begun or len(begun) < len(curves) / 2:
        return Curve.of([], [], [], [])
    first = np.median([curve.steps[0] for curve in begun])
    last = max(curve.steps[-1] for curve in begun)
    steps = np.unique(np.linspace(first, last, points).round())
    values = [np.interp(steps, curve.steps, curve.values) for curve in begun]
    median, low, high = np.quantile(values, [0.5, 0.25, 0.75], axis=0)
    return Curve(steps, median, (low, high))


class Mark(NamedTuple):
    """An event on the axis of steps, such as a change of a setting."""

    step: int
    words: str


@dataclass(frozen=True, eq=False)
class Series:
    """What a chart shows in one colour, such as one run: its curves by name, and its marks."""

    name: str
    colour: str  # as Matplotlib names it
    curves: Mapping[str, Curve]
    marks: Sequence[Mark] = ()
    steps: int | None = None  # how far the run has got, if that is not where its curves end
    pattern: int = 0  # 0 is a solid line, and other numbers are different dashes

    def curve(self, name: str) -> Curve:
        """The curve of that name, or an empty one."""
        return self.curves[name] if name in self.curves else Curve.of()

    @property
    def last_step(self) -> float:
        """How far the axis of steps must reach."""
        if self.steps is not None:
            return self.steps
        return max((curve.steps[-1] for curve in self.curves.values() if len(curve)), default=0)


_TITLES = {
    "reward": "Reward per training episode",
    "length": "Steps per training episode",
    "evaluation": "Reward per evaluation episode",
    "evaluation/length": "Steps per evaluation episode",
    "total_regret": "Total regret: the reward missed so far",
    "wins": "Games won: against random moves",
    "draws": "Games drawn: against random moves",
    "losses": "Games lost: against random moves",
    "rating": "Elo rating: against its earlier selves",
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
    "dead_units": "Share of the units that are dead",
    "saturated_units": "Share of the units that are saturated",
    "weight_size": "Weight size: their root mean square",
    "td_error": "TD error: its mean size",
    "epsilon": "ε, the chance of a random action",
}


def title_of(name: str, per_episode: bool = False) -> str:
    """The title of a curve's panel. `per_episode` is for a number of the training episodes."""
    if per_episode and name in ("is_success", "success"):  # 1 or 0, so its mean is the rate
        return "Success rate of the training episodes"
    is_users = per_episode and name not in ("reward", "length")  # such as a term called "bonus"
    if name in _TITLES and not is_users:
        return _TITLES[name]
    words = name.removeprefix("evaluation/").replace("held_out", "held-out").replace("_", " ")
    if name.startswith("evaluation/"):
        words += " per evaluation episode"
    if per_episode:
        words += " per training episode"
    return words[:1].upper() + words[1:]


def short_title_of(name: str) -> str:
    """The title of a curve's panel, without the explanation that follows a colon."""
    return title_of(name).split(":")[0]
