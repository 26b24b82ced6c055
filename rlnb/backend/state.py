"""Finds the variables that an object holds, by name.

Saving, forking and passing state into a compiled program all rest on this one walk, so a new
variable takes part in all three. It goes through `Stateful` objects, containers, the user's own
objects, and those of Keras and TensorFlow that own variables.
"""

import collections
import copy
import dataclasses
import functools
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
import optree

from rlnb.backend.code import attributes_of, is_library, put_attribute
from rlnb.backend.frameworks import Nest, keras, tf

T = TypeVar("T")
_CONTAINERS = dict, list, tuple, collections.deque
_NAMESPACES = types.SimpleNamespace, collections.UserDict, collections.UserList

# These keep their variables to themselves: no others can be put in their place.
OWNERS = (
    keras.Variable,
    keras.Layer,
    keras.Optimizer,
    keras.Metric,
    keras.random.SeedGenerator,
    tf.Module,
    tf.random.Generator,
)


class Stateful:
    """Marks an object of rlnb's whose attributes may hold variables."""

    not_state: ClassVar[tuple[str, ...]] = ()  # attributes that are not searched, and never copied
    lends_variables = False  # if so, its Keras models only compute, with variables that it holds

    def traced_facts(self) -> Any:
        """All that a program which uses this object bakes in. None if that cannot be told."""
        return vars(self)


_Kind = Literal["variable", "stateful", "built-in container", "other holder", "owner"]


def _classify(cls: type) -> _Kind | None:
    """None for a class whose objects are not searched."""
    if issubclass(cls, tf.Variable):
        return "variable"
    if issubclass(cls, Stateful):
        return "stateful"
    if cls in (dict, list, tuple):
        return "built-in container"
    if issubclass(cls, OWNERS):
        return "owner"
    module = str(cls.__module__)
    if issubclass(cls, _CONTAINERS + _NAMESPACES):
        return "other holder"
    if issubclass(cls, type) or module.startswith("rlnb."):
        return None
    return "other holder" if dataclasses.is_dataclass(cls) or not is_library(module) else None


_kind_of: Callable[[type], _Kind | None] = functools.lru_cache(1024)(_classify)


def _entries(item: object) -> dict[Any, Any]:
    """A container's items by key or position. It is a copy, because other threads may add more."""
    if isinstance(item, dict):
        return dict(item)
    return dict(enumerate(tuple(item))) if isinstance(item, _CONTAINERS) else {}


def _attributes(item: object) -> dict[str, Any]:
    """The attributes that may hold state."""
    if not isinstance(item, Stateful):
        return attributes_of(item)
    found = vars(item).copy()
    for name in item.not_state:
        found.pop(name, None)
    if item.lends_variables:
        return {name: x for name, x in found.items() if _kind_of(type(x)) != "owner"}
    return found


def owned_variables(owner: Any) -> list[tf.Variable]:
    """The variables of one of the `OWNERS`."""
    if isinstance(owner, keras.Variable):
        return [owner.value]
    listed = getattr(owner, "variables", ())
    unlisted = [x for x in vars(owner).values() if isinstance(x, tf.Variable)]
    return [x.value if isinstance(x, keras.Variable) else x for x in listed] + unlisted


def _inside(item: Any, kind: _Kind) -> Iterable[tuple[Any, Any]]:
    """What lies directly in it, each by its position, key or name."""
    if kind == "owner":
        return enumerate(owned_variables(item))
    if kind == "built-in container":
        return item.copy().items() if type(item) is dict else enumerate(tuple(item))
    attributes = [(name.lstrip("_"), part) for name, part in _attributes(item).items()]
    return attributes if kind == "stateful" else [*_entries(item).items(), *attributes]


def find(value: object, kind: type[T] | tuple[type, ...], everywhere: bool = True) -> dict[str, T]:
    """Everything of this kind under `value`, each by the first path that reaches it.

    Attributes of `Stateful` objects, and plain dicts, lists and tuples, are searched first. So a
    variable keeps its path when some other object comes to refer to it. Without `everywhere`,
    nothing else is searched.
    """
    found: dict[str, Any] = {}
    seen: set[int] = set()
    later: list[tuple[object, _Kind, str]] = []

    def keep(item: object, path: str) -> None:
        if path in found and everywhere:  # as the attributes `_count` and `count` share a path
            keep(found[path], f"{path}~")
        found[path] = item

    def search(parts: Iterable[tuple[Any, Any]], prefix: str) -> None:
        for step, item in parts:
            how = _kind_of(type(item))
            if how is None or id(item) in seen:
                continue
            seen.add(id(item))
            path = f"{prefix}{step}"
            if isinstance(item, kind):
                keep(item, path)
            if how == "variable":
                continue
            inner = "" if item is value else f"{path}/"
            if how in ("stateful", "built-in container"):
                search(_inside(item, how), inner)
            elif everywhere:
                later.append((item, how, inner))

    search([("", value)], "")
    for item, how, prefix in later:  # which grows meanwhile
        search(_inside(item, how), prefix)
    return found


