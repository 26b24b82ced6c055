"""Lets a TensorFlow graph call a Python object, such as a replay memory in a file."""

import itertools
import re
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import optree

from rlnb.backend.frameworks import Nest, Tensor, tf

_numbers = itertools.count()
_objects: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_errors: dict[int, Exception] = {}


def register(target: object) -> int:
    """A number for the object. Graphs are shared between agents, so they get it as an input."""
    number = next(_numbers)
    _objects[number] = target
    return number


def call_python(
    function: Callable[..., Nest], number: Tensor, *arguments: Nest, like: Nest
) -> Nest:
    """`function(the object, *arguments)` on NumPy arrays. Its result is shaped `like` this."""
    leaves, structure = optree.tree_flatten(arguments)
    examples, result_structure = optree.tree_flatten(like)

    def run(number: Any, *values: Any) -> list[np.ndarray]:
        result = function(_objects[int(number)], *structure.unflatten(map(np.asarray, values)))
        parts = result_structure.flatten_up_to(result)
        return [np.asarray(x, e.dtype) for x, e in zip(parts, examples, strict=True)]

    def run_in_graph(*values: Any) -> list[np.ndarray]:
        try:
            return run(*values)
        except Exception as error:  # TensorFlow keeps only an error's text
            key = next(_numbers)
            _errors[key] = error
            raise RuntimeError(f"rlnb error {key}") from None

    if tf.executing_eagerly():
        return result_structure.unflatten(map(tf.constant, run(number.numpy(), *leaves)))
    results = tf.numpy_function(run_in_graph, [number, *leaves], [e.dtype for e in examples])
    shaped = zip(results if examples else (), examples, strict=True)
    return result_structure.unflatten(tf.ensure_shape(x, e.shape) for x, e in shaped)


def original_error(error: Exception) -> Exception:
    """The error that Python raised, if that is what stopped a graph."""
    found = re.search(r"rlnb error (\d+)", str(error))
    return _errors.pop(int(found[1]), error) if found else error
