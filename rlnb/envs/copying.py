"""True copies of an environment: the same task, sharing nothing with the original.

A plain deep copy fails at that in two ways. It rebuilds an `EzPickle` environment (Box2D, MuJoCo,
Atari) from its constructor's arguments, which loses later changes. And it shares functions, so one
that reads the original goes on doing so. Nothing here loads TensorFlow.
"""

import contextlib
import copy
import gc
import io
import math
import sys
import types
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from rlnb.runtime.code import globals_read, is_library, module_of

_REMADE_BY_RENDER = "screen", "window", "window_surface", "surf", "clock"  # of pygame's objects


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper | VectorWrapper) else [env]


def autoreset_mode(envs: VectorEnv) -> AutoresetMode:
    # Some Gymnasium versions share one metadata dict between all vector environments of a task.
    declared = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(envs.unwrapped, "autoreset_mode", declared))


def cannot_copy(why: object) -> TypeError:
    return TypeError(
        f"This needs a copy of the environment, and it cannot be copied ({why}). Give the agent a "
        "function that builds one, or a second one to evaluate on with eval_env=."
    )


def copies_itself(env: Any) -> bool:
    """Whether its classes decide what a copy holds, so that one may lack something."""
    hooks = {"__getstate__", "__deepcopy__", "__reduce__", "__reduce_ex__"}
    return any(hooks & vars(cls).keys() for x in layers(env) for cls in type(x).__mro__[:-1])


def true_copy(env: Any) -> Any:
    try:
        if not isinstance(env.unwrapped, AsyncVectorEnv):
            return _deep_copy(env, _held_by(env))
        # A deep copy would share, then close, its pipes.
        if env is not env.unwrapped or any(env.call("has_wrapper_attr", "obs_rms")):
            raise TypeError("some of its state is in other processes")
        return SyncVectorEnv(env.env_fns, autoreset_mode=autoreset_mode(env))
    except Exception as error:
        raise cannot_copy(error) from error


def copy_in_play(envs: Any, most_bytes: float = math.inf) -> tuple[Any, int] | None:
    """A copy in mid-episode, and its size. None if it would be too large, or might do harm."""
    held = _held_by(envs)
    size = sum(map(sys.getsizeof, held.values()))
    # What cleans up after itself, such as a connection, might do so for the original too.
    if size > most_bytes or any(hasattr(type(x), "__del__") for x in held.values()):
        return None
    with contextlib.suppress(Exception):
        return _deep_copy(envs, held), size
    return None


def _deep_copy(env: Any, held: dict[int, Any]) -> Any:
    """`deepcopy` takes what is in its memo as copied. So put shells there, and fill them after."""
    memo: dict[int, Any] = {id(x): None for x in _screens(held.values())}
    rebuilt = [x for x in held.values() if isinstance(x, EzPickle)]
    functions = [x for x in held.values() if _is_users_function(x)]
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
        for name, value in globals_read(function).items():
            if id(value) in held:
                new.__globals__[name] = copy.deepcopy(value, memo)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # not assigned yet
                memo[id(cell)].cell_contents = copy_of_part(cell.cell_contents, memo)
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


def _is_users_function(x: Any) -> bool:
    return isinstance(x, types.FunctionType) and not is_library(x.__globals__.get("__name__", ""))


def _held_by(env: Any) -> dict[int, Any]:
    """Everything that could change and belongs to the environment, by id."""
    held, waiting = {}, [env]
    while waiting:
        x = waiting.pop()
        if id(x) in held or isinstance(x, type | types.ModuleType | str | int | float | None):
            continue
        held[id(x)] = x
        if isinstance(x, types.FunctionType):
            if _is_users_function(x):
                waiting += [x.__closure__, x.__defaults__, x.__kwdefaults__]
                waiting += filter(_is_users_function, globals_read(x).values())
        elif not module_of(x).startswith(
            ("logging", "keras", "tensorflow", "rlnb.algorithms", "rlnb.run", "rlnb.parts")
        ):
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
            if name != "__init__" and _is_users_function(method):
                read = globals_read(method, closure=True)
                if names := [k for k, x in read.items() if id(x) in envs]:
                    raise TypeError(
                        f"{cls.__name__}.{name}() reads the outer variable `{names[0]}`, which is "
                        "the original: write self.env or self there"
                    )


def copy_of_part(value: Any, memo: dict[int, Any]) -> Any:
    """Something like an open file stays shared."""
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
    def reducer_override(self, x: Any) -> Any:
        if isinstance(x, EzPickle):
            recipe = type(x), x._ezpickle_args, x._ezpickle_kwargs  # noqa: SLF001
            return _rebuilt, recipe, _portable(x), None, None, _update
        if module_of(x).startswith("pygame"):  # a worker draws nothing
            return type(None), ()
        return super().reducer_override(x)


def dumps(value: Any) -> bytes:
    """For another process. A cell's classes and functions go by value, with what they read."""
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()
