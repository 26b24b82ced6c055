"""The value of one policy π, from episodes that another policy μ played.

Most arrays have a row for each logged step. A step's *ratio* is π(a|s) / μ(a|s). An estimator
gives each episode's *part*: the parts' mean is the estimate, and their spread gives its error.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, stats

from rlnb.maths.intervals import Estimate


class Steps(NamedTuple):
    """Where each row stands. One episode follows another, and both numbers count from 0."""

    episode: np.ndarray
    time: np.ndarray
    cut: np.ndarray  # whether the episode went on after this step, where the logs do not

    @property
    def episodes(self) -> int:
        return int(self.episode[-1]) + 1 if len(self.episode) else 0

    @property
    def horizon(self) -> int:
        return int(self.time.max()) + 1

    @property
    def is_last(self) -> np.ndarray:
        return np.append(self.time[1:] == 0, True)

    def by_time(self) -> list[np.ndarray]:
        """For each time, its rows."""
        ends = np.cumsum(np.bincount(self.time))
        return np.split(np.argsort(self.time, kind="stable"), ends[:-1])


class Weights(NamedTuple):
    """How much each step counts, with its discount. If π is μ, that is about γᵗ."""

    state: np.ndarray  # before the step's own ratio
    step: np.ndarray  # with it
    going: np.ndarray  # by time: the chance that an episode of π's lasts so long
    lost: float  # the chance, discounted, that it goes where no logged step can follow
    marginal: bool


def product_weights(steps: Steps, ratios: np.ndarray, gamma: float) -> Weights:
    """The product of an episode's ratios so far, over its mean at that time (Precup et al. 2000).

    An episode that has ended keeps its last weight. Those that go on make up for those that are
    cut, as in Kaplan and Meier's estimator.
    """
    before, after = np.zeros((2, len(ratios)))
    weight, is_last, lost = np.ones(steps.episodes), steps.is_last, 0.0
    for t, rows in enumerate(steps.by_time()):
        episodes = steps.episode[rows]
        before[rows] = weight[episodes]
        weight[episodes] *= ratios[rows]
        if not weight.any():
            lost = gamma**t
            break
        weight /= weight.mean()
        after[rows] = weight[episodes]

        dropped, kept = episodes[steps.cut[rows]], episodes[~is_last[rows]]
        weight[dropped] = 0
        weight[kept] *= 1 + len(dropped) / max(len(kept), 1)
    discounts, going = gamma**steps.time, np.bincount(steps.time, before) / steps.episodes
    return Weights(discounts * before, discounts * after, going, lost, marginal=False)


def marginal_weights(
    steps: Steps, ratios: np.ndarray, gamma: float, state: np.ndarray, next_state: np.ndarray
) -> Weights:
    """How often π visits a step's state, over how often the logs do (Xie et al. 2019).

    They do not multiply up along an episode. States are numbers, and −1 is an episode's end.
    π's visits come from the Markov chain of the logged moves, each counted by its ratio.
    """
    size = max(state.max(), next_state.max()) + 1

    def shares(amounts: np.ndarray) -> np.ndarray:
        totals = np.bincount(state, amounts, size)[state]
        return np.divide(amounts, totals, out=np.zeros(len(state)), where=totals > 0)

    moves = shares(ratios * (steps.time < steps.horizon - 1))  # the last show nothing that follows
    on = next_state >= 0
    chain = sparse.csr_array((moves[on], (next_state[on], state[on])), (size, size))
    followed = np.bincount(state, moves, size) > 0

    here = np.bincount(state[steps.time == 0], minlength=size) / steps.episodes
    visits, going, lost = np.zeros(size), np.zeros(steps.horizon), 0.0
    for t in range(steps.horizon):
        if t == steps.horizon - 1:
            followed = np.bincount(state, ratios, size) > 0
        visits += gamma**t * here
        going[t] = here.sum()
        lost += gamma**t * here[~followed].sum()
        here = chain @ here
    each = steps.episodes * visits[state]
    before, after = each * shares(np.ones(len(state))), each * shares(ratios)
    return Weights(before, after, going, float(lost), marginal=True)


def sharpened(steps: Steps, weights: Weights, ratios: np.ndarray) -> Weights:
    """Marginal weights in which a state's is that of the very step that led to it.

    They vary more, but can tell apart the states that one number has lumped together.
    """
    is_first = steps.time == 0
    handed_on = np.where(is_first, 0, np.roll(weights.step, 1))
    if total := handed_on.sum():
        handed_on *= max(weights.state.sum() - steps.episodes, 0) / total
    before = handed_on + is_first
    return weights._replace(state=before, step=before * ratios)


def effective_episodes(steps: Steps, weights: Weights, gamma: float) -> float:
    """How many of π's own episodes would be as exact. For single steps, Kish's (Σw)² / Σw².

    An episode of π's would add Σₜ γ²ᵗ going(t) to Σw².
    """
    own = gamma ** (2.0 * np.arange(steps.horizon)) @ weights.going
    squares = (weights.step**2).sum()
    return float(steps.episodes * min(steps.episodes * own / squares, 1)) if squares else 0.0


def weighted_sums(steps: Steps, weights: Weights, values: np.ndarray) -> np.ndarray:
    """Each episode's Σₜ wₜ xₜ."""
    return np.bincount(steps.episode, weights.step * values)


def normalised_sums(steps: Steps, weights: Weights, values: np.ndarray, gamma: float) -> np.ndarray:
    """Parts with the same mean as `weighted_sums`, and the spread that suits `product_weights`.

    Those are divided by their mean. So by the delta method, a weight adds to the error only as far
    as its step's x differs from the mean at that time. After an episode's end its x is 0.
    """
    times = np.arange(steps.horizon)
    terms = np.bincount(steps.time, weights.step * values) / steps.episodes  # of the estimate
    discounts = np.maximum(gamma**times, np.finfo(float).tiny)
    undiscounted = weights.step / discounts[steps.time]
    expected = np.bincount(steps.episode, undiscounted * terms[steps.time])

    last = steps.is_last
    still_to_come = np.append(np.cumsum(terms[:0:-1])[::-1], 0)
    expected += undiscounted[last] * ~steps.cut[last] * still_to_come[steps.time[last]]
    return weighted_sums(steps, weights, values) - (expected - expected.mean())


def mean_interval(parts: np.ndarray) -> Estimate:
    """The mean, with Student's 95% interval.

    A variance that comes from a few large parts is known less well, so the degrees of freedom
    follow from the variance of the squares, by Satterthwaite's rule.
    """
    n, mean = len(parts), float(parts.mean())
    if n < 2:
        return Estimate(mean, -np.inf, np.inf)
    squares, freedom = (parts - mean) ** 2, n - 1.0
    if squares.var():
        freedom = min(freedom, 2 * n * squares.mean() ** 2 / squares.var())
    margin = float(stats.t.ppf(0.975, freedom) * np.sqrt(squares.sum() / (n - 1) / n))
    return Estimate(mean, mean - margin, mean + margin)


def untried_steps(ratios: np.ndarray, familiarity: np.ndarray) -> np.ndarray:
    """Which steps lie where the logs hardly ever do what π would.

    Over any set of states in which they do try π's actions, the ratios average 1. So this takes
    the least familiar steps, up to where their ratios fall furthest short of averaging ¼.
    """
    order = np.argsort(familiarity, kind="stable")
    shortfall = np.cumsum(np.append(0, 0.25 - ratios[order]))
    untried = np.zeros(len(ratios), bool)
    untried[order[: shortfall.argmax()]] = True
    return untried
