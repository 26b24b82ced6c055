"""Packs environments in mid-episode for another process, and notices what would make that untrue.

An environment's *own* objects are those that nothing else refers to. All else that it can reach
is its *surroundings*: classes, functions, the globals that those name, and any object that it
shares with another copy or with the user. As long as the surroundings hold still, it makes no
difference in which process, or in which order, the copies are stepped.

Nothing here loads TensorFlow.
"""

import contextlib
import gc
import inspect
import io
import logging
import operator
import pickle
import sys
import sysconfig
import types
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
import numpy as np
import xxhash

from rlnb.adapters.array_views import view_recipe
from rlnb.adapters.copying import is_foreign, is_users_function, layers
from rlnb.adapters.effects import STAY_AT_HOME, Absent, Conditions, MustStay
from rlnb.backend.code import (
    attributes_of,
    closure_of,
    globals_used,
    is_library,
    module_of,
    put_attribute,
)

MOST_BYTES = 25e6  # of pickles, which this process holds beside the environments themselves
_MOST_OBJECTS = 100_000  # more would take too long to look through
_CODE = type, types.FunctionType, types.ModuleType, types.CodeType
_ATOMS = str, bytes, int, float, types.NoneType
_PYTHONS_OWN = sysconfig.get_path("stdlib")
_TOO_LARGE = "it is too large to send"
_SETS = "it uses a set, whose copy may list its members in another order"


class Surroundings:
    """Those of some environments, on either side. Both sides give each object the same number.

    `shared` are the objects that the environments refer to, and `shells` are their layers.
    """

    def __init__(self, numbered: dict[int, Any], shared: list[Any], shells: list[Any]) -> None:
        self._numbered = numbered
        self._numbers = {id(x): number for number, x in numbered.items()}
        self._shells = set(map(id, shells))
        self._functions = [x for x in numbered.values() if isinstance(x, types.FunctionType)]
        self._users_functions = list(filter(is_users_function, self._functions))
        self._namespaces = [vars(x) for x in numbered.values() if _is_users_namespace(x)]

        named = self._named()
        self._data = [*shared, *(x for x in named if _is_data(x))]
        for function in self._users_functions:
            self._data += [function.__defaults__, function.__kwdefaults__, vars(function)]
        self._at_first = named, self._digest()

    # ---- Whether they hold still ----

    def have_changed(self) -> bool:
        """Whether a name has been given another object, or an object has been written into."""
        named, digest = self._at_first
        now = self._named()
        if len(now) != len(named) or not all(map(operator.is_, now, named)):
            return True
        try:
            return self._digest() != digest
        except Exception:  # it has gained something that cannot be pickled
            return True

    def _named(self) -> list[Any]:
        """What the code's globals, outer variables and class attributes stand for."""
        found: list[Any] = []
        for function in self._users_functions:
            found += globals_used(function).values()
        for function in self._functions:
            if function.__closure__:
                found += closure_of(function).values()
        for namespace in self._namespaces:
            found += [x for name, x in list(namespace.items()) if not _is_pythons(name, x)]
        return found

    def _digest(self) -> bytes:
        hasher = xxhash.xxh3_128()
        _Hashing(hasher, self._shells).dump(self._data)
        return hasher.digest()

    # ---- An environment's own objects ----

    def pack(self, env: gym.Env) -> bytes:
        """What its layers hold at the moment. The surroundings are only referred to."""
        file = io.BytesIO()
        _OwnPickler(file, self._numbers).dump([(x, attributes_of(x)) for x in layers(env)])
        return file.getvalue()

    def unpack(self, packed: bytes) -> gym.Env:
        """Fill the layers on this side, which stay the objects that they are. Gives the outer."""
        filled = _OwnUnpickler(io.BytesIO(packed), self._numbered).load()
        for layer, attributes in filled:
            vars(layer).clear()
            for name, value in attributes.items():
                put_attribute(layer, name, value)
        return filled[0][0]


class Luggage(NamedTuple):
    """All that another process needs to go on with some environments."""

    surroundings: bytes
    envs: dict[int, bytes]  # by their places in the batch
    users_modules: list[str]  # which are sent whole, and must not be imported there
    conditions: Conditions

    def unpacked(self) -> tuple[Surroundings, dict[int, gym.Env]]:
        """In the other process."""
        unpickler = pickle.Unpickler(io.BytesIO(self.surroundings))
        shared, shells = unpickler.load()
        numbered = unpickler.memo.copy()
        if any(list(members) != order for members, order in unpickler.load()):
            raise MustStay(_SETS)
        surroundings = Surroundings(numbered, shared, shells)
        return surroundings, {i: surroundings.unpack(x) for i, x in self.envs.items()}


