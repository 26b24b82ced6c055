"""Reads and writes a value that lies some steps inside an object. Nothing here loads TensorFlow."""

import contextlib
import copy
import dataclasses
import enum
import types
from collections.abc import Iterator, Mapping, MutableMapping
from typing import NamedTuple, NoReturn, TypeGuard, TypeVar, cast

from rlnb.adapters.contents import Item, Path, Step, parts_in

Holder = TypeVar("Holder")


class Special(enum.Enum):
    ABSENT = "absent"  # there is no value at the place; writing this deletes the one that is
    THE_ENV = "the environment"  # inside a value: whichever environment the value is written to


class Unusable:
    """Raises when anything is done with it, which shows that a value is read."""

    def _fail(self, *_: object) -> NoReturn:
        raise TypeError("This value was used.")

    __eq__ = __ne__ = __bool__ = __hash__ = __str__ = __format__ = _fail


def read(holder: object, path: Path) -> object:
    """What is at the end of the path, or `Special.ABSENT`."""
    for step in path:
        try:
            if isinstance(step, Item) or isinstance(holder, types.FunctionType):
                holder = _items(holder)[_key(step)]
            else:
                holder = getattr(holder, step)
        except (AttributeError, LookupError, TypeError):
            return Special.ABSENT
    return holder


def write(holder: object, path: Path, value: object) -> None:
    """Put the value at the end of the path, in the objects that are there."""
    outermost, holder, step = holder, read(holder, path[:-1]), path[-1]
    if is_named_tuple(holder):
        write(outermost, path[:-1], copy_with(holder, {(step,): value}))
    elif isinstance(step, Item) or isinstance(holder, types.FunctionType):
        if value is Special.ABSENT:
            _items(holder).pop(_key(step), None)
        else:
            _items(holder)[_key(step)] = value
    elif value is Special.ABSENT:
        vars(holder).pop(step, None)
    elif dataclasses.is_dataclass(holder):
        object.__setattr__(holder, step, value)  # which a frozen one allows too
    else:
        setattr(holder, step, value)


@contextlib.contextmanager
def shadowed(holder: object, name: str, value: object) -> Iterator[None]:
    """Meanwhile this one object has the value in place of a method or an attribute."""
    own = vars(holder).get(name, Special.ABSENT)
    vars(holder)[name] = value
    try:
        yield
    finally:
        write(holder, (name,), own)


def copy_with(holder: object, values: Mapping[Path, object]) -> object:
    """A copy with these values. It shares all that they do not touch, and the original is kept."""
    if () in values:
        return values[()]
    parts = {
        step: copy_with(read(holder, (step,)), inside(step, values))
        for step in dict.fromkeys(path[0] for path in values)
    }
    if is_named_tuple(holder):
        return holder._replace(**{str(step): part for step, part in parts.items()})
    duplicate = shallow_copy(holder)
    for step, part in parts.items():
        write(duplicate, (step,), part)
    return duplicate


def inside(step: Step, values: Mapping[Path, object]) -> dict[Path, object]:
    """The values that lie behind this step, by their paths from there."""
    return {path[1:]: value for path, value in values.items() if path[:1] == (step,)}


def is_named_tuple(value: object) -> TypeGuard[NamedTuple]:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def shallow_copy(holder: Holder) -> Holder:
    if isinstance(holder, types.FunctionType):
        cells = tuple(types.CellType(cell.cell_contents) for cell in holder.__closure__ or ())
        code, defaults = holder.__code__, holder.__defaults__
        return cast(Holder, types.FunctionType(code, holder.__globals__, None, defaults, cells))
    duplicate = copy.copy(holder)
    if hasattr(holder, "__dict__"):  # some classes' copies are made anew, and lack later changes
        vars(duplicate).update(vars(holder))
    return duplicate


def _items(holder: object) -> MutableMapping[object, object]:
    """A dict or a list as it is, and a function as the variables that it encloses."""
    items = parts_in(holder) if isinstance(holder, types.FunctionType) else holder
    return cast(MutableMapping[object, object], items)


def _key(step: Step) -> object:
    return step.key if isinstance(step, Item) else step
