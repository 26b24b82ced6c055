"""What a policy gives for a batch of states: a distribution over the actions in each."""

import math
from collections.abc import Sequence

import numpy as np

from rlnb.backend.frameworks import Tensor, tf
from rlnb.maths.actions import greedy, masked, pick
from rlnb.maths.random import Random


class Categorical:
    """π = softmax(logits), over the allowed actions."""

    def __init__(self, logits: Tensor, mask: Tensor | None = None) -> None:
        self.logits = masked(logits, mask)

    def sample(self, random: Random) -> Tensor:
        return random.categorical(self.logits)

    def mode(self) -> Tensor:
        return greedy(self.logits)

    def probabilities(self) -> Tensor:
        return tf.nn.softmax(self.logits)

    def log_prob(self, action: Tensor) -> Tensor:
        return pick(tf.nn.log_softmax(self.logits), action)

    def entropy(self) -> Tensor:
        """−Σ π log π."""
        log_probs = tf.nn.log_softmax(self.logits)
        return -tf.reduce_sum(tf.exp(log_probs) * log_probs, axis=-1)


class MultiCategorical:
    """An independent Categorical for each part of an action, where part i has `counts[i]` values.

    The logits, the mask and the probabilities hold the first part's values, then the second's...
    """

    def __init__(self, logits: Tensor, counts: Sequence[int], mask: Tensor | None = None) -> None:
        # A row for each part, padded to the longest with values that are never allowed.
        self._real = np.arange(max(counts)) < np.array(counts)[:, None]
        places = self._real.cumsum().reshape(self._real.shape) - 1
        rows = tf.gather(logits, places, axis=-1)
        if mask is not None:
            rows = masked(rows, tf.gather(mask, places, axis=-1) & self._real)
        self.parts = Categorical(rows, self._real)

    def sample(self, random: Random) -> Tensor:
        return self.parts.sample(random)

    def mode(self) -> Tensor:
        return self.parts.mode()

    def probabilities(self) -> Tensor:
        rows = self.parts.probabilities()
        flat = tf.reshape(rows, [*rows.shape[:-2], self._real.size])
        return tf.gather(flat, np.flatnonzero(self._real), axis=-1)

    def log_prob(self, action: Tensor) -> Tensor:
        return tf.reduce_sum(self.parts.log_prob(action), axis=-1)

    def entropy(self) -> Tensor:
        return tf.reduce_sum(self.parts.entropy(), axis=-1)


class Gaussian:
    """An independent normal for each part of an action, which fills the last `axes` axes."""

    def __init__(self, mean: Tensor, log_std: Tensor, axes: int = 1) -> None:
        self.mean, self.log_std = mean, tf.broadcast_to(log_std, mean.shape)
        self._action_axes = list(range(mean.shape.rank - axes, mean.shape.rank))

    def sample(self, random: Random) -> Tensor:
        return self.mean + tf.exp(self.log_std) * random.normal(self.mean.shape)

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, action: Tensor) -> Tensor:
        """Σ −½ ((a − μ) / σ)² − log σ − ½ log 2π."""
        z = (action - self.mean) * tf.exp(-self.log_std)
        parts = -0.5 * z**2 - self.log_std - 0.5 * math.log(2 * math.pi)
        return tf.reduce_sum(parts, self._action_axes)

    def entropy(self) -> Tensor:
        """Σ log σ + ½ log 2πe."""
        return tf.reduce_sum(self.log_std + 0.5 * math.log(2 * math.pi * math.e), self._action_axes)


def squashed_gaussian(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """a = tanh(μ + σ noise), and its log density: a number for each row (Haarnoja et al. 2018).

    That is the Gaussian's, less log(1 − a²) for each part, because tanh crowds values together.
    """
    drawn = mean + tf.exp(log_std) * noise
    crowding = 2 * (math.log(2) - drawn - tf.nn.softplus(-2 * drawn))  # finite even where a is ±1
    parts = -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi) - crowding
    return tf.tanh(drawn), tf.reduce_sum(parts, list(range(1, parts.shape.rank)))


Distribution = Categorical | MultiCategorical | Gaussian
