"""How sure an estimate is, from few samples."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, stats


class Estimate(NamedTuple):
    """A value, and the ends of its 95% interval."""

    value: float
    low: float
    high: float

    def __repr__(self) -> str:
        if np.isnan(self.low):
            return f"{self.value:.3g} (too few for an interval)"
        return f"{self.value:.3g} (95% interval {self.low:.3g} to {self.high:.3g})"


def mean_intervals(samples: pd.DataFrame) -> pd.DataFrame:
    """For each column: its mean, Student's 95% interval for that, and how many values it has."""
    mean, count = samples.mean(), samples.count()
    margin = stats.t.ppf(0.975, count - 1) * samples.std() / count**0.5
    return pd.DataFrame(
        {"mean": mean, "low": mean - margin, "high": mean + margin, "subjects": count}
    )


def sign_flip_interval(differences: np.ndarray) -> Estimate:
    """The mean of paired differences, with the 95% interval of Fisher's randomisation test.

    If a change does nothing, each difference might as well have had the other sign. The interval
    holds each shift that this does not rule out. Its ends are means of subsets of the differences.
    It takes from 6 to about 20 of them, and one wild one widens it less than it does Student's.
    """
    n = len(differences)
    subsets = (np.arange(1, 2**n)[:, None] >> np.arange(n)) & 1
    means = np.sort(subsets @ differences / subsets.sum(axis=1))
    k = int(0.025 * 2**n)  # of the 2ⁿ ways to flip the signs, this many make up each tail
    if not k:
        raise ValueError(f"A 95% interval takes at least 6 differences; got {n}.")
    return Estimate(float(np.mean(differences)), float(means[k - 1]), float(means[-k]))


def paired_difference(a: np.ndarray, b: np.ndarray) -> Estimate:
    """The mean of a − b, where each is [run, episode] and all have played the same episodes.

    With one run of each, the interval is Student's over the episodes' differences. With more, the
    variance between runs is added, with Welch and Satterthwaite's degrees of freedom.
    """
    both = ~np.isnan(np.vstack([a, b])).any(0)  # an episode may lack a measure
    if not both.any():
        return Estimate(np.nan, np.nan, np.nan)
    a, b = a[:, both], b[:, both]
    differences = a.mean(0) - b.mean(0)
    mean = float(differences.mean())
    if len(differences) < 2:
        return Estimate(mean, np.nan, np.nan)
    samples = [x for x in (differences, a.mean(1), b.mean(1)) if len(x) > 1]
    counts = np.array([len(x) for x in samples])
    variances = np.array([x.var(ddof=1) for x in samples]) / counts  # of their means
    if not variances.any():
        return Estimate(mean, mean, mean)
    freedom = variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()
    margin = float(stats.t.ppf(0.975, freedom) * variances.sum() ** 0.5)
    return Estimate(mean, mean - margin, mean + margin)


def interquartile_mean(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mean without the lowest and highest quarters (Agarwal et al. 2021)."""
    return stats.trim_mean(values, 0.25, axis=axis)


def chance_of_improvement(a: np.ndarray, b: np.ndarray) -> Estimate:
    """P(a run of a beats a run of b), with a tie counting half: Mann and Whitney's U ÷ pairs.

    The interval is Newcombe's (2006): each true chance that is within 1.96 of its own standard
    deviations of what was seen. A bootstrap would claim certainty when one side wins every pair.
    """
    m, n = len(a), len(b)
    seen = float(stats.mannwhitneyu(a, b, method="asymptotic").statistic) / (m * n)
    if min(m, n) < 2:
        return Estimate(seen, np.nan, np.nan)

    def excess(p: float) -> float:
        # Pairs that share a run are not independent, which adds to the variance.
        shared = ((m + n) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))
        variance = p * (1 - p) * (1 + shared) / (m * n)
        return abs(seen - p) - stats.norm.ppf(0.975) * variance**0.5

    inside = np.clip(seen, 1e-12, 1 - 1e-12)  # at 0 and 1 there is no variance
    low = optimize.brentq(excess, 0, inside) if seen > 0 else 0.0
    high = optimize.brentq(excess, inside, 1) if seen < 1 else 1.0
    return Estimate(seen, low, high)


def bootstrap(
    statistic: Callable[..., np.ndarray], sample: np.ndarray, resamples: int = 5000
) -> Any:
    """A statistic of the sample's last axis, and the low and high ends of its 95% interval.

    The interval is the middle 95% of the statistic over samples drawn again, with replacement.
    """
    value = statistic(sample, axis=-1)
    if sample.shape[-1] < 2:
        return value, value * np.nan, value * np.nan
    options = {"axis": -1, "n_resamples": resamples, "batch": 500, "method": "percentile"}
    found = stats.bootstrap([sample], statistic, vectorized=True, rng=0, **options)
    return value, *found.confidence_interval


def score_interval(wins: int, draws: int, losses: int) -> tuple[float, float, float]:
    """The mean score of some games, in which a draw counts ½, and the ends of its 95% interval.

    As Agresti and Coull do for a share, it adds two wins and two losses to find the interval. So
    that is never a single point, however alike the games were.
    """
    scores = np.repeat([1.0, 0.5, 0.0], [wins + 2, draws, losses + 2])
    margin = stats.norm.ppf(0.975) * scores.std() / len(scores) ** 0.5
    low, high = np.clip([scores.mean() - margin, scores.mean() + margin], 0, 1)
    return (wins + draws / 2) / (wins + draws + losses), float(low), float(high)
