"""True copies of an environment: the same task, sharing nothing with the original.

A plain deep copy fails at that in three ways. It rebuilds an `EzPickle` environment (Box2D, MuJoCo,
Atari) from its constructor's arguments, which loses later changes. It shares functions, so one that
reads the original goes on doing so. And it parts an array from its views. Nothing here loads
TensorFlow.
"""

import contextlib
import copy
import functools
import gc
import inspect
import io
import math
import os
import pickle
import random
import socket
import sys
import types
import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import cloudpickle
import gymnasium as gym
import numpy as np
import psutil
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from rlnb.adapters.array_views import copy_views, shared_views, view_recipe
from rlnb.backend.code import closure_of, globals_used, is_library, module_of

GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_REMADE_BY_RENDER = "screen", "window", "window_surface", "surf", "clock"  # of pygame's objects
_FOREIGN = "logging", "keras", "tensorflow", "rlnb.core", "rlnb.training", "rlnb.parts"
Copied = TypeVar("Copied")
_copies = weakref.WeakValueDictionary[int, object]()  # those that `true_copy` has made, by id


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper | VectorWrapper) else [env]


def all_layers(env: Any) -> list[Any]:
    """The same, and on into a vector environment's first environment."""
    found = layers(env)
    if isinstance(found[-1], SyncVectorEnv):
        found += layers(found[-1].envs[0])
    return found


def by_class_name(objects: Iterable[Any]) -> dict[str, Any]:
    """Such as "Clip", and for the second of that class "Clip 2"."""
    named = {}
    counts = Counter[str]()
    for x in objects:
        name = type(x).__name__
        counts[name] += 1
        named[name if counts[name] == 1 else f"{name} {counts[name]}"] = x
    return named


def autoreset_mode(envs: VectorEnv) -> AutoresetMode:
    # Some Gymnasium versions share one metadata dict between all vector environments of a task.
    declared = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(envs.unwrapped, "autoreset_mode", declared))


class CannotCopy(TypeError):
    def __str__(self) -> str:
        return (
            f"This needs a copy of the environment, and it cannot be copied ({self.args[0]}). Give "
            "the agent a function that builds one, or a second one to evaluate on with eval_env=."
        )


def copies_itself(env: Any) -> bool:
    """Whether its classes decide what a copy holds, so that one may lack something."""
    hooks = {"__getstate__", "__deepcopy__", "__reduce__", "__reduce_ex__"}
    return any(hooks & vars(cls).keys() for x in layers(env) for cls in type(x).__mro__[:-1])


def true_copy(env: Any) -> Any:
    try:
        if isinstance(env.unwrapped, AsyncVectorEnv):
            duplicate = _copy_from_processes(env)
        else:
            duplicate = _deep_copy(env, held_by(env))
    except Exception as error:
        raise CannotCopy(str(error)) from error
    _copies[id(duplicate)] = duplicate
    return duplicate


def give_own_generators(env: gym.Env | VectorEnv) -> None:
    """Spaces and generators are often shared by all environments of a class, and drawn from."""
    kinds = gym.Space, *GENERATORS
    for layer in layers(env):
        names = {"observation_space", "action_space", *vars(layer)}
        held = {name: inspect.getattr_static(layer, name, None) for name in sorted(names)}
        shared = {name: x for name, x in held.items() if isinstance(x, kinds)}
        vars(layer).update(copy_of_part(shared, {}))


def is_copy(env: object) -> bool:
    """Whether `true_copy` made it, so that the user does not hold it."""
    return _copies.get(id(env)) is env


def _copy_from_processes(envs: AsyncVectorEnv) -> SyncVectorEnv:
    """A deep copy would share, then close, its pipes. So build it again, and fetch its values."""
    if envs is not envs.unwrapped or any(envs.call("has_wrapper_attr", "obs_rms")):
        raise TypeError("some of its state is in other processes")
    duplicate = SyncVectorEnv(envs.env_fns, autoreset_mode=autoreset_mode(envs))
    duplicate.reset(seed=0)  # which makes any simulator, as that could not be sent
    attributes = [item for layer in layers(duplicate.envs[0]) for item in vars(layer).items()]
    for name in {name for name, value in attributes if _can_be_fetched(name, value)}:
        if all(envs.call("has_wrapper_attr", name)):
            duplicate.set_attr(name, envs.get_attr(name))
    return duplicate


