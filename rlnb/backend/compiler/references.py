"""Everything outside a function that its code names."""

import builtins
import dis
import functools
import types
from collections.abc import Iterator
from typing import NamedTuple

from rlnb.backend.code import closure_of, nested_code

_OF_GLOBALS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_OF_CLOSURES = {"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_OF_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD"}
UNDEFINED = "undefined"


class References(NamedTuple):
    globals: tuple[tuple[str, ...], ...]  # each with the attributes after it: ("tf", "math", "log")
    closure: tuple[tuple[str, ...], ...]  # the same for the variables of the functions around it
    names: frozenset[str]  # among them, every attribute that it reads
    special: tuple[str, ...]  # the names like `__dict__`
    imports: tuple[str, ...]


@functools.lru_cache(4096)
def references(code: types.CodeType) -> References:
    from_globals: list[list[str]] = []
    from_closure: list[list[str]] = []
    imports, special = [], []
    for part in nested_code(code):
        special += [name for name in part.co_names if name.startswith("__")]
        path: list[str] = []
        for instruction in dis.get_instructions(part):
            operation, name = instruction.opname, instruction.argval
            if operation in _OF_GLOBALS:
                path = [name]
                from_globals.append(path)
            elif operation in _OF_CLOSURES and name in code.co_freevars:
                path = [name]
                from_closure.append(path)
            elif operation in _OF_ATTRIBUTES:
                path.append(name)
            elif operation != "EXTENDED_ARG":
                path = []
            if operation == "IMPORT_NAME":
                imports.append(name)
    return References(
        globals=tuple(dict.fromkeys(map(tuple, from_globals))),
        closure=tuple(dict.fromkeys(map(tuple, from_closure))),
        names=frozenset(_names_in(code)),
        special=tuple(special),
        imports=tuple(imports),
    )


def _names_in(code: types.CodeType) -> Iterator[str]:
    """Its globals and attributes, and its strings, as `getattr(x, "name")` reads one too."""
    for part in nested_code(code):
        yield from part.co_names
        yield from (x for x in part.co_consts if isinstance(x, str) and x.isidentifier())


def values_named(function: types.FunctionType) -> list[object]:
    """The present value of each global and closure variable. Of a module, it is the part named."""
    found = references(function.__code__)
    values = []
    for name, *attributes in found.globals:
        value = function.__globals__.get(name, vars(builtins).get(name, UNDEFINED))
        values.append(_inside_modules(value, attributes))

    closure = closure_of(function)
    for name, *attributes in found.closure:
        values.append(_inside_modules(closure.get(name, UNDEFINED), attributes))
    return values


def _inside_modules(value: object, attributes: list[str]) -> object:
    for name in attributes:
        if not isinstance(value, types.ModuleType):
            break
        value = getattr(value, name, UNDEFINED)
    return value
