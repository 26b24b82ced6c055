"""Everything that an environment holds, by path, so that any change to it can be found.

Objects, small dicts and short lists are looked into. Whatever else is held, such as an array or a
frame, counts as one value and is known by a hash of all of it. Nothing here loads TensorFlow.
"""

import collections
import contextlib
import copyreg
import math
import pickle
import types
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, MutableMapping
from typing import NamedTuple, TypeVar

import gymnasium as gym
import numpy as np
import xxhash

from rlnb.adapters.copying import GENERATORS, is_foreign, is_users_function
from rlnb.backend.code import closure_of, code_digest, globals_used, is_library, module_of

_MOST_CONTAINERS = 500  # that are looked into, nearest first; the others are hashed whole
_MOST_ITEMS = 64  # in a dict or list that is looked into
_ENVIRONMENTS = gym.Env, gym.vector.VectorEnv
_GYMNASIUMS_OWN = "_np_random", "_np_random_seed", "_cached_spec"  # which it fills in when asked
NOTED_OVERRIDES = "_rlnb_overrides"  # the attribute that says which settings it has been given
NOTES = *_GYMNASIUMS_OWN, NOTED_OVERRIDES  # attributes that are no part of the task
_SCALARS = bool, int, float, str, np.number, np.bool_, types.NoneType
_HOLD_NOTHING = "abc", "typing"  # the modules of base classes that only declare
_DRAWING = "pygame", "matplotlib"


class Item(NamedTuple):
    """A step of a path that goes into a dict or a list. A string is an attribute."""

    key: Hashable


class Summary(NamedTuple):
    """Stands for a value that is more than a number or a string."""

    kind: str
    digest: Hashable = None


Step = str | Item
Path = tuple[Step, ...]
Place = TypeVar("Place")  # a path, or a name for one
Contents = dict[Path, Hashable]
Recipe = tuple[type[str], tuple[str], object]  # by which pickle would make an object again
Parts = MutableMapping[Hashable, object]


def contents(env: object) -> Contents:
    """For each path, a value that changes when what is there does.

    Random generators and windows are left out, as they are no part of what the task is.
    """
    values = values_of(env)
    containers = {path[:-1] for path in values if path}
    found: Contents = {}
    for path, value in values.items():
        if path in containers:
            found[path] = Summary(type(value).__name__, _outline(value))
        elif isinstance(value, _SCALARS):
            found[path] = value if value == value else Summary("NaN")
        else:
            found[path] = Summary(type(value).__name__, digest(value))
    return found


def differences(old: Mapping[Place, object], new: Mapping[Place, object]) -> set[Place]:
    """The paths at which they differ. A path that one of them lacks counts as holding None."""
    return {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}


def values_of(env: object) -> dict[Path, object]:
    """Every object that is reached by looking into the environment, nearest first."""
    values = walk(env, _steps_from)
    return values | _copied_globals(values)


def walk(
    root: object,
    steps_from: Callable[[object], Mapping[Step, object] | None],
    most_steps: float = math.inf,
) -> dict[Path, object]:
    """The root and each object inside it, by path, nearest first.

    `steps_from` gives what an object holds, or None if it counts as one value. An object that
    leads back to its holder is listed, but is not looked into again. Nor is an environment.
    """
    values: dict[Path, object] = {(): root}
    waiting: collections.deque[Path] = collections.deque([()])
    environments = {id(root)}
    room = _MOST_CONTAINERS
    while waiting and room:
        path = waiting.popleft()
        steps = steps_from(values[path]) if len(path) < most_steps else None
        if steps is None:
            continue
        room -= 1
        for step, value in steps.items():
            inner = (*path, step)
            values[inner] = value
            if id(value) not in holders_of(inner, values) and id(value) not in environments:
                waiting.append(inner)
            if isinstance(value, _ENVIRONMENTS):
                environments.add(id(value))
    return values


def holders_of(path: Path, values: Mapping[Path, object]) -> set[int]:
    """The ids of the objects through which a path of a `walk` has led."""
    return {id(values[path[:length]]) for length in range(len(path))}


def _steps_from(container: object) -> dict[Step, object] | None:
    parts = parts_in(container)
    if parts is None:
        return None
    has_items = isinstance(container, dict | list)
    return {
        Item(key) if has_items else str(key): value
        for key, value in list(parts.items())  # a list, as another thread may add more
        if key not in NOTES and not _is_left_out(value)
    }


def _copied_globals(values: dict[Path, object]) -> dict[Path, object]:
    """The globals of its functions that a copy has its own of. All others are shared anyway."""
    held = {id(value) for value in values.values() if not isinstance(value, _SCALARS)}
    found: dict[Path, object] = {}
    for path, function in values.items():
        if isinstance(function, types.FunctionType) and is_users_function(function):
            for name, value in globals_used(function).items():
                if id(value) in held or is_users_function(value):
                    found[*path, name] = value
    return found


def parts_in(value: object) -> Parts | None:
    """What it holds, as a mapping that can be written to. None if it counts as one value."""
    if isinstance(value, dict | list):
        if len(value) > _MOST_ITEMS or not is_library(module_of(value)):
            return None
        return value if isinstance(value, dict) else _ListItems(value)
    if isinstance(value, types.FunctionType):
        return _OuterVariables(value) if is_users_function(value) else None
    if isinstance(value, type | gym.Space) or not hasattr(value, "__dict__"):
        return None
    if isinstance(value, (*_ENVIRONMENTS, types.SimpleNamespace)):
        return vars(value)  # type: ignore[return-value]
    # The attributes are all that there is to an object, unless it builds on a library's class.
    bases = [x for x in type(value).__mro__[:-1] if _module(x) not in _HOLD_NOTHING]
    is_plain = all(_is_open(x) and "__slots__" not in vars(x) for x in bases)
    return vars(value) if bases and is_plain else None  # type: ignore[return-value]


