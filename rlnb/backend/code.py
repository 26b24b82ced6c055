"""Whose code something is, and what it holds. Nothing here loads TensorFlow."""

import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle

from rlnb.backend.cache import digest

_GENERATED = "namedtuple_", "__autograph_generated_file"  # modules that libraries write as they run


@functools.cache
def is_library(module_name: str) -> bool:
    """Whether a module is installed code, as opposed to a notebook cell or the user's own file."""
    package = module_name.partition(".")[0]
    if package == "rlnb" or package in sys.stdlib_module_names or package.startswith(_GENERATED):
        return True
    file = getattr(sys.modules.get(module_name), "__file__", None) or ""
    return package != "__main__" and ("site-packages" in file or "dist-packages" in file)


def module_of(value: object) -> str:
    """Where its class was defined. Some classes written in C do not say."""
    name = getattr(type(value), "__module__", None)
    return name if isinstance(name, str) else "builtins"


def _slots(cls: type) -> dict[str, types.MemberDescriptorType]:
    declaring = [base for base in cls.__mro__ if "__slots__" in vars(base)]
    members = {name: x for base in declaring for name, x in vars(base).items()}
    return {name: x for name, x in members.items() if isinstance(x, types.MemberDescriptorType)}


_slots_of: Callable[[type], dict[str, Any]] = functools.lru_cache(1024)(_slots)


def attributes_of(value: object) -> dict[str, Any]:
    """What an object itself holds, in its `__dict__` and its slots. None of its code is run."""
    found: dict[str, Any] = {}
    with contextlib.suppress(AttributeError):
        found.update(object.__getattribute__(value, "__dict__"))
    for name, slot in _slots_of(type(value)).items():
        with contextlib.suppress(AttributeError):  # not assigned yet
            found[name] = slot.__get__(value)
    return found


def put_attribute(owner: object, name: str, value: object) -> None:
    """Set one of the `attributes_of` an object, even if that is frozen."""
    if slot := _slots_of(type(owner)).get(name):
        slot.__set__(owner, value)
    else:
        vars(owner)[name] = value


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """It, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


@functools.lru_cache(8192)
def code_digest(code: types.CodeType) -> str:
    """The same for the same code, in whichever cell, file or process it stands."""

    def written(constant: object) -> object:
        if isinstance(constant, types.CodeType):
            return code_digest(constant)
        return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant

    constants = [written(constant) for constant in code.co_consts]
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    return digest(
        [code.co_code, code.co_exceptiontable, code.co_flags, constants, names, arguments]
    )


def closure_of(function: types.FunctionType) -> dict[str, Any]:
    """By name, the variables that it uses of the functions around it."""
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            found[name] = cell.cell_contents
    return found


def globals_used(function: types.FunctionType) -> dict[str, Any]:
    """By name, the globals that would go with it to another process."""
    known = function.__globals__
    return {name: known[name] for name in _global_names(function.__code__) if name in known}


@functools.lru_cache(4096)
def _global_names(code: types.CodeType) -> tuple[str, ...]:
    """cloudpickle sends only the globals that a function needs. So offer it all, and see."""
    cells = tuple(types.CellType() for _ in code.co_freevars)
    sent = types.FunctionType(code, _EveryName(__name__="__main__"), closure=cells)
    received = cloudpickle.loads(cloudpickle.dumps(sent))
    return tuple(name for name in received.__globals__ if not name.endswith("__"))


class _EveryName(dict[str, object]):
    """Globals in which every name is defined."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> None:
        return None
