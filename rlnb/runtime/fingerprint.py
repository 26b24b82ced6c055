"""Summarises everything that tracing would bake into a program.

Tracing freezes each Python value that the code reads. A program is therefore looked up by a
fingerprint of the user's code and of all it can reach (globals, closures, attributes), and a
changed global gives a new program instead of a stale one. Installed libraries are taken as fixed.
"""

import dataclasses
import functools
import hashlib
import sys
import types
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.runtime.backend import keras, tf
from rlnb.runtime.state import Stateful

_SCALARS = (types.NoneType, bool, int, float, str, bytes, np.generic)


@functools.cache
def is_library(module_name: str) -> bool:
    """Whether a module is installed code, as opposed to a notebook cell or the user's own file."""
    package = module_name.partition(".")[0]
    if package == "rlnb" or package in sys.stdlib_module_names:
        return True
    file = getattr(sys.modules.get(module_name), "__file__", None) or ""
    return package != "__main__" and ("site-packages" in file or "dist-packages" in file)


class _Identity:
    """Equal only for the same object, which it keeps alive so that its id cannot be reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def fingerprint(value: object) -> Hashable:
    """A hashable value that changes when tracing `value` could give another program."""
    return _Walk().visit(value)


def _names_in(code: types.CodeType) -> list[str]:
    inner = (c for c in code.co_consts if isinstance(c, types.CodeType))
    return [*code.co_names, *(name for c in inner for name in _names_in(c))]


def _users_members(cls: type) -> list[tuple[str, Any]]:
    """What the user has put in a class: all of their own, and their patches to one of ours."""
    members = vars(cls).items()
    if not is_library(cls.__module__):
        return [(k, v) for k, v in members if not k.startswith("__") or k == "__call__"]
    if cls.__module__.startswith("rlnb."):
        functions = ((k, v) for k, v in members if type(v) is types.FunctionType)
        return [(k, v) for k, v in functions if not is_library(v.__module__ or "")]
    return []


class _Walk:
    def __init__(self) -> None:
        self.seen: dict[_Identity, int] = {}

    def each(self, values: Iterable[object]) -> Hashable:
        return tuple(self.visit(value) for value in values)

    def visit(self, value: Any) -> Hashable:
        if isinstance(value, _SCALARS):
            return repr(value)
        if isinstance(value, tf.Variable | keras.Variable):  # read afresh on each run
            return _Identity(value)
        if isinstance(value, tuple):
            return self.visit(type(value)), self.each(value)
        if isinstance(value, np.ndarray) or (
            isinstance(value, tf.Tensor) and hasattr(value, "numpy")
        ):
            array = np.asarray(value)
            return array.dtype.str, array.shape, hashlib.blake2b(array.tobytes()).digest()
        if isinstance(value, tf.Tensor):  # left over from an earlier trace: no program can read it
            return None
        if _Identity(value) in self.seen:
            return self.seen[_Identity(value)]
        self.seen[_Identity(value)] = len(self.seen)
        return self.container(value)

    def container(self, value: Any) -> Hashable:
        if isinstance(value, Mapping):
            return self.each(list(value.items()))
        if isinstance(value, list | set | frozenset):
            return self.each(list(value))
        if isinstance(value, types.FunctionType):
            return self.function(value)
        if isinstance(value, types.MethodType):
            return self.each([value.__func__, value.__self__])
        if isinstance(value, staticmethod | classmethod):
            return self.visit(value.__func__)
        if isinstance(value, property):
            return self.visit(value.fget)
        if isinstance(value, functools.partial):
            return self.each([value.func, value.args, value.keywords])
        if isinstance(value, type):
            return value, self.each(item for c in value.__mro__ for item in _users_members(c))
        if isinstance(value, gym.Space):
            fields = "shape", "low", "high", "n", "nvec", "start", "spaces"
            return str(value.dtype), self.each(getattr(value, f, None) for f in fields)
        if isinstance(value, Stateful | keras.Layer):
            return _Identity(value), self.visit(type(value))
        if hasattr(value, "trait_values"):  # a widget: code that reads one reads its value
            return _Identity(value), self.visit(getattr(value, "value", None))
        plain = dataclasses.is_dataclass(value) or isinstance(value, types.SimpleNamespace)
        if plain or not is_library(type(value).__module__):
            slots = [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
            return self.each([type(value), getattr(value, "__dict__", None), slots])
        return _Identity(value)

    def function(self, function: types.FunctionType) -> Hashable:
        if is_library(function.__globals__.get("__name__", "")):
            return function, self.visit(getattr(function, "__wrapped__", None))
        names = _names_in(function.__code__)
        read = [function.__globals__[name] for name in names if name in function.__globals__]
        for cell in function.__closure__ or ():
            try:
                read.append(cell.cell_contents)
            except ValueError:  # not assigned yet
                read.append(None)
        # `settings.SCALE` reads from one of the user's own modules.
        for module in [m for m in read if isinstance(m, types.ModuleType)]:
            if not is_library(module.__name__):
                read += [vars(module)[name] for name in names if name in vars(module)]
        defaults = [function.__defaults__, function.__kwdefaults__]
        return function.__code__, self.each(defaults + read)


def lasting_digest(value: object) -> str:
    """Like a fingerprint, but the same in another process of this Python version.

    Of an object that a fingerprint knows only by identity, it has just the class.
    """

    def lasting(part: Any) -> Any:
        if isinstance(part, tuple):
            return [lasting(x) for x in part]
        if isinstance(part, frozenset):
            return sorted(map(repr, part))
        if isinstance(part, types.CodeType):
            return part.co_code, part.co_names, lasting(part.co_consts)
        part = type(part.value) if isinstance(part, _Identity) else part
        return getattr(part, "__qualname__", part)

    return hashlib.blake2b(repr(lasting(fingerprint(value))).encode(), digest_size=8).hexdigest()
