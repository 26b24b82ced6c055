"""Runs a program in NumPy, on the values that its variables have at each call."""

from collections.abc import Mapping

import numpy as np
import optree

from rlnb.backend.compiler import internals
from rlnb.backend.compiler.numpy_graph import NumpyFunction
from rlnb.backend.compiler.program import Program
from rlnb.backend.frameworks import Nest, tf


class LiveFunction:
    """A `NumpyFunction` that follows its variables, which are on the CPU.

    It is never told of a change. It reads the variables each time, so it does not matter who has
    written to them. Nor does it keep a view of one, which TensorFlow would have to copy to write.
    """

    def __init__(self, function: NumpyFunction, variables: Mapping[str, tf.Variable]) -> None:
        self._function = function
        self.look_ahead = function.look_ahead
        self._paths = list(function.graph.variables)
        self._read = internals.reader([variables[path] for path in self._paths])
        self._bound: bytes | None = None

    def __call__(self, *arguments: Nest) -> Nest:
        values = self._read()
        now = b"".join(values)
        if now != self._bound:
            self._bound = None  # in case of an interrupt
            self._function.bind({k: x.numpy() for k, x in zip(self._paths, values, strict=True)})
            self._bound = now
        return self._function(*arguments)

    def agrees_with(self, program: Program, example: tuple[Nest, ...], ahead: bool) -> bool:
        """Whether it gives what the program's own Python does. Each graph has to show that once."""
        graph = self._function.graph
        if graph.verified:
            return True
        if ahead:
            self.look_ahead(example[-1][None])
        ours = self(*example[:-1], 0) if ahead else self(*example)
        try:
            theirs = program.run_eagerly(example)
        except tf.errors.OpError:  # such as for an index that is out of range, which XLA clips
            return False
        graph.verified = all(optree.tree_leaves(optree.tree_map(_close, ours, theirs)))
        return graph.verified


def _close(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether they have the same form, and differ by no more than rounding."""
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if a.dtype.kind != "f":
        return np.array_equal(a, b)
    return np.allclose(a, b, rtol=1e-3, atol=1e-4, equal_nan=True)
