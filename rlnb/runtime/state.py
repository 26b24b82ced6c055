"""Finds the variables that an object holds, by name.

Saving, forking and passing state into a compiled program all rest on this one walk, so a new
variable on a `Stateful` object takes part in all three.
"""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

import optree

from rlnb.runtime.backend import Nest, tf

T = TypeVar("T")


class Stateful:
    """Marks an object whose attributes may hold `tf.Variable`s or other `Stateful` objects."""


def map_variables(value: T, change: Callable[[str, tf.Variable], tf.Variable]) -> T:
    """A shallow copy of `value` with each variable replaced by `change(path, variable)`."""

    def walk(item: Any, path: str) -> Any:
        if isinstance(item, tf.Variable):
            return change(path.lstrip("/"), item)
        if isinstance(item, Stateful):
            twin = copy.copy(item)
            for name, part in vars(item).items():
                vars(twin)[name] = walk(part, f"{path}/{name.lstrip('_')}")
            return twin
        if type(item) not in (dict, list, tuple):
            return item
        parts = item.copy() if type(item) is dict else dict(enumerate(item))  # threads may add more
        new = {key: walk(part, f"{path}/{key}") for key, part in parts.items()}
        if all(new[key] is part for key, part in parts.items()):
            return item
        return new if type(item) is dict else type(item)(new.values())

    return walk(value, "")


def variables_of(value: object) -> dict[str, tf.Variable]:
    """Every variable under `value`, by a path such as "network/weights/0"."""
    found: dict[int, tuple[str, tf.Variable]] = {}  # one reached twice keeps its first path
    map_variables(value, lambda path, v: found.setdefault(id(v), (path, v))[1])
    return dict(found.values())


def clone(value: T) -> T:
    """A copy with variables of its own, on the current device."""
    return map_variables(value, lambda _, v: tf.Variable(v.read_value(), trainable=v.trainable))


def assign(target: object, source: object, where: Any = None) -> None:
    """Give the variables of `target` the values of those of `source`, if `where` holds."""
    values = variables_of(source)
    for path, variable in variables_of(target).items():
        variable.assign(values[path] if where is None else tf.where(where, values[path], variable))


def variable(value: Any, dtype: Any = None) -> tf.Variable:
    """A variable that no gradient reaches."""
    return tf.Variable(value, dtype=dtype, trainable=False)


class Store(Stateful):
    """Keeps a nest of tensors in variables."""

    def __init__(self, nest: Nest) -> None:
        self._dtypes = tf.nest.map_structure(lambda x: x.dtype, nest)
        # int32 variables stay on the host, where they break compilation for a GPU.
        self.values = [
            variable(tf.cast(x, tf.int64) if x.dtype == tf.int32 else x)
            for x in tf.nest.flatten(nest)
        ]

    def read(self) -> Nest:
        dtypes = tf.nest.flatten(self._dtypes)
        values = [tf.cast(v.read_value(), d) for v, d in zip(self.values, dtypes, strict=True)]
        return tf.nest.pack_sequence_as(self._dtypes, values)

    def write(self, nest: Nest) -> None:
        for kept, value in zip(self.values, tf.nest.flatten(nest), strict=True):
            kept.assign(tf.cast(value, kept.dtype))


def paths_of(nest: Nest) -> Nest:
    """The nest with each leaf replaced by its path, written as `variables_of` writes it."""
    return optree.tree_map_with_path(lambda path, _: "/".join(map(str, path)), nest)
