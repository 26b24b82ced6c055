"""Random numbers that depend only on a key, and are the same eager or compiled, on any device.

The generator is SplitMix64 (Steele, Lea and Flood 2014). TensorFlow's own float draws differ
between eager and XLA, and each adds hundreds of operations to a program; this adds about ten.
"""

import math
from collections.abc import Sequence

from rlnb.backend.flow import repeating
from rlnb.backend.frameworks import Tensor, tf

_STRIDE = 0x9E3779B97F4A7C15


def _u64(value: int) -> Tensor:
    return tf.constant(value % 2**64, tf.uint64)


def _scramble(x: Tensor) -> Tensor:
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        x = tf.bitwise.bitwise_xor(x, tf.bitwise.right_shift(x, _u64(shift))) * _u64(factor)
    return tf.bitwise.bitwise_xor(x, tf.bitwise.right_shift(x, _u64(31)))


class Random:
    """A stream of random tensors. Each draw gives fresh numbers.

    Inside a compiled loop, draw from `random.at(i)`: the body is traced only once, so the stream
    itself would give the same numbers on every pass.
    """

    def __init__(self, key: Tensor) -> None:
        self._key = tf.cast(key, tf.uint64)
        self._drawn, self._made_in = 0, repeating.get()

    def at(self, index: Tensor) -> "Random":
        """The independent stream with this number."""
        # Streams count down from the key and draws count up, so the two never meet.
        steps = tf.cast(index, tf.uint64) + _u64(1)
        return Random(_scramble(self._key + steps * _u64(-_STRIDE)))

    def lend(self, count: int) -> tuple[Tensor, Tensor]:
        """Skip `count` numbers. Returns the arguments of a `Resumed` stream that draws them."""
        position = self._key, tf.constant(self._drawn, tf.int64)
        self._drawn += count
        return position

    def _bits(self, shape: Sequence[int], count: int) -> Tensor:
        """Integers made of `count` random bits."""
        if repeating.get() is not self._made_in:
            raise ValueError(
                "Inside repeat, this stream would give the same numbers on every pass. Draw from "
                "random.at(i), where i is the number of the pass."
            )
        bits = tf.bitwise.right_shift(self._next(math.prod(shape)), _u64(64 - count))
        return tf.reshape(tf.cast(bits, tf.int64), shape)

    def _next(self, size: int) -> Tensor:
        positions = tf.range(self._drawn + 1, self._drawn + size + 1, dtype=tf.int64)
        self._drawn += size
        return _scramble(self._key + tf.cast(positions, tf.uint64) * _u64(_STRIDE))

    def integers(self, shape: Sequence[int], high: Tensor) -> Tensor:
        """int64 values from 0 to `high` − 1."""
        return self._bits(shape, 63) % tf.cast(high, tf.int64)

    def uniform(self, shape: Sequence[int], low: Tensor = 0.0, high: Tensor = 1.0) -> Tensor:
        """float32 values between `low` and `high`."""
        unit = (tf.cast(self._bits(shape, 23), tf.float32) + 0.5) * 2.0**-23  # never 0 or 1
        plain = isinstance(low, float) and isinstance(high, float) and (low, high) == (0, 1)
        return unit if plain else low + (high - low) * unit

    def normal(self, shape: Sequence[int]) -> Tensor:
        """float32 values with mean 0 and standard deviation 1: the Box-Muller transform."""
        radius = tf.sqrt(-2 * tf.math.log(self.uniform(shape)))
        return radius * tf.cos(self.uniform(shape, 0.0, 2 * math.pi))

    def categorical(self, logits: Tensor) -> Tensor:
        """An index for each row, with the probabilities softmax(logits): the Gumbel-max trick."""
        return tf.argmax(logits - tf.math.log(-tf.math.log(self.uniform(logits.shape))), axis=-1)

    def permutation(self, n: int) -> Tensor:
        """The numbers from 0 to n − 1 in a random order."""
        return tf.argsort(tf.cast(self._bits([n], 30), tf.int32), stable=True)


class Resumed(Random):
    """Goes on with a stream from which `skipped` numbers have been drawn. That may be a tensor."""

    def __init__(self, key: Tensor, skipped: Tensor) -> None:
        super().__init__(key + tf.cast(skipped, tf.uint64) * _u64(_STRIDE))
        self._whole = Random(key)

    @property
    def drawn(self) -> int:
        """How many more it has given."""
        return self._drawn

    def at(self, index: Tensor) -> Random:
        return self._whole.at(index)


class Prefilled(Random):
    """A stream whose first numbers were drawn beforehand, as random uint64 values.

    When Python steps the environments, scrambling would take longer than the network does.
    """

    def __init__(self, supply: Tensor) -> None:
        super().__init__(tf.reshape(tf.slice(supply, [0], [1]), []))
        self._supply, self._used = supply, 1

    def _next(self, size: int) -> Tensor:
        if self._used + size > self._supply.shape[0]:
            return super()._next(size)
        self._used += size
        return tf.slice(self._supply, [self._used - size], [size])
