"""Digests of what objects hold, which are the same for a copy and in another process.

The user's classes and functions count by their code and by what it reads, and a library's by their
names. Random generators and what is only for drawing count as nothing.
"""

import functools
import hashlib
import inspect
import re
import sys
import types
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rlnb.adapters.contents import Step, holders_of, is_for_drawing, walk
from rlnb.adapters.copying import GENERATORS
from rlnb.backend.code import attributes_of, closure_of, is_library, module_of
from rlnb.backend.compiler.references import references
from rlnb.backend.frameworks import keras, tf
from rlnb.backend.state import Stateful, variables_of
from rlnb.records.task_identity import CODE_MARK, DIGEST_MARK, LIBRARY_MARK

DEEPEST = 3  # names in a path, after the first
_WIDEST = 100  # entries of a dict or an object that each get a path
_PLAIN = {type(None), bool, int, float, complex, str, bytes, range}


class _Node(NamedTuple):
    """An object taken apart: what it says by itself, and the objects inside it."""

    label: str
    named: Mapping[Any, Any] = {}  # by a string
    listed: Collection[Any] = ()
    data: np.ndarray | None = None
    mark: str = ""  # if an upgrade may change it


class Digests:
    """Reads objects into `parts`, a number or a digest for each path.

    The `owners` are not looked into when something refers back to them. `drawing` has the paths
    that hold a window or a figure. `sizes` has the bytes of each object that was reached, by id.
    """

    def __init__(self, owners: Iterable[object] = ()) -> None:
        self.parts: dict[str, str] = {}
        self.drawing: set[str] = set()
        self.sizes: dict[int, int] = {}
        self._held: list[object] = []  # so that no id is used again
        self._owners = frozenset(map(id, owners))
        self._nodes: dict[int, _Node] = {}  # of the objects that have a path, by id
        self._hashed: dict[int, bytes] = {}  # of arrays, as several paths may lead to one

    def add(self, name: str, value: object) -> None:
        """Read a value, and the named parts near its top, whose paths then start with `name`."""
        values = walk(value, self._named_parts, most_steps=DEEPEST - 1)
        containers = {path[:-1] for path in values if path}
        for path, part in values.items():
            stops = self._owners | holders_of(path, values)
            if id(part) not in stops:
                self._note(".".join(map(str, [name, *path])), part, stops, path in containers)

    def _named_parts(self, value: object) -> Mapping[Step, object] | None:
        if id(value) in self._owners or is_for_drawing(value):
            return None
        named = self._node(value).named
        return named if len(named) <= _WIDEST else None

    def _node(self, value: object) -> _Node:
        if id(value) not in self._nodes:
            self._held.append(value)
            self._nodes[id(value)] = _taken_apart(value)
        return self._nodes[id(value)]

    def _note(self, path: str, value: object, stops: frozenset[int], is_container: bool) -> None:
        """The named parts of a container have paths of their own, so its digest leaves them out."""
        if isinstance(value, np.number | np.bool_):
            value = value.item()
        if value is None or isinstance(value, GENERATORS):
            return
        if type(value) in (bool, int, float):
            self.parts[path] = repr(value).removesuffix(".0")
        elif is_for_drawing(value):
            self.drawing.add(path)
        else:
            node = self._node(value)
            if is_container:
                node = node._replace(named={})
            self.parts[path] = self._digest(path, value, node, stops)

    def _digest(self, path: str, value: object, node: _Node, stops: frozenset[int]) -> str:
        """It keeps a stack of its own, as a chain of objects may be too long for Python's."""
        digest = hashlib.sha256()
        numbers: dict[int, int] = {}  # of the objects that have been met, to end a circle
        waiting = [value]
        marks = set()
        while waiting:
            item = waiting.pop()
            if type(item) in _PLAIN:
                digest.update(f"{item!a},".encode())
                continue
            if id(item) in stops or id(item) in numbers:
                digest.update(f"again {numbers.get(id(item))},".encode())
                continue
            if is_for_drawing(item):
                self.drawing.add(path)
                continue
            self._held.append(item)
            self.sizes[id(item)] = _size(item)
            if type(item) is not tuple:  # whether equal tuples are one object is up to Python
                numbers[id(item)] = len(numbers)
            inside = node if item is value else _taken_apart(item)
            marks.add(inside.mark)
            digest.update(ascii((inside.label, [*inside.named], len(inside.listed))).encode())
            if inside.data is not None:
                digest.update(self._hash_of(item, inside.data))
            waiting += [*inside.named.values(), *inside.listed]
        return DIGEST_MARK + digest.hexdigest()[:16] + "".join(sorted(marks))

    def _hash_of(self, owner: object, data: np.ndarray) -> bytes:
        if id(owner) not in self._hashed:
            as_bytes = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
            self._hashed[id(owner)] = hashlib.sha256(as_bytes.data).digest()
        return self._hashed[id(owner)]


def digest_of(value: object) -> str:
    contents = Digests()
    contents.add("value", [value])
    return contents.parts["value"]


def uncached_attributes(value: object) -> dict[str, Any]:
    """An object's own, in order, without the results that a `cached_property` has kept."""
    found = attributes_of(value)
    for cls in type(value).__mro__:
        for name, member in vars(cls).items():
            if isinstance(member, functools.cached_property):
                found.pop(name, None)
    return dict(sorted(found.items()))


def members_of(cls: type) -> dict[str, Any]:
    """What the user has written in a class and its bases. An overridden one has its base's name."""
    found: dict[str, Any] = {}
    for base in cls.__mro__:
        if is_library(base.__module__):
            continue
        for name, member in vars(base).items():
            is_pythons = name.startswith(("__", "_abc_")) and not inspect.isfunction(member)
            if not is_pythons:
                found[f"{base.__name__}'s {name}" if name in found else name] = member
    return dict(sorted(found.items()))


