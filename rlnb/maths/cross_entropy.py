"""The cross-entropy method: draw plans, and fit their distribution to the best of them.

A plan has a row of numbers for each step ahead. A Box action is written from −1 to 1, and a
Discrete one as a one-hot row. A batch of candidates is [search, candidate, step, number].
"""

import math
from typing import NamedTuple

from rlnb.backend.frameworks import Tensor, tf


def elite_weights(returns: Tensor, share: Tensor) -> Tensor:
    """1 / k for each of a row's k highest returns, and 0 for the rest.

    k is that share of the row, and at least 1. Of equal returns the earlier wins, and NaN is last.
    """
    returns = tf.where(tf.math.is_nan(returns), -math.inf, returns)
    order = tf.argsort(returns, direction="DESCENDING", stable=True)
    rank = tf.cast(tf.argsort(order), tf.float32)
    k = tf.maximum(tf.round(share * returns.shape[-1]), 1.0)
    return tf.where(rank < k, 1 / k, 0.0)


def drifting(noise: Tensor, correlation: Tensor) -> Tensor:
    """Standard normal noise, [..., step, number], in which each step keeps some of the last.

    x₀ = noise₀, and xₜ = ρ xₜ₋₁ + √(1 − ρ²) noiseₜ. Each step still has a variance of 1.
    """
    time = tf.range(noise.shape[-2], dtype=tf.float32)
    age = time[:, None] - time
    kept = tf.where(age >= 0, correlation ** tf.maximum(age, 0), 0.0)
    fresh = tf.where(time == 0, 1.0, tf.sqrt(1 - correlation * correlation))
    return tf.einsum("ts,...sn->...tn", kept * fresh, noise)


def _mean_of_elites(candidates: Tensor, weights: Tensor) -> Tensor:
    return tf.reduce_sum(weights[:, :, None, None] * candidates, axis=1)


class GaussianPlans(NamedTuple):
    """A normal distribution for each number of a plan. Each field is [search, step, number]."""

    mean: Tensor
    std: Tensor

    def sample(self, noise: Tensor) -> Tensor:
        """A candidate for each row of standard normal noise, [candidate, step, number]."""
        return tf.clip_by_value(self.mean[:, None] + self.std[:, None] * noise, -1.0, 1.0)

    def mode(self) -> Tensor:
        return self.mean

    def refit(self, candidates: Tensor, weights: Tensor, rate: Tensor) -> "GaussianPlans":
        """Move the share `rate` of the way to the mean and the spread of the elites."""
        mean = _mean_of_elites(candidates, weights)
        std = tf.sqrt(_mean_of_elites((candidates - mean[:, None]) ** 2, weights))
        return GaussianPlans(
            self.mean + rate * (mean - self.mean), self.std + rate * (std - self.std)
        )


class CategoricalPlans(NamedTuple):
    """The chance of each Discrete action at each step: [search, step, action]."""

    chances: Tensor

    def sample(self, noise: Tensor) -> Tensor:
        """A candidate for each row of standard normal noise, [candidate, step, 1].

        The noise becomes a point from 0 to 1, and picks the action in whose stretch that falls.
        """
        point = 0.5 + 0.5 * tf.math.erf(noise / math.sqrt(2))
        borders = tf.cumsum(self.chances, axis=-1)[:, None, :, :-1]
        action = tf.math.count_nonzero(point >= borders, axis=-1)
        return tf.one_hot(action, self.chances.shape[-1])

    def mode(self) -> Tensor:
        return tf.one_hot(tf.argmax(self.chances, axis=-1), self.chances.shape[-1])

    def refit(self, candidates: Tensor, weights: Tensor, rate: Tensor) -> "CategoricalPlans":
        """Move the share `rate` of the way to how often the elites take each action."""
        shares = _mean_of_elites(candidates, weights)
        return CategoricalPlans(self.chances + rate * (shares - self.chances))


Plans = GaussianPlans | CategoricalPlans