def pack(envs: Mapping[int, gym.Env]) -> tuple[Surroundings, Luggage]:
    """Raises `MustStay` if they cannot be sent as they are."""
    shells = [layer for env in envs.values() for layer in layers(env)]
    modules = _users_modules()
    file = _LimitedFile()
    pickler = _SurroundingsPickler(file, shells)
    try:
        conditions = Conditions.here()
        shared = _shared_objects(shells)
        with _by_value(modules.values()):
            pickler.dump((shared, shells))
        numbered = dict(pickler.memo.copy().values())
        pickler.dump([(x, list(x)) for x in numbered.values() if isinstance(x, set | frozenset)])
        surroundings = Surroundings(numbered, shared, shells)
        packed = {i: surroundings.pack(env) for i, env in envs.items()}
    except Exception as error:
        raise MustStay(f"it cannot be pickled ({error})") from error
    return surroundings, Luggage(file.getvalue(), packed, list(modules), conditions)


# ---- Telling its own objects from the shared ones ----


def _shared_objects(shells: list[Any]) -> list[Any]:
    """What the layers reach directly, or through their own objects, that is not theirs alone.

    Python counts the references to each object. If there are more than one environment's
    objects account for, something else holds it.
    """
    shared: dict[int, Any] = {}
    inner = {id(layer.env) for layer in shells if isinstance(layer, gym.Wrapper)}
    size = 0
    for env in (layer for layer in shells if id(layer) not in inner):
        stops = _held_elsewhere(layers(env)) - {id(vars(layer)) for layer in layers(env)}
        for key, x in _reached(layers(env), stops).items():
            if isinstance(x, type) and is_library(str(x.__module__)):
                continue  # pickle finds it by its name
            if key in stops or isinstance(x, _CODE):
                shared[key] = x
                continue
            size += x.nbytes if isinstance(x, np.ndarray) else object.__sizeof__(x)
    if size > MOST_BYTES:
        raise MustStay(_TOO_LARGE)
    return list(shared.values())


def _held_elsewhere(roots: list[Any]) -> set[int]:
    """The ids of those objects inside the roots that something outside them refers to."""
    inside = _reached(roots, stops=())
    references = Counter(id(y) for x in (*roots, *inside.values()) for y in _inside(x))
    inside[0] = object()  # which shows how many references the counting itself holds
    counts = {key: sys.getrefcount(x) for key, x in inside.items()}
    return {key for key, count in counts.items() if count - counts[0] > references[key]}


def _reached(roots: list[Any], stops: Collection[int]) -> dict[int, Any]:
    """By id, every object inside the roots. Those at the `stops` are not looked into."""
    found: dict[int, Any] = {}
    root_ids = set(map(id, roots))
    waiting = [y for x in roots for y in _inside(x)]
    while waiting:
        x = waiting.pop()
        if id(x) in found or id(x) in root_ids or type(x) in _ATOMS:
            continue
        _refuse_a_model(x)
        found[id(x)] = x
        if len(found) > _MOST_OBJECTS:
            raise MustStay(_TOO_LARGE)
        if id(x) not in stops:
            waiting += _inside(x)
    return found


def _inside(x: object) -> list[Any]:
    """The objects that it refers to. Code is always shared, and so is not looked into."""
    if isinstance(x, (*_CODE, logging.Logger)):
        return []
    if isinstance(x, np.ndarray):  # which the garbage collector does not look into
        return [x.base, *(x.flat if x.dtype == object and x.base is None else ())]
    return gc.get_referents(x)


def _refuse_a_model(x: object) -> None:
    if is_foreign(x) and not isinstance(x, logging.Logger):
        raise MustStay(f"it uses a {type(x).__name__}, which lives in this process")


def _is_users_namespace(x: object) -> bool:
    if isinstance(x, types.ModuleType):
        return not is_library(x.__name__)
    return isinstance(x, type) and not is_library(str(x.__module__))


def _is_pythons(name: str, value: object) -> bool:
    """Whether it is one of the notes that Python keeps in a class or a module."""
    return name.startswith(("__", "_abc_")) and not isinstance(value, types.FunctionType)


def _is_data(x: object) -> bool:
    """Whether it can be written into. A descriptor, such as a property, counts as code."""
    if isinstance(x, types.MethodType):  # through the object that it belongs to
        return True
    return not isinstance(x, _CODE) and type(x) not in _ATOMS and not hasattr(type(x), "__get__")


