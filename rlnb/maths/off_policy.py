"""The value of one policy π, from episodes that another policy μ played.

Each array has a row for each logged step. A step's *ratio* is π(a|s) / μ(a|s).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from rlnb.maths.intervals import Estimate

Smoother = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of some rows, and their weights


class Steps(NamedTuple):
    """Where each row stands. One episode follows another, and both numbers count from 0."""

    episode: np.ndarray
    time: np.ndarray
    cut: np.ndarray  # whether the episode went on after this step, where the logs do not

    @property
    def episodes(self) -> int:
        return int(self.episode[-1]) + 1

    @property
    def is_last(self) -> np.ndarray:
        return np.append(self.time[1:] == 0, True)

    def by_time(self) -> list[np.ndarray]:
        """For each time, its rows."""
        ends = np.cumsum(np.bincount(self.time))
        return np.split(np.argsort(self.time, kind="stable"), ends[:-1])


class Weights(NamedTuple):
    """How much each step counts. At any time, their mean over all the episodes is 1."""

    before: np.ndarray  # of the step's state, before its own ratio
    after: np.ndarray  # of its state and action
    final: np.ndarray  # by episode: the weight that it keeps once it has ended
    scale: np.ndarray  # by time: the mean that they would have had, if never normalised


def importance_weights(steps: Steps, ratios: np.ndarray, smooth: Smoother | None = None) -> Weights:
    """The product of an episode's ratios so far, over its mean at that time (Precup et al. 2000).

    Episodes that go on make up for those that are cut, as in Kaplan and Meier's estimator.
    `smooth` may share the weights out among like states, which makes them *marginal* ones.
    """
    before, after = np.zeros((2, len(ratios)))
    weight = np.ones(steps.episodes)
    is_last, means = steps.is_last, []
    for rows in steps.by_time():
        episodes = steps.episode[rows]
        before[rows] = smooth(rows, weight[episodes]) if smooth else weight[episodes]
        weight[episodes] = before[rows] * ratios[rows]
        means.append(max(weight.mean(), 0.0))
        weight = weight / means[-1] if means[-1] else 0 * weight
        after[rows] = weight[episodes]

        lost, kept = episodes[steps.cut[rows]], episodes[~is_last[rows]]
        weight[lost] = 0
        weight[kept] *= 1 + len(lost) / max(len(kept), 1)
    final = np.where(steps.cut[is_last], 0, after[is_last])
    return Weights(before, after, final, np.cumprod(means))


def effective_episodes(steps: Steps, weights: Weights, gamma: float) -> float:
    """How many of π's own episodes would be as exact: Kish's (Σw)² / Σw², over all the times."""
    if np.any((weights.scale == 0) & (gamma ** np.arange(len(weights.scale)) > 0.01)):
        return 0.0  # no episode is left to speak for some time that matters
    discounts = gamma ** (2.0 * steps.time)
    mass, squares = discounts @ weights.after, discounts @ weights.after**2
    return float(np.clip(steps.episodes * mass / squares, 0, steps.episodes)) if squares else 0.0


def weighted_returns(
    steps: Steps, weights: Weights, rewards: np.ndarray, gamma: float
) -> np.ndarray:
    """By episode, its part in the weighted per-decision estimate, Σₜ γᵗ mean(wₜ rₜ).

    Their mean is the estimate. Their spread gives its error, by the delta method: the weights
    are normalised, so a weight matters only as far as its reward differs from that time's mean.
    """
    discounted = gamma**steps.time * rewards
    means = np.bincount(steps.time, weights.after * discounted) / steps.episodes
    deviations = np.bincount(steps.episode, weights.after * (discounted - means[steps.time]))
    still_to_come = means.sum() - np.cumsum(means)  # of which an episode that has ended gets none
    return means.sum() + deviations - weights.final * still_to_come[steps.time[steps.is_last]]


def doubly_robust(
    steps: Steps, weights: Weights, first_values: np.ndarray, td_errors: np.ndarray, gamma: float
) -> np.ndarray:
    """By episode, its part in mean V(s₀) + Σₜ γᵗ mean(wₜ δₜ), where δ = r + γV(s′) − Q(s, a).

    A model gives V and Q, and the weighted errors correct it (Thomas and Brunskill 2016).
    """
    return first_values + weighted_returns(steps, weights, td_errors, gamma)


def mean_interval(parts: np.ndarray) -> Estimate:
    """The mean, with Student's 95% interval. If a few parts make most of the variance, it is
    known less well, so the degrees of freedom follow from the kurtosis, as Satterthwaite's do.
    """
    n, mean = len(parts), float(parts.mean())
    squares = (parts - mean) ** 2
    if n < 2:
        return Estimate(mean, -np.inf, np.inf)
    if not squares.var():
        freedom = n - 1
    else:
        freedom = min(n - 1, 2 * n * squares.mean() ** 2 / squares.var())
    margin = float(stats.t.ppf(0.975, freedom) * np.sqrt(squares.sum() / (n - 1) / n))
    return Estimate(mean, mean - margin, mean + margin)


def untried_steps(ratios: np.ndarray, familiarity: np.ndarray) -> np.ndarray:
    """Which steps lie where the logs hardly ever do what π would.

    Over any set of states in which they do try π's actions, the ratios average 1. So this takes
    the least familiar steps, for as long as their ratios fall furthest short of averaging ¼.
    """
    order = np.argsort(familiarity, kind="stable")
    shortfall = np.cumsum(np.append(0, 0.25 - ratios[order]))
    untried = np.zeros(len(ratios), bool)
    untried[order[: shortfall.argmax()]] = True
    return untried


def widened(estimate: Estimate, unknown: float, worst: float, best: float) -> Estimate:
    """If the share `unknown` of the episodes may return anything from `worst` to `best`."""
    value, low, high = estimate
    return Estimate(
        value, low - unknown * max(low - worst, 0), high + unknown * max(best - high, 0)
    )