def _can_be_fetched(name: str, value: object) -> bool:
    """Whether it is safe to ask a process for this attribute. One that fails to send it dies."""
    if name.startswith("_") or value is None or callable(value) or isinstance(value, gym.Env):
        return False
    return name != "spec" and can_be_sent(value)  # a wrapper's spec cannot be set


def can_be_sent(value: object) -> bool:
    """Whether it can pass to or from one of Gymnasium's worker processes."""
    try:
        pickle.dumps(value)
    except Exception:
        return False
    return True


def size_of(env: object) -> int:
    """The bytes that a copy of it would take."""
    return _bytes_in(held_by(env))


def _bytes_in(held: dict[int, Any]) -> int:
    size = 0
    for x in held.values():
        if isinstance(x, np.ndarray):
            size += x.nbytes  # a view's too, as its copy has numbers of its own
        elif not module_of(x).startswith("pandas"):  # which would count its arrays again
            size += sys.getsizeof(x)
    return size


def copy_in_play(envs: Any, most_bytes: float = math.inf) -> tuple[Any, int] | None:
    """A copy in mid-episode, and its size. None if it would be too large, or might do harm."""
    held = held_by(envs)
    size = _bytes_in(held)
    # What cleans up after itself, such as a connection, might do so for the original too.
    if size > most_bytes or any(hasattr(type(x), "__del__") for x in held.values()):
        return None
    with contextlib.suppress(Exception):
        return _deep_copy(envs, held), size
    return None


def _deep_copy(env: Any, held: dict[int, Any]) -> Any:
    """`deepcopy` takes what is in its memo as copied. So put shells there, and fill them after."""
    memo: dict[int, Any] = {id(x): None for x in _screens(held.values())}
    copy_views(held.values(), memo)
    rebuilt = [x for x in held.values() if isinstance(x, EzPickle)]
    functions = [x for x in held.values() if is_users_function(x)]
    memo |= {id(x): copy.copy(x) for x in rebuilt}
    for function in functions:
        cells = [memo.setdefault(id(c), types.CellType()) for c in function.__closure__ or ()]
        memo[id(function)] = types.FunctionType(
            function.__code__, _Overlay(function.__globals__), closure=tuple(cells)
        )
    _refuse_methods_that_read(held)

    duplicate = copy.deepcopy(env, memo)
    for original in rebuilt:
        vars(memo[id(original)]).update(copy.deepcopy(_portable(original), memo))
    for function in functions:
        new = memo[id(function)]
        for name in "__defaults__", "__kwdefaults__", "__dict__":
            setattr(new, name, copy_of_part(getattr(function, name), memo))
        for name, value in globals_used(function).items():
            if id(value) in held:
                new.__globals__[name] = copy.deepcopy(value, memo)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # not assigned yet
                memo[id(cell)].cell_contents = copy_of_part(cell.cell_contents, memo)
    for function in functions:  # it may also reach a global in other ways, as through `eval`
        for name, value in list(function.__globals__.items()):
            if id(value) in held and id(value) in memo:
                memo[id(function)].__globals__[name] = memo[id(value)]
    return duplicate


