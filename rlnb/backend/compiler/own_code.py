"""What rlnb's own modules hold at this moment. A reader may patch one, as an experiment."""

import functools
import hashlib
import sys
import types
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rlnb.backend.cache import digest
from rlnb.backend.code import code_digest, is_library
from rlnb.backend.compiler.safe_list import SCALARS, may_be_traced
from rlnb.backend.compiler.watch import Watch

_NOTES = {"__file__", "__cached__", "__doc__"}
_NOT_TRACED = "rlnb.training.learning"  # it only calls programs


class OwnCode(NamedTuple):
    digests: dict[str, str]  # by module
    has_users_code: bool  # if so, the digests do not cover what that code reads

    def agrees_with(self, earlier: Mapping[str, str]) -> bool:
        """Whether the modules that both have are the same. Others may load at any time."""
        return all(earlier.get(module, now) == now for module, now in self.digests.items())


class _Reading:
    """What the modules held at one time, and the means to tell quickly whether they still do."""

    def __init__(self) -> None:
        self._watch = Watch()  # of each table and array that was read
        self._has_users_code = False
        self._loaded = len(sys.modules)
        digests = {}
        for name, module in _traced_modules().items():
            if getattr(module.__spec__, "_initializing", False):
                self._loaded = 0  # so that it is read once it is whole
            else:
                digests[name] = self._digest(module)
        self.found = OwnCode(digests, self._has_users_code)

    def still_holds(self) -> bool:
        if (loaded := len(sys.modules)) != self._loaded:
            if _traced_modules().keys() != self.found.digests.keys():
                return False
            self._loaded = loaded  # only other libraries' modules have come
        return self._watch.sees_no_change()

    def _digest(self, module: types.ModuleType) -> str:
        self._name = module.__name__
        members = self._members(vars(module))
        if hasattr(module, "__path__"):  # a package takes up its modules' names as they are used
            members = [(k, x) for k, x in members if not _is_own(vars(module)[k], k)]
        return digest(members)

    def _members(
        self, table: Mapping[Any, Any], constant: bool = False
    ) -> list[tuple[Any, object]]:
        self._watch.add_view(table.values())
        members = dict(table)
        found = []
        for name, value in members.items():
            held = self._held(value, constant or name.isupper())
            if held is not None and name not in _NOTES:
                found.append((self._held(name, constant), held))
        return found

    def _held(self, value: Any, constant: bool) -> object:
        """A description of code or plain data. Dicts count only under a constant's name."""
        if isinstance(value, property):
            return self._held(value.fget, constant)
        if isinstance(value, staticmethod | classmethod):
            return self._held(value.__func__, constant)
        if isinstance(value, functools.partial):
            return self._held((value.func, *value.args, *value.keywords.items()), constant)
        if isinstance(value, types.FunctionType):
            self._has_users_code |= not is_library(value.__globals__.get("__name__", ""))
            return value.__qualname__, code_digest(value.__code__)
        if isinstance(value, type):
            self._has_users_code |= not is_library(value.__module__)
            is_defined_here = value.__module__ == self._name
            return self._members(vars(value)) if is_defined_here else value.__qualname__
        if isinstance(value, dict) and constant:
            return self._members(value, constant)
        if isinstance(value, tuple):
            return [self._held(part, constant) for part in value]
        if isinstance(value, np.ndarray):
            self._watch.add(value)
            return hashlib.blake2b(value.tobytes()).digest()
        return value if isinstance(value, SCALARS) else None


def _traced_modules() -> dict[str, types.ModuleType]:
    modules = list(sys.modules.items())  # a list, as another thread may load more
    return {name: x for name, x in modules if may_be_traced(name) and name != _NOT_TRACED}


def _is_own(value: object, name: str) -> bool:
    """Whether it is rlnb's own function or class of this name."""
    is_ours = str(getattr(value, "__module__", "")).startswith("rlnb.")
    return is_ours and getattr(value, "__name__", None) == name


_last_reading = functools.cache(_Reading)


def own_code() -> OwnCode:
    if not _last_reading().still_holds():
        _last_reading.cache_clear()
    return _last_reading().found
