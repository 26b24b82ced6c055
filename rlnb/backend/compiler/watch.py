"""Tells in microseconds that nothing has changed, where a fingerprint takes a millisecond.

A watch does not describe anything. It keeps what some dicts, lists and objects hold, and looks
whether they still hold the very same things.
"""

import collections
import functools
import operator
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from rlnb.backend.code import attributes_of, is_library, module_of
from rlnb.backend.compiler.references import values_named

_CHANGEABLE = list, set, collections.deque, bytearray


class Watch:
    """Watches each thing from the moment that it is added."""

    def __init__(self) -> None:
        self._views: list[Iterable[object]] = []
        self._held: list[object] = []  # what those showed
        self._classes: list[Iterable[object]] = []  # views of the members of rlnb's own
        self._members: list[object] = []  # what those showed
        self._tables: list[dict[str, Any]] = []  # one for each of the keys
        self._keys: list[str] = []
        self._entries: list[object] = []  # what those keys had
        self._arrays: list[tuple[np.ndarray, bytes]] = []

    def add(self, thing: object) -> None:
        """Watch what it holds itself: its items and attributes, but not what those hold in turn."""
        if isinstance(thing, np.ndarray):
            self._add_array(thing)
        elif isinstance(thing, dict):
            self.add_view(thing.keys())
            self.add_view(thing.values())
        elif isinstance(thing, _CHANGEABLE):
            self.add_view(thing)
        elif isinstance(thing, types.FunctionType):
            self.add_view(_Calling(_used_by, thing))

        if isinstance(thing, type) and str(thing.__module__).startswith("rlnb."):
            self._classes.append(vars(thing).values())
            self._members += vars(thing).values()
        elif not (isinstance(thing, type) or is_library(module_of(thing))):
            self.add_view(_Calling(_class_and_attributes, thing))  # which may be in slots
        elif hasattr(thing, "__dict__"):
            self.add_view(vars(thing).values())

    def add_view(self, view: Iterable[object]) -> None:
        """Watch a list, a dict's `values()`, or anything else that shows what it holds now."""
        self._views.append(view)
        self._held += view

    def add_entries(self, table: dict[str, Any], keys: Iterable[str]) -> None:
        """Watch those of these keys that a dict has. That is quicker, if it has many others."""
        for key in filter(table.__contains__, keys):
            self._tables.append(table)
            self._keys.append(key)
            self._entries.append(table[key])

    def _add_array(self, array: np.ndarray) -> None:
        if array.dtype == object:
            self.add_view(_Calling(np.ravel, array))
        else:
            self._arrays.append((array, array.tobytes()))

    def sees_no_change(self) -> bool:
        # Most of what is watched is rlnb's methods. For those, == means `is`, and is much quicker.
        try:
            if _shown_by(self._classes) != self._members:
                return False
        except ValueError:  # an array has taken the place of one
            return False
        now = _shown_by(self._views)
        if len(now) != len(self._held) or not all(map(operator.is_, now, self._held)):
            return False
        if not all(map(operator.is_, map(dict.get, self._tables, self._keys), self._entries)):
            return False
        return all(array.tobytes() == then for array, then in self._arrays)


def _shown_by(views: list[Iterable[object]]) -> list[object]:
    return functools.reduce(operator.iadd, views, [])


class _Calling:
    """A view of what `read(thing)` returns."""

    def __init__(self, read: Callable[[Any], Iterable[object]], thing: object) -> None:
        self._read, self._thing = read, thing

    def __iter__(self) -> Iterator[object]:
        return iter(self._read(self._thing))


def _used_by(function: types.FunctionType) -> list[object]:
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, *defaults, *values_named(function)]


def _class_and_attributes(thing: object) -> list[object]:
    attributes = attributes_of(thing)
    return [type(thing), *attributes, *attributes.values()]