# ---- Pickling ----


def _users_modules() -> dict[str, types.ModuleType]:
    """The user's own files that have been imported."""
    found = {}
    for name, module in list(sys.modules.items()):
        if is_library(name) or name == "__main__" or type(module) is not types.ModuleType:
            continue
        file = str(vars(module).get("__file__"))
        if module.__name__ == name and file.endswith(".py") and not file.startswith(_PYTHONS_OWN):
            found[name] = module
    return found


@contextlib.contextmanager
def _by_value(modules: Iterable[types.ModuleType]) -> Iterator[None]:
    """Importing one again would miss what has been assigned in it, and see later edits."""
    already = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as afterwards:
        for module in modules:
            if module.__name__ not in already:
                cloudpickle.register_pickle_by_value(module)
                afterwards.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


class _LimitedFile(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > MOST_BYTES:
            raise MustStay(_TOO_LARGE)
        return super().write(data)


def _checked_recipe(x: object) -> Any:
    """Refuses what a pickle may not hold in full. Gives pickle a recipe for a view of an array."""
    if inspect.isroutine(x):  # a function that is written in C, which goes by its name
        return NotImplemented
    _refuse_a_model(x)
    cls = type(x)
    if isinstance(x, io.IOBase) or hasattr(cls, "__del__"):
        raise MustStay(f"it holds a {cls.__name__}, which lives in this process")
    if not is_library(module_of(x)) and {"__getstate__", "__reduce__"} & vars(cls).keys():
        raise MustStay(f"its {cls.__name__} decides for itself what a copy holds")
    if not isinstance(x, np.ndarray):
        return NotImplemented
    if x.nbytes > MOST_BYTES:
        raise MustStay(_TOO_LARGE)
    if x.base is None or type(x.base) is bytes:
        return NotImplemented
    if cls is not np.ndarray or type(x.base) is not np.ndarray:
        raise MustStay(f"it holds an array that looks into a {type(x.base).__name__}")
    if x.dtype.hasobject:
        return NotImplemented
    return view_recipe(x)


def _method(function: Any, owner: object) -> types.MethodType:
    return types.MethodType(function, owner)


def _shell(cls: type) -> object:
    return object.__new__(cls)


class _SurroundingsPickler(cloudpickle.Pickler):
    """The environments' layers go as empty shells, which `Surroundings.unpack` fills."""

    def __init__(self, file: io.BytesIO, shells: list[Any]) -> None:
        super().__init__(file, protocol=4)  # 5 would make every array a view of a buffer
        self._shells = set(map(id, shells))

    def reducer_override(self, x: Any) -> Any:
        if id(x) in self._shells:
            return _shell, (type(x),)
        if isinstance(x, types.ModuleType | types.FunctionType):
            module = x.__name__ if isinstance(x, types.ModuleType) else str(x.__module__)
            if module.partition(".")[0] in STAY_AT_HOME:
                return Absent, (module,)  # it may be only `render` that uses it
        if isinstance(x, _CODE):
            return super().reducer_override(x)
        return _checked_recipe(x)


class _OwnPickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, numbers: dict[int, int]) -> None:
        super().__init__(file, protocol=4)
        self._numbers = numbers

    def persistent_id(self, x: object) -> int | None:
        number = self._numbers.get(id(x))
        if number is None and isinstance(x, set | frozenset):
            raise MustStay(_SETS)
        return number

    def reducer_override(self, x: object) -> Any:
        if isinstance(x, types.MethodType):  # pickle would look for it by its name
            return _method, (x.__func__, x.__self__)
        return NotImplemented if isinstance(x, _CODE) else _checked_recipe(x)


class _OwnUnpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, numbered: dict[int, Any]) -> None:
        super().__init__(file)
        self._numbered = numbered

    def persistent_load(self, number: int) -> Any:
        return self._numbered[number]


class _Hashing(pickle.Pickler):
    """Feeds a hash with all that some data hold. Code and the `shells` count by identity."""

    def __init__(self, hasher: xxhash.xxh3_128, shells: Collection[int]) -> None:
        file = types.SimpleNamespace(write=hasher.update)
        super().__init__(file, 5, buffer_callback=lambda buffer: hasher.update(buffer.raw()))
        self._shells = shells

    def reducer_override(self, x: object) -> Any:
        if x is not int and (isinstance(x, (*_CODE, Absent)) or id(x) in self._shells):
            return int, (id(x),)
        if isinstance(x, types.MappingProxyType):
            return dict, (list(x.items()),)
        return NotImplemented