def _is_open(cls: type) -> bool:
    return not is_library(_module(cls)) or _module(cls).startswith("rlnb.envs.")


def is_under(path: Path, others: Collection[Path]) -> bool:
    """Whether it is one of these paths, or leads through one."""
    return any(path[:length] in others for length in range(len(path) + 1))


def name_of(path: Path) -> str:
    """Such as "cfg__level". The steps from a wrapper to the environment inside it are left out."""
    while path[:1] == ("env",) and len(path) > 1:
        path = path[1:]
    return "__".join(str(step.key) if isinstance(step, Item) else step for step in path)


def digest(value: object) -> bytes:
    """A quick hash of all that the value holds, to tell in this process whether it has changed.

    A copy may hash differently. `digests.py` makes the slower ones that can be stored.
    """
    hasher = xxhash.xxh3_128()
    file = types.SimpleNamespace(write=hasher.update)
    pickler = _Describer(file, 5, buffer_callback=lambda buffer: hasher.update(buffer.raw()))
    try:
        pickler.dump(value)
    except (RecursionError, RuntimeError):  # too deep, or another thread is changing it
        hasher.update(str(id(value)).encode())
    return hasher.digest()


def is_for_drawing(value: object) -> bool:
    """Whether it is something like a window or a figure, which is no part of what a task is."""
    return module_of(value).startswith(_DRAWING)


def _is_left_out(value: object) -> bool:
    return isinstance(value, GENERATORS) or is_for_drawing(value)


def _module(cls: type) -> str:
    return str(getattr(cls, "__module__", "builtins"))  # some that are written in C do not say


def _outline(container: object) -> Hashable:
    """What a container has apart from its parts."""
    if isinstance(container, list):
        return len(container)
    if isinstance(container, types.FunctionType):
        return digest((container.__code__, container.__defaults__, container.__kwdefaults__))
    return digest(type(container))


class _Describer(pickle.Pickler):
    """Writes something for any object. What it writes is hashed, and is never loaded."""

    def reducer_override(self, x: object) -> Recipe:
        if isinstance(x, type):
            if _module(x) in ("builtins", "numpy"):
                return NotImplemented
            return _stand_in(x.__qualname__, _methods(x))
        if isinstance(x, types.FunctionType):
            own = is_users_function(x)
            reads = (x.__code__, x.__defaults__, closure_of(x)) if own else None
            return _stand_in(x.__qualname__, reads)
        if isinstance(x, types.CodeType):
            return _stand_in(x.co_name, code_digest(x))
        if isinstance(x, types.ModuleType):
            return _stand_in(x.__name__)
        if isinstance(x, gym.Space):
            return _stand_in("space", {k: v for k, v in vars(x).items() if k != "_np_random"})
        if isinstance(x, _ENVIRONMENTS) or _is_left_out(x):
            return _stand_in(type(x).__name__)
        if is_foreign(x):
            return _stand_in(type(x).__name__, _numbers_in(x))
        try:
            reduce = copyreg.dispatch_table.get(type(x))
            recipe = reduce(x) if reduce else x.__reduce_ex__(5)
        except Exception:  # such as an open file or a lock
            return _stand_in(type(x).__name__, id(x))
        # Pickle would look such a name up, and a cached method of one object is not found by it.
        return _stand_in(recipe) if isinstance(recipe, str) else NotImplemented


def _stand_in(name: str, facts: object = None) -> Recipe:
    """Tells pickle to write these in place of an object. As its state, they may lead back to it."""
    return str, (name,), facts


def _methods(cls: type) -> list[types.CodeType]:
    """The code that the user has written in a class, which a cell may since have replaced."""
    members = [member for base in cls.__mro__ for member in vars(base).values()]
    return [member.__code__ for member in members if is_users_function(member)]


def _numbers_in(x: object) -> object:
    """Of a Keras model, its weights, and of a tensor or a variable, its value."""
    for method in "get_weights", "numpy":
        if hasattr(type(x), method):
            with contextlib.suppress(Exception):  # a tensor of a traced graph has no value
                return getattr(x, method)()
    return id(x)


class _ListItems(Parts):
    """A list as a mapping from its indices."""

    def __init__(self, items: list[object]) -> None:
        self._items = items
        self._values: dict[Hashable, object] = dict(enumerate(items))

    def __getitem__(self, index: Hashable) -> object:
        return self._values[index]

    def __setitem__(self, index: Hashable, value: object) -> None:
        self._items[index] = value  # type: ignore[call-overload]

    def __delitem__(self, index: Hashable) -> None:
        self[index] = None  # the list is as long as it was, and what is there is left out

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class _OuterVariables(Parts):
    """The variables of the functions around a function. Its globals can be written too."""

    def __init__(self, function: types.FunctionType) -> None:
        self._function = function
        self._values = closure_of(function)

    def __getitem__(self, name: Hashable) -> object:
        return self._values[str(name)]

    def __setitem__(self, name: Hashable, value: object) -> None:
        enclosed = self._function.__code__.co_freevars
        if name in enclosed:
            cells = self._function.__closure__ or ()
            cells[enclosed.index(name)].cell_contents = value
        else:
            self._function.__globals__[str(name)] = value

    def __delitem__(self, name: Hashable) -> None:
        self._function.__globals__.pop(str(name), None)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)
