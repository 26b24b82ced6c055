"""Runs a program in NumPy on the values that its variables have at each call."""

from collections.abc import Mapping

import numpy as np
import optree

from rlnb.backend.compiler import internals
from rlnb.backend.compiler.numpy_graph import NumpyFunction
from rlnb.backend.frameworks import Nest, tf


class LiveWeights:
    """Keeps a `NumpyFunction` bound to the present values of its variables, which are on the CPU.

    It is never told of a change. It reads the variables each time, so it does not matter who has
    written to them. Nor does it keep a view of one, which TensorFlow would have to copy to write.
    """

    def __init__(self, function: NumpyFunction, variables: Mapping[str, tf.Variable]) -> None:
        self._function = function
        self._paths = sorted(function.paths)
        self._read = internals.reader([variables[path] for path in self._paths])
        self._bound: bytes | None = None

    def follow(self) -> None:
        values = self._read()
        now = b"".join(values)
        if now != self._bound:
            self._bound = None  # in case of an interrupt
            self._function.bind({k: x.numpy() for k, x in zip(self._paths, values, strict=True)})
            self._bound = now


def agree(ours: Nest, theirs: Nest) -> bool:
    """Whether two results have the same form, and differ by no more than rounding."""

    def close(a: np.ndarray, b: np.ndarray) -> bool:
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return False
        if a.dtype.kind != "f":
            return np.array_equal(a, b)
        return np.allclose(a, b, rtol=1e-3, atol=1e-4, equal_nan=True)

    return all(optree.tree_leaves(optree.tree_map(close, ours, theirs)))
