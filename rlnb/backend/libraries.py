"""Notes what each library holds once it is imported, to tell later whether it has been changed.

It looks at the names in modules and in their classes, and one level into their dicts, lists and
sets. Python and the libraries that rlnb itself loads keep counters and caches under their private
names, so there it looks only for code that has been replaced. Nothing here loads TensorFlow.
"""

import contextlib
import operator
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from importlib import machinery
from typing import Any, NamedTuple

from rlnb.backend.code import is_library

_ABSENT = object()
_INSIDES = "tensorflow.python.", "tensorflow.core.", "matplotlib.colors."  # every name is private


def package_of(module: str) -> str:
    return module.partition(".")[0]


class _Names(NamedTuple):
    """Those of a module or a class."""

    owner: str
    now: Mapping[str, object]
    then: dict[str, object]


class _Container(NamedTuple):
    name: str
    now: Any
    then: list[object]

    def is_unchanged(self) -> bool:
        return _are_identical(_contents(self.now), self.then)


class Libraries:
    """What the modules held when each was noted, starting with those that are loaded now.

    The `unwatched` containers may change.
    """

    def __init__(self, unwatched: list[object]) -> None:
        self.modules: set[str] = set()
        self._known_packages = {*sys.stdlib_module_names, *map(package_of, list(sys.modules))}
        self._names: list[_Names] = []
        self._containers: list[_Container] = []
        self._seen = {id(x): x for x in unwatched}
        self.note(set(sys.modules))

    def note(self, modules: set[str]) -> None:
        self.modules |= modules
        for name in modules:
            if isinstance(module := sys.modules.get(name), types.ModuleType):
                self._note(name, module, name)

    @contextlib.contextmanager
    def accepting_entries(self) -> Iterator[None]:
        """What the block puts in the containers is no change. Libraries register things so."""
        unchanged = [x for x in self._containers if x.is_unchanged()]
        yield
        for container in unchanged:
            container.then[:] = _contents(container.now)

    def changes(self) -> list[str]:
        """The full names of all that is no longer as it was."""
        found = [x.name for x in self._containers if not x.is_unchanged()]
        for names in self._names:
            if not _are_identical(list(names.now.values()), list(names.then.values())):
                every_name = names.now.keys() | names.then.keys()
                found += [f"{names.owner}.{x}" for x in every_name if self._has_changed(names, x)]
        return found

    def _note(self, label: str, owner: object, module: str) -> None:
        now = object.__getattribute__(owner, "__dict__")  # which wakes no lazy module
        then = dict(now)
        self._names.append(_Names(label, now, then))
        for name, value in then.items():
            kind = type(value)  # not `isinstance`, which would run a proxy's code
            if id(value) in self._seen:
                continue
            if issubclass(kind, type) and vars(value).get("__module__") == module:
                self._seen[id(value)] = value
                self._note(f"{label}.{name}", value, module)
            elif issubclass(kind, dict | list | set) and not self._is_private(label, name):
                self._seen[id(value)] = value
                self._containers.append(_Container(f"{label}.{name}", value, _contents(value)))

    def _has_changed(self, names: _Names, name: str) -> bool:
        old = names.then.get(name, _ABSENT)
        new = names.now.get(name, _ABSENT)
        if new is old:
            return False
        if self._is_private(names.owner, name):
            return callable(old) or isinstance(new, types.FunctionType)
        # A package takes up its modules as they are imported, and a lazy one other names too.
        is_taken_up = isinstance(new, types.ModuleType) or "__getattr__" in names.then
        return not (old is _ABSENT and is_taken_up)

    def _is_private(self, owner: str, name: str) -> bool:
        if name.startswith("_"):
            return name.endswith("__") or package_of(owner) in self._known_packages
        return owner.startswith(_INSIDES)


def _contents(container: Any) -> list[object]:
    if isinstance(container, dict):
        return [*dict.keys(container), *dict.values(container)]
    return list(container)


def _are_identical(these: list[object], those: list[object]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def around_imports(block: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
    """From now on, import each library inside `with block()`, together with all that it imports."""
    under_way: list[str] = []

    class Loader(machinery.SourceFileLoader):
        def exec_module(self, module: types.ModuleType) -> None:
            if under_way or not is_library(self.name):
                super().exec_module(module)
                return
            under_way.append(self.name)
            try:
                with block():
                    super().exec_module(module)
            finally:
                under_way.remove(self.name)

    hook = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (Loader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )
    sys.path_hooks.insert(0, hook)
    sys.path_importer_cache.clear()
