"""What a function's code refers to. Nothing here loads TensorFlow."""

import contextlib
import dis
import functools
import sys
import types
from typing import Any

_LOADS = "LOAD_GLOBAL", "LOAD_NAME"


@functools.cache
def is_library(module_name: str) -> bool:
    """Whether a module is installed code, as opposed to a notebook cell or the user's own file."""
    package = module_name.partition(".")[0]
    if package == "rlnb" or package in sys.stdlib_module_names or package.startswith("namedtuple_"):
        return True
    file = getattr(sys.modules.get(module_name), "__file__", None) or ""
    return package != "__main__" and ("site-packages" in file or "dist-packages" in file)


def module_of(value: object) -> str:
    """Where its class was defined. Some classes written in C do not say."""
    name = getattr(type(value), "__module__", None)
    return name if isinstance(name, str) else "builtins"


def names_in(code: types.CodeType) -> list[str]:
    """Its globals and attributes, and its strings, as `getattr(x, "name")` reads one too."""
    inner = (c for c in code.co_consts if isinstance(c, types.CodeType))
    strings = (c for c in code.co_consts if isinstance(c, str) and c.isidentifier())
    return [*code.co_names, *strings, *(name for c in inner for name in names_in(c))]


@functools.lru_cache(4096)
def _global_names(code: types.CodeType) -> tuple[str, ...]:
    if {"globals", "eval"} & set(code.co_names):
        return tuple(names_in(code))
    loads = (i.argval for i in dis.get_instructions(code) if i.opname in _LOADS)
    inner = (c for c in code.co_consts if isinstance(c, types.CodeType))
    return (*loads, *(name for c in inner for name in _global_names(c)))


def globals_read(function: types.FunctionType, closure: bool = False) -> dict[str, Any]:
    """By name. With `closure`, also the variables of the functions around it."""
    known = function.__globals__
    read = {name: known[name] for name in _global_names(function.__code__) if name in known}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            read |= {name: cell.cell_contents} if closure else {}
    return read
