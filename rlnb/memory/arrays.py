"""The few operations that replay needs, under one name for tensors and for NumPy arrays.

So the memory is written once, and runs both inside a compiled program and in Python. `xp` is the
customary name for either set. A *column* is an array that is changed in place.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from rlnb.backend.compiler.program import compiling_for_cpu
from rlnb.backend.frameworks import Tensor, tf


def _put(column: tf.Variable, index: Tensor, values: Tensor) -> None:
    # XLA merges a write of one row with the reads that follow, and then has to copy the whole
    # column. Writing the row twice keeps it in place.
    if index.shape == (1,):
        index, values = tf.concat([index, index], 0), tf.concat([values, values], 0)
    if column.dtype == tf.bool:  # without XLA, a GPU can write these only by int32 indices
        index = tf.cast(index, tf.int32)
    column.scatter_update(tf.IndexedSlices(values, index))


def _min(x: Tensor, axis: int | None = None) -> Tensor:
    """Without XLA, a GPU can find the largest of some int64 numbers, but not the smallest."""
    return -tf.reduce_max(-x, axis) if x.dtype == tf.int64 else tf.reduce_min(x, axis)


def _for_any_dtype(operation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Without XLA, a GPU cannot rearrange a tensor of short integers. As floats, they are exact."""

    def rearrange(x: Tensor, *arguments: Any) -> Tensor:
        is_short = isinstance(x, tf.Tensor) and x.dtype.is_integer and x.dtype.size <= 2
        if not is_short or compiling_for_cpu.get():
            return operation(x, *arguments)
        return tf.cast(operation(tf.cast(x, tf.float32), *arguments), x.dtype)

    return rearrange


TENSORS = SimpleNamespace(
    arange=lambda n: tf.range(n, dtype=tf.int64),
    cast=tf.cast,
    where=tf.where,
    minimum=tf.minimum,
    maximum=tf.maximum,
    sum=tf.reduce_sum,
    min=_min,
    max=tf.reduce_max,
    cumsum=tf.cumsum,
    concat=tf.concat,
    reshape=tf.reshape,
    broadcast_to=_for_any_dtype(tf.broadcast_to),
    transpose=tf.transpose,
    take=_for_any_dtype(tf.gather),
    put=_put,
    assign=lambda column, value: column.assign(value),
)

NUMPY = SimpleNamespace(
    arange=lambda n: np.arange(n, dtype=np.int64),
    cast=lambda x, dtype: np.asarray(x, dtype),
    where=np.where,
    minimum=np.minimum,
    maximum=np.maximum,
    sum=np.sum,
    min=np.min,
    max=np.max,
    cumsum=np.cumsum,
    concat=np.concatenate,
    reshape=np.reshape,
    broadcast_to=np.broadcast_to,
    transpose=np.transpose,
    take=lambda column, index: column[index],
    put=lambda column, index, values: column.__setitem__(index, values),
    assign=lambda column, value: column.__setitem__(..., value),
)


class NumpyRandom:
    """A NumPy generator with the methods of `Random`."""

    def __init__(self, generator: np.random.Generator) -> None:
        self._generator = generator

    def integers(self, shape: Any, high: Any) -> np.ndarray:
        return self._generator.integers(int(high), size=shape)

    def uniform(self, shape: Any) -> np.ndarray:
        return self._generator.random(shape)
