"""Finds the variables that an object holds, by name.

Saving, forking and passing state into a compiled program all rest on this one walk, so a new
variable on a `Stateful` object takes part in all three.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import optree

from rlnb.runtime.backend import Nest, tf

T = TypeVar("T")
_PLAIN = {type(None), bool, int, float, str}  # not worth a call, as the walk precedes each predict


class Stateful:
    """Marks an object whose attributes may hold `tf.Variable`s or other `Stateful` objects."""

    def traced_facts(self) -> Any:
        """All that a program which uses this object bakes in. With None, it shares no program."""
        return vars(self)


def map_variables(value: T, change: Callable[[tf.Variable], Any]) -> T:
    """A shallow copy of `value` with each variable replaced by `change(variable)`."""
    made: dict[int, Any] = {}  # what is reached twice stays one object

    def walk(item: Any) -> Any:
        if id(item) in made:
            return made[id(item)]
        if isinstance(item, tf.Variable):
            return made.setdefault(id(item), change(item))
        if isinstance(item, Stateful):
            copy = made[id(item)] = object.__new__(type(item))
            vars(copy).update({name: walk(part) for name, part in _inside(item).items()})
            return copy
        parts = _inside(item)
        new = {key: walk(part) for key, part in parts.items()}
        if all(new[key] is part for key, part in parts.items()):
            return item
        return new if type(item) is dict else type(item)(new.values())

    return walk(value)


def find(value: object, kind: type[T]) -> dict[str, T]:
    """Everything of this kind under `value`, each by the first path that reaches it."""
    found: dict[str, T] = {}
    seen: set[int] = set()

    def walk(item: Any, path: str) -> None:
        if (is_object := isinstance(item, Stateful)) or isinstance(item, tf.Variable):
            if id(item) in seen:
                return
            seen.add(id(item))
            if isinstance(item, kind):
                found[path[1:]] = item
        for key, part in _inside(item).items():
            if type(part) not in _PLAIN:
                walk(part, f"{path}/{key.lstrip('_') if is_object else key}")

    walk(value, "")
    return found


def _inside(item: Any) -> dict[Any, Any]:
    """A copy, because other threads may add more."""
    if isinstance(item, Stateful):
        return vars(item).copy()
    if type(item) in (list, tuple):
        return dict(enumerate(item))
    return item.copy() if type(item) is dict else {}


def variables_of(value: object) -> dict[str, tf.Variable]:
    """Every variable under `value`, by a path such as "network/weights/0"."""
    return find(value, tf.Variable)


def clone(value: T) -> T:
    """A copy with variables of its own, on the current device."""
    return map_variables(value, lambda v: tf.Variable(v.read_value(), trainable=v.trainable))


def variable(value: Any, dtype: Any = None) -> tf.Variable:
    """A variable that a `Descent` changes only if it is handed to one.

    Plain numbers become float32 or int64, as the rest of an algorithm's are.
    """
    if dtype is None and not tf.is_tensor(value):
        dtype = {"f": tf.float32, "i": tf.int64}.get(np.asarray(value).dtype.kind)
        value = np.asarray(value, dtype and dtype.as_numpy_dtype)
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