def _size(value: object) -> int:
    if isinstance(value, np.ndarray):
        return 0 if isinstance(value, np.memmap) else value.nbytes
    # A frame's memory is counted in its columns.
    if isinstance(value, pd.DataFrame | pd.Series | pd.Index | type):
        return 0
    return sys.getsizeof(value)


def _taken_apart(value: Any) -> _Node:
    if type(value) in _PLAIN:
        return _Node(type(value).__name__, listed=[value])
    if isinstance(value, GENERATORS):
        return _Node("generator")
    node = _code(value) or _collection(value) or _numbers(value)
    if node is None:
        return _object(value)
    if isinstance(value, type | keras.Layer | Stateful) or is_library(module_of(value)):
        return node
    # The user's subclass of something like a list may hold more.
    return node._replace(listed=[*node.listed, type(value), uncached_attributes(value)])


def _code(value: Any) -> _Node | None:
    if isinstance(value, type):
        return _Node(f"class {value.__name__}", members_of(value))
    if isinstance(value, types.FunctionType):
        return _function(value)
    if isinstance(value, types.CodeType):
        constants = value.co_consts
        return _Node("code", listed=[value.co_code, value.co_names, constants], mark=CODE_MARK)
    if isinstance(value, types.ModuleType):
        return _Node(f"module {value.__name__}")
    if isinstance(value, types.MethodType):
        return _Node("method", listed=[value.__func__, value.__self__])
    if isinstance(value, staticmethod | classmethod):
        return _Node("method", listed=[value.__func__])
    if isinstance(value, property):
        return _Node("property", listed=[value.fget, value.fset])
    return None


def _function(function: types.FunctionType) -> _Node:
    if is_library(function.__globals__.get("__name__", "")):
        enclosed = list(closure_of(function).values())
        return _Node(function.__qualname__, listed=enclosed, mark=LIBRARY_MARK)

    # It reads the same as it would for a traced program's fingerprint.
    named = references(function.__code__)
    known = function.__globals__
    read = {name: known[name] for name, *_ in named.globals if name in known}
    read |= closure_of(function)
    read.pop("__class__", None)  # which `super()` reads
    for name, module in list(read.items()):
        if isinstance(module, types.ModuleType) and not is_library(module.__name__):
            read[name] = {key: x for key, x in vars(module).items() if key in named.names}
    code = [function.__code__, function.__defaults__, function.__kwdefaults__]
    return _Node("function", dict(sorted(read.items())), code)


def _numbers(value: Any) -> _Node | None:
    """Arrays, frames and networks."""
    if isinstance(value, np.memmap) and value.filename:  # it may be far larger than the memory
        return _Node(f"file {value.filename} {value.offset} {value.dtype} {value.shape}")
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        label = f"array {array.dtype} {array.shape}"
        if array.dtype.hasobject:
            return _Node(label, listed=array.ravel().tolist())
        return _Node(label, data=array)
    if isinstance(value, pd.DataFrame):
        columns = [column for _, column in value.items()]
        return _Node("frame", listed=[value.columns, value.index, *map(_column, columns)])
    if isinstance(value, pd.Series):
        return _Node("series", listed=[value.index, _column(value)])
    if isinstance(value, pd.RangeIndex):
        return _Node(f"index {value.start} {value.stop} {value.step}")
    if isinstance(value, pd.Index):
        return _Node("index", listed=[_column(value)])
    if isinstance(value, tf.Variable | tf.Tensor | keras.Variable):
        is_symbolic = not hasattr(value, "numpy")
        return _Node("tensor", listed=[] if is_symbolic else [value.numpy()])
    if isinstance(value, keras.Layer):
        return _Node(type(value).__name__, listed=value.get_weights())
    if isinstance(value, Stateful):  # such as an agent that plays the opponent
        return _Node(type(value).__name__, listed=list(variables_of(value).values()))
    return None


def _column(column: "pd.Series | pd.Index") -> np.ndarray:
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    return pd.util.hash_pandas_object(column, index=False).to_numpy()


def _collection(value: Any) -> _Node | None:
    if isinstance(value, list | tuple):
        return _Node("list", listed=list(value))
    if isinstance(value, set | frozenset):
        return _Node("set", listed=sorted(value, key=_without_address))
    if not isinstance(value, dict | types.MappingProxyType):
        return None
    entries = dict(value)
    if all(type(key) is str for key in entries):
        return _Node("dict", dict(sorted(entries.items())), sorted(entries))
    return _Node("dict", listed=[*entries, *entries.values()])


def _without_address(value: object) -> str:
    return re.sub(r" at 0x\w+", "", repr(value))


def _object(value: Any) -> _Node:
    name = type(value).__name__
    module = module_of(value)
    if hasattr(type(value), "cache_info") and hasattr(value, "__wrapped__"):
        return _Node("cached function", listed=[value.__wrapped__])
    if not is_library(module) or module.startswith(("rlnb.", "gymnasium.")):
        attributes = uncached_attributes(value)
        attributes.pop("_np_random", None)  # a space makes it when it is first needed
        mark = LIBRARY_MARK if is_library(module) else ""
        return _Node(name, attributes | {"class": type(value)}, mark=mark)
    # A library's object holds what it would be rebuilt from. Of a lock or a file, there is nothing.
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:
        return _Node(name)
    if isinstance(recipe, str):
        return _Node(recipe)
    items = [list(iterator or ()) for iterator in recipe[3:5]]
    return _Node(name, listed=[*recipe[:3], *items], mark=LIBRARY_MARK)
