"""Summarises everything that tracing would bake into a program.

Tracing freezes each Python value that the code reads. A program is therefore looked up by a
fingerprint of the user's code and of all it can reach (globals, closures, attributes), and a
changed global gives a new program instead of a stale one. The code of installed libraries is taken
as fixed. Of their objects, the attributes count whose names appear in the user's code.
"""

import array
import collections
import dataclasses
import functools
import hashlib
import os
import pickle
import sys
import types
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.runtime.backend import keras, tf
from rlnb.runtime.code import globals_read, is_library, module_of, names_in
from rlnb.runtime.state import Stateful

_SCALARS = (types.NoneType, bool, int, float, complex, str, bytes, range, np.generic)
_SEQUENCES = (list, collections.deque, collections.UserList, array.array, bytearray)


class IfRead(dict[str, Any]):
    """Values that count only if the user's code has their names in it."""


class Identity:
    """Equal only for the same object, which it keeps alive so that its id cannot be reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.value is self.value


def fingerprint(value: object, passed: Collection[tf.Variable] = ()) -> Hashable:
    """A hashable value that changes when tracing `value` could give another program.

    The variables in `passed` are arguments of that program, so only their shapes count.
    """
    walk = _Walk(passed)
    whole, parts = walk.visit(value), walk.named_parts()
    return (whole, parts) if parts else whole


def _users_members(cls: type) -> list[tuple[str, Any]]:
    """What the user has put in a class: all of their own, and their patches to one of ours."""
    members = vars(cls).items()
    if not is_library(cls.__module__):
        methods = {k for k, v in members if type(v) is types.FunctionType and k != "__init__"}
        return [(k, v) for k, v in members if not k.startswith(("__", "_abc_")) or k in methods]
    if cls.__module__.startswith("rlnb."):
        functions = ((k, v) for k, v in members if type(v) is types.FunctionType)
        return [(k, v) for k, v in functions if not is_library(v.__module__ or "")]
    return []


class _Walk:
    def __init__(self, passed: Collection[tf.Variable]) -> None:
        self.passed = {id(variable): i for i, variable in enumerate(passed)}
        self.seen: dict[Identity, int] = {}
        self.names: set[str] = set()  # that appear in the user's code
        self.by_name: list[dict[str, Any]] = []  # the attributes of libraries' objects

    def each(self, values: Iterable[object]) -> Hashable:
        return tuple(map(self.visit, values))

    def named_parts(self) -> Hashable:
        """Visiting one may turn up more code, and so more names."""
        found: dict[tuple[int, str], Hashable] = {}
        while unread := [
            (i, name)
            for i, attributes in enumerate(self.by_name)
            for name in attributes
            if (name in self.names or name.lstrip("_") in self.names) and (i, name) not in found
        ]:
            found |= {(i, name): self.visit(self.by_name[i][name]) for i, name in unread}
        return tuple(found.items())

    def visit(self, value: Any) -> Hashable:
        if isinstance(value, _SCALARS):
            return repr(value)
        if type(value) is tuple:
            return "tuple", self.each(value)
        if id(value) in self.passed:
            return "variable", self.passed[id(value)]
        if isinstance(value, tf.Variable | keras.Variable):  # read afresh on each run
            return Identity(value)
        if isinstance(value, tuple):
            return self.visit(type(value)), self.each(value)
        if isinstance(value, np.ndarray) or (
            isinstance(value, tf.Tensor) and hasattr(value, "numpy")
        ):
            x = np.asarray(value)
            whole = (
                self.each(x.flat) if x.dtype == object else hashlib.blake2b(x.tobytes()).digest()
            )
            return x.dtype.str, x.shape, whole
        if isinstance(value, tf.Tensor):  # left over from an earlier trace: no program can read it
            return None
        if Identity(value) in self.seen:
            return self.seen[Identity(value)]
        self.seen[Identity(value)] = len(self.seen)
        return self.container(value)

    def container(self, value: Any) -> Hashable:
        if isinstance(value, IfRead):
            return self.by_name.append(value)  # type: ignore[func-returns-value]
        if isinstance(value, (Mapping, set, frozenset, *_SEQUENCES)):
            items = list(value.items() if isinstance(value, Mapping) else value)
            own = None if is_library(module_of(value)) else self.whole(value)
            return type(value), self.each(items), own
        if isinstance(value, types.FunctionType):
            return self.function(value)
        if isinstance(value, types.MethodType):
            return self.each([value.__func__, value.__self__])
        if isinstance(value, types.BuiltinMethodType):  # such as a dict's `get`
            return value.__qualname__, self.visit(value.__self__)
        if isinstance(value, staticmethod | classmethod):
            return self.visit(value.__func__)
        if isinstance(value, property):
            return self.visit(value.fget)
        if isinstance(value, functools.partial):
            return self.each([value.func, value.args, value.keywords])
        if isinstance(value, types.GenericAlias):  # an inner function's annotation, say `Figures`
            return self.each([value.__origin__, value.__args__])
        if isinstance(value, type):
            return value, self.each(item for c in value.__mro__ for item in _users_members(c))
        if isinstance(value, types.ModuleType):
            if not is_library(value.__name__):
                self.by_name.append(dict(vars(value)))
            return value
        if isinstance(value, gym.Space):
            fields = "shape", "low", "high", "n", "nvec", "start", "spaces"
            return str(value.dtype), self.each(getattr(value, f, None) for f in fields)
        if hasattr(type(value), "trait_values"):  # a widget: code that reads one reads its value
            return Identity(value), self.visit(getattr(value, "value", None))
        if module_of(value).startswith("pandas"):
            return hashlib.blake2b(
                pickle.dumps(getattr(value, "to_dict", lambda: value)())
            ).digest()
        if isinstance(value, Stateful) and (facts := value.traced_facts()) is not None:
            return self.each([type(value), facts])
        plain = dataclasses.is_dataclass(value) or isinstance(value, types.SimpleNamespace)
        large = isinstance(value, Stateful | keras.Layer | gym.Env)
        if not large and (plain or not is_library(module_of(value))):
            return self.whole(value)
        attributes = dict(getattr(value, "__dict__", {}))
        self.by_name.append(attributes)
        inside = [attributes.get(name) for name in ("env", "__wrapped__", "_python_function")]
        return Identity(value), self.each([type(value), *inside])

    def whole(self, value: Any) -> Hashable:
        slots = [name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ())]
        values = [getattr(value, name, None) for name in slots if not name.startswith("__")]
        return self.each([type(value), getattr(value, "__dict__", None), values])

    def function(self, function: types.FunctionType) -> Hashable:
        if is_library(function.__globals__.get("__name__", "")):
            return function, self.visit(getattr(function, "__wrapped__", None))
        self.names.update(names := names_in(function.__code__))
        read = list(globals_read(function, closure=True).items())
        # It may import a module of the user's own, or ask for an environment variable.
        modules = [name for name in function.__code__.co_names if name in sys.modules]
        read += [(name, sys.modules[name]) for name in modules if not is_library(name)]
        if {"environ", "getenv"} & {*names}:
            read.append(("environ", dict(os.environ)))
        own = [function.__defaults__, function.__kwdefaults__, vars(function)]
        return function.__code__, self.each(own + read)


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
        part = type(part.value) if isinstance(part, Identity) else part
        return getattr(part, "__qualname__", getattr(part, "__name__", part))

    return hashlib.blake2b(repr(lasting(fingerprint(value))).encode(), digest_size=8).hexdigest()
