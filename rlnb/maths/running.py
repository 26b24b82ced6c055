"""The mean and variance of everything seen so far."""

from collections.abc import Sequence

from rlnb.backend.frameworks import Tensor, tf
from rlnb.backend.state import Stateful, variable

EPSILON = 1e-8  # added to the variance, which may be 0
CLIP = 10  # in standard deviations


class RunningMoments(Stateful):
    """Merges batches by the formula of Chan, Golub and LeVeque (1979)."""

    def __init__(self, shape: Sequence[int] = (), weight: float = 1e-4) -> None:
        """It starts from a guess of 0 ± 1, which counts as `weight` values."""
        self.mean = variable(tf.zeros(shape, tf.float64))
        self.variance = variable(tf.ones(shape, tf.float64))
        self.count = variable(weight, tf.float64)

    def update(self, values: Tensor, weights: Tensor) -> None:
        """Take in `values` [rows, ...], leaving out the rows whose weight is 0."""
        values = tf.cast(values, tf.float64)
        weights = tf.reshape(tf.cast(weights, tf.float64), [-1] + [1] * self.mean.shape.rank)
        count = self.count + tf.reduce_sum(weights)
        mean = self.mean + tf.reduce_sum(weights * (values - self.mean), axis=0) / count
        old = self.count * (self.variance + (self.mean - mean) ** 2)
        new = tf.reduce_sum(weights * (values - mean) ** 2, axis=0)
        self.variance.assign((old + new) / count)
        self.mean.assign(mean)
        self.count.assign(count)

    def std(self) -> Tensor:
        return tf.cast(tf.sqrt(self.variance + EPSILON), tf.float32)

    def standardize(self, values: Tensor) -> Tensor:
        """(x − mean) / std, within ±10 so that one outlier cannot wreck the weights."""
        standard = (values - tf.cast(self.mean, tf.float32)) / self.std()
        return tf.clip_by_value(standard, -CLIP, CLIP)