def variables_of(value: object) -> dict[str, tf.Variable]:
    """Every variable under `value`, by a path such as "network/weights/0"."""
    return find(value, tf.Variable)


def copy_state(
    value: T,
    change: Callable[[tf.Variable], Any],
    copy_other: Callable[[Any], Any] = lambda item: item,
    stand_ins: Mapping[int, Any] | None = None,
) -> T:
    """A copy of `value` with each variable replaced by `change(variable)`.

    Whatever leads to a variable or a `Stateful` object is made anew. `copy_other` copies the rest,
    among them the `OWNERS`, but a `Stateful` object shares its plain attributes with its copy.
    `stand_ins` gives, by an object's id, what is to take its place.
    """
    made = dict(stand_ins or {})  # what is reached twice stays one object
    leading = _leading_to_state(value, made)

    def copied(item: Any, sharing: bool) -> Any:
        if id(item) in made:
            return made[id(item)]
        if id(item) not in leading:
            return item if sharing else made.setdefault(id(item), copy_other(item))
        if isinstance(item, tf.Variable):
            return made.setdefault(id(item), change(item))
        if isinstance(item, OWNERS):
            return made.setdefault(id(item), copy_other(item))
        if isinstance(item, tuple):
            parts = [copied(part, sharing) for part in item]
            return made.setdefault(id(item), tuple.__new__(type(item), parts))
        sharing = sharing or isinstance(item, Stateful)
        new = made[id(item)] = _shallow_copy(item)
        for key, part in _entries(item).items():
            new[key] = copied(part, sharing)
        for name, part in _attributes(item).items():
            put_attribute(new, name, copied(part, sharing))
        return new

    return copied(value, False)


def _leading_to_state(value: object, ends: Mapping[int, Any]) -> set[int]:
    """The ids of the objects under `value` that a copy must make anew or replace.

    Those are the variables, the `OWNERS`, the `Stateful` objects, the `ends`, and whatever holds
    one of them.
    """
    holders: dict[int, list[int]] = {id(value): []}
    state = []
    waiting = [value]
    while waiting:
        item = waiting.pop()
        kind = _kind_of(type(item))
        is_end = id(item) in ends or kind in ("variable", "owner")
        if is_end or kind == "stateful":
            state.append(id(item))
        if is_end or kind is None:
            continue
        for _, part in _inside(item, kind):
            if id(part) not in holders:
                waiting.append(part)
            holders.setdefault(id(part), []).append(id(item))

    leading: set[int] = set()
    while state:
        if (number := state.pop()) not in leading:
            leading.add(number)
            state += holders[number]
    return leading


def _shallow_copy(item: Any) -> Any:
    if isinstance(item, _CONTAINERS + _NAMESPACES):
        return copy.copy(item)
    new = object.__new__(type(item))  # past its constructor, and whatever it does on being copied
    if isinstance(item, Stateful):
        vars(new).update(vars(item))
    return new


def map_variables(value: T, change: Callable[[tf.Variable], Any]) -> T:
    """A shallow copy of `value` with each variable replaced, but for those of the `OWNERS`."""
    return copy_state(value, change)


def copy_variable(original: tf.Variable) -> tf.Variable:
    """A new variable with the same value, on the current device."""
    return tf.Variable(original.read_value(), trainable=original.trainable)


def clone(value: T) -> T:
    """A copy with variables of its own, on the current device."""
    return map_variables(value, copy_variable)


def variable(value: Any, dtype: Any = None) -> tf.Variable:
    """A variable that a `Descent` changes only if it is handed to one.

    Plain numbers become float32 or int64, as the rest of an algorithm's are.
    """
    if dtype is None and not tf.is_tensor(value):
        dtype = {"f": tf.float32, "i": tf.int64}.get(np.asarray(value).dtype.kind)
        value = np.asarray(value, dtype and dtype.as_numpy_dtype)
    return tf.Variable(value, dtype=dtype, trainable=False)


def value_of(kept: tf.Variable) -> np.ndarray:
    """The same as `kept.numpy()`, and several times as quick."""
    return tf.raw_ops.ReadVariableOp(resource=kept.handle, dtype=kept.dtype).numpy()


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
