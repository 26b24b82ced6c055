"""The values in an environment that can be settings, by names such as "price" or "cfg__level"."""

import dataclasses
import difflib
import inspect
from collections.abc import Collection, Iterator
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from rlnb.adapters.constructors import arguments_of
from rlnb.adapters.contents import Item, Path, Step, is_under, parts_in
from rlnb.adapters.copying import layers
from rlnb.adapters.gym_view import GymView
from rlnb.adapters.identify import ONLOOKERS
from rlnb.adapters.places import Special, is_named_tuple, read
from rlnb.backend.checks import Number, check_argument, flag, plain_data, text
from rlnb.backend.code import is_library, module_of
from rlnb.backend.frameworks import tf
from rlnb.envs.tensor_env import TensorEnv
from rlnb.records.families import FAMILY

_DEEPEST = 4
_MOST_NUMBERS = 10_000  # in an array that is one setting
_MOST_SHOWN = 30  # names, in a message
_BASES = gym.Env, gym.Wrapper, VectorEnv, TensorEnv
# What every environment has, such as its spaces, is no parameter of one task.
_OF_ANY_TASK = {name for base in _BASES for name in (*dir(base), *base.__annotations__)} | {"env"}


class Parameter(NamedTuple):
    path: Path  # from the outermost wrapper
    value: object  # as the environment holds it

    @property
    def plain(self) -> object:
        """The value as a setting holds it."""
        return as_setting(self.value)

    def converted(self, name: str, value: object) -> object:
        """A setting's value in the form that the environment holds, or an error."""
        own, name = self.plain, FAMILY + name
        if own is None or value is None:
            return value
        if isinstance(own, tuple):
            if not isinstance(value, tuple):
                raise ValueError(f"{name} must be a list, as it is {self.value!r}; got {value!r}.")
        elif isinstance(own, bool):
            value = check_argument(name, value, flag)
        elif isinstance(own, str):
            value = check_argument(name, value, text)
        elif value not in (np.inf, -np.inf):
            number = check_argument(name, value, Number(-np.inf))
            value = int(number) if isinstance(own, int) and number.is_integer() else number
        return _like(self.value, value)


def as_setting(value: object) -> object:
    """A value of an environment as a setting holds it. Raises ValueError if none can."""
    if isinstance(value, tf.Tensor):
        value = value.numpy()
    is_large = isinstance(value, np.ndarray) and value.size > _MOST_NUMBERS
    is_large |= isinstance(value, list | tuple) and len(value) > _MOST_NUMBERS
    if is_large or is_named_tuple(value):
        raise ValueError("a small value")
    return plain_data(value)


def _like(own: object, value: object) -> object:
    """The value in the same kind of container, and with the same precision where that holds it."""
    if isinstance(own, tf.Tensor):
        return tf.constant(_like(own.numpy(), value))
    if isinstance(own, np.ndarray | np.generic):
        array = np.array(value)
        if np.can_cast(array.dtype, own.dtype, "same_kind") and own.dtype.kind in "fi":
            array = array.astype(own.dtype)
        return array if isinstance(own, np.ndarray) else array[()]
    if isinstance(own, list) and isinstance(value, tuple):
        return [_like(own[0], item) if own else item for item in value]
    return value


def parameters_in(env: object, state: Collection[Path] = ()) -> dict[str, Parameter]:
    """All but the `state`. Where a wrapper has a name too, it means the task's own."""
    found: dict[str, Parameter] = {}
    for depth, layer in reversed(list(enumerate(layers(env)))):
        if type(layer) in ONLOOKERS:
            continue
        start: Path = ("env",) * depth
        if isinstance(layer, GymView):
            layer, start = layer.tensor_env, (*start, "tensor_env")
        for path, value in _values_in(layer, (), seen=(id(layer),)):
            name = "__".join(str(step.key) if isinstance(step, Item) else step for step in path)
            if not is_under((*start, *path), state):
                found.setdefault(name, Parameter((*start, *path), value))
    return found


def _values_in(holder: object, path: Path, seen: tuple[int, ...]) -> Iterator[tuple[Path, object]]:
    for step, value in _parts_of(holder).items():
        try:
            as_setting(value)
        except ValueError:
            if len(path) < _DEEPEST and id(value) not in seen and not isinstance(value, _BASES):
                yield from _values_in(value, (*path, step), (*seen, id(value)))
        else:
            yield (*path, step), value


def _parts_of(holder: object) -> dict[Step, object]:
    """What it holds under a public name, and what its constructor takes and does not keep."""
    if isinstance(holder, dict):
        return {Item(key): value for key, value in holder.items() if isinstance(key, str)}
    if isinstance(holder, list):
        return {Item(index): value for index, value in (parts_in(holder) or {}).items()}
    if is_named_tuple(holder):
        return dict(zip(holder._fields, holder, strict=True))
    is_open = isinstance(holder, _BASES) or dataclasses.is_dataclass(holder)
    if callable(holder) or not (is_open or parts_in(holder) is not None):
        return {}

    parts: dict[Step, object] = dict(arguments_of(holder).items())
    is_gymnasiums_wrapper = isinstance(holder, gym.Wrapper) and is_library(module_of(holder))
    for name in () if is_gymnasiums_wrapper else dir(holder):  # the rest of that is bookkeeping
        declared = inspect.getattr_static(holder, name, None)
        is_read_only = isinstance(declared, property) and declared.fset is None
        if is_read_only or _is_computed(declared):
            parts.pop(name, None)
        elif not name.startswith("_") and name not in _OF_ANY_TASK:
            parts[name] = read(holder, (name,))
    hidden = _OF_ANY_TASK if isinstance(holder, _BASES) else ()
    return {k: x for k, x in parts.items() if k not in hidden and x is not Special.ABSENT}


def _is_computed(declared: object) -> bool:
    """Whether it is a method or a cached property, which reading would run or bind."""
    return hasattr(declared, "__get__") and not hasattr(declared, "__set__")


def unknown(task: str, name: str, names: Collection[str]) -> TypeError:
    """The error for a name that the task does not have."""
    listed = ", ".join(FAMILY + each for each in sorted(names)[:_MOST_SHOWN])
    if len(names) > _MOST_SHOWN:
        listed += f" and {len(names) - _MOST_SHOWN} more"
    close = difflib.get_close_matches(name, names, n=1)
    hint = f" Did you mean {FAMILY}{close[0]}?" if close else ""
    has = f"It has {listed}." if names else "It has none: keep one in an attribute, as self.price."
    return TypeError(f"{task} has no parameter for {FAMILY}{name}.{hint} {has}")