class _Overlay(dict[str, Any]):
    """A function's globals: its own few, and otherwise whatever the notebook's are now."""

    def __init__(self, others: dict[str, Any]) -> None:
        super().__init__({name: x for name, x in others.items() if name.startswith("__")})
        self._others = others

    def __missing__(self, name: str) -> Any:
        return self._others[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self._others


def is_users_function(x: Any) -> bool:
    return isinstance(x, types.FunctionType) and not is_library(x.__globals__.get("__name__", ""))


def is_foreign(x: object) -> bool:
    """Whether it is something large that an environment may refer to, such as a model or a log."""
    modules = (str(getattr(cls, "__module__", "")) for cls in type(x).__mro__)
    return any(module.startswith(_FOREIGN) for module in modules)


def held_by(env: Any) -> dict[int, Any]:
    """Everything that could change and belongs to the environment, by id."""
    held, waiting = {}, [env]
    while waiting:
        x = waiting.pop()
        if id(x) in held or isinstance(x, type | types.ModuleType | str | int | float | None):
            continue
        held[id(x)] = x
        if isinstance(x, types.FunctionType):
            if is_users_function(x):
                waiting += [x.__closure__, x.__defaults__, x.__kwdefaults__]
                waiting += filter(is_users_function, globals_used(x).values())
        elif not is_foreign(x):
            waiting += gc.get_referents(x)
    return held


def _screens(objects: Any) -> list[Any]:
    envs = (vars(x) for x in objects if isinstance(x, gym.Env))
    found = [attributes.get(name) for attributes in envs for name in _REMADE_BY_RENDER]
    return [x for x in found if module_of(x).startswith("pygame")]


def _refuse_methods_that_read(held: dict[int, Any]) -> None:
    """Copies share their classes, so a method that reads the original cannot be mended."""
    envs = {key: x for key, x in held.items() if isinstance(x, gym.Env)}
    for cls in {cls for x in envs.values() for cls in type(x).__mro__}:
        for name, method in vars(cls).items():
            if name != "__init__" and is_users_function(method):
                read = globals_used(method) | closure_of(method)
                if names := [k for k, x in read.items() if id(x) in envs]:
                    raise TypeError(
                        f"{cls.__name__}.{name}() reads the outer variable `{names[0]}`, which is "
                        "the original: write self.env or self there"
                    )


def copy_part_by_part(original: Copied) -> Copied:
    """A deep copy of an object, which shares any attribute that cannot be copied."""
    duplicate = copy.copy(original)
    memo: dict[int, Any] = {id(original): duplicate}
    for name, value in vars(original).items():
        vars(duplicate)[name] = copy_of_part(value, memo)
    return duplicate


def copy_of_part(value: Any, memo: dict[int, Any]) -> Any:
    """A deep copy, or the value itself if it cannot be copied, as an open file cannot."""
    trial = dict(memo)  # a copy that fails leaves half-built objects in its memo
    try:
        duplicate = copy.deepcopy(value, trial)
    except (TypeError, copy.Error):
        return value
    memo.update(trial)
    return duplicate


def _portable(env: EzPickle) -> dict[str, Any]:
    """Its attributes, but for a simulator's own objects, which its constructor makes anew."""
    found = {}
    for name, value in vars(env).items():
        with contextlib.suppress(Exception):
            cloudpickle.dumps(value)
            found[name] = value
    return found


def _update(env: Any, attributes: dict[str, Any]) -> None:
    vars(env).update(attributes)


def _rebuilt(cls: type, arguments: Any, keywords: Any) -> Any:
    return cls(*arguments, **keywords)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, value: object) -> None:
        super().__init__(file, protocol=4)  # 5 would make every array a view of a buffer
        self._value = value

    @functools.cached_property
    def _shared_views(self) -> set[int]:
        return set(map(id, shared_views(held_by(self._value).values())))

    def reducer_override(self, x: Any) -> Any:
        if isinstance(x, np.ndarray) and x.base is not None and id(x) in self._shared_views:
            return view_recipe(x)
        if isinstance(x, EzPickle):
            recipe = type(x), x._ezpickle_args, x._ezpickle_kwargs  # noqa: SLF001
            return _rebuilt, recipe, _portable(x), None, None, _update
        if module_of(x).startswith("pygame"):  # a worker draws nothing
            return type(None), ()
        recipe = super().reducer_override(x)
        if isinstance(x, type) and isinstance(recipe, tuple) and len(recipe) == 6:
            make, arguments, members, _, _, fill = recipe  # a cell's class, which goes by value
            return make, arguments, (_this_process(), fill, members), None, None, _fill_class
        return recipe


def _this_process() -> tuple[str, int, float]:
    return socket.gethostname(), os.getpid(), psutil.Process().create_time()


def _fill_class(cls: type, state: tuple[object, Callable[[type, object], object], object]) -> None:
    """In its own process, as on a thread, `cls` is the user's class itself, and is left alone.

    Filling it would replace its methods with copies that no longer see the notebook's globals.
    """
    origin, fill, members = state
    if origin != _this_process():
        fill(cls, members)


def dumps(value: Any) -> bytes:
    """For another process. A cell's classes and functions go by value, with what they read."""
    _Pickler(file := io.BytesIO(), value).dump(value)
    return file.getvalue()
