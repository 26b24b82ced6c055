"""Keeps an environment's copies in step with it. Nothing here loads TensorFlow."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorObservationWrapper

from rlnb.envs.copying import copy_of_part, layers
from rlnb.runtime.code import is_library

Numbers = dict[str, np.ndarray]
_MOST = 10_000  # items of an attribute that are looked through for a change


def _is_number(x: Any) -> bool:
    return isinstance(x, int | float | np.number | np.ndarray) and not isinstance(x, bool)


class Statistics:
    """What an environment's wrappers have learned, such as `NormalizeObservation`'s means.

    That is each of their numbers that has changed since this object was made. In a vector
    environment, the first one's wrappers speak for all.
    """

    def __init__(self, env: Any) -> None:
        self._wrappers: list[tuple[str, Any]] = []
        for each in env, *getattr(env.unwrapped, "envs", ()):
            seen = Counter[type]()
            for x in layers(each)[:-1]:
                if hasattr(type(x), "update_running_mean") or not _is_built_in(x):
                    seen[type(x)] += 1
                    self._wrappers.append((f"{type(x).__name__}{seen[type(x)]}", x))
        self._first = self._now()

    def _places(self) -> Iterator[tuple[str, Any, dict[str, Any], str]]:
        """Each number's path, its wrapper, the dict that holds it, and its key there."""
        for label, wrapper in self._wrappers:
            for name, x in vars(wrapper).items():
                if _is_number(x):
                    yield f"{label}/{name}", wrapper, vars(wrapper), name
                elif not (isinstance(x, gym.Env | gym.Space | gym.vector.VectorEnv) or callable(x)):
                    holder = x if type(x) is dict else getattr(x, "__dict__", {})
                    for key in (key for key, part in holder.items() if _is_number(part)):
                        yield f"{label}/{name}/{key}", wrapper, holder, key

    def _now(self) -> Numbers:
        places = reversed([*self._places()])
        found = {path: np.array(holder[key]) for path, _, holder, key in places}
        return {path: x for path, x in found.items() if x.dtype != object}

    def read(self) -> Numbers:
        first = self._first
        return {k: x for k, x in self._now().items() if not np.array_equal(x, first.get(k, ()))}

    def write(self, values: Mapping[str, np.ndarray], only_observations: bool = False) -> None:
        for path, wrapper, holder, key in [*self._places()]:
            sees = isinstance(wrapper, gym.ObservationWrapper | VectorObservationWrapper)
            if path in values and (sees or not only_observations):
                array = isinstance(holder[key], np.ndarray) or values[path].ndim
                holder[key] = values[path].copy() if array else values[path].item()

    def freeze(self) -> list[Any]:
        """Stop those that can be stopped from learning more, and return them."""
        running = [x for _, x in self._wrappers if getattr(x, "update_running_mean", False)]
        for wrapper in running:
            wrapper.update_running_mean = False
        return running


def _is_built_in(wrapper: Any) -> bool:
    module = type(wrapper).__module__
    return module.startswith(("gymnasium.", "rlnb.")) and is_library(module)


def attributes(env: Any) -> dict[tuple[int, str], Hashable]:
    """A summary of each attribute of each layer, which changes when its value does."""

    def summary(x: Any, depth: int) -> Hashable:
        if isinstance(x, np.ndarray | np.generic) and x.size <= _MOST:
            return x.tobytes()
        if isinstance(x, list | tuple | dict) and len(x) <= _MOST and depth:
            parts = [*x, *x.values()] if isinstance(x, dict) else x
            return tuple(summary(y, depth - 1) for y in parts)
        return repr(x) if isinstance(x, int | float | str | None) else id(x)

    found = enumerate(layers(env))
    return {(i, k): summary(x, 3) for i, layer in found for k, x in [*vars(layer).items()]}


class Changes:
    """Notices what the user does to their own environment object while the agent is not using it.

    Attributes that have changed while the agent was stepping it are its state. The others are its
    parameters.
    """

    def __init__(self, env: Any) -> None:
        self.env, self._last = env, attributes(env)
        self._state: set[tuple[int, str]] = set()
        self._stepped = False  # until then, the two cannot be told apart

    def _since_last(self) -> set[tuple[int, str]]:
        before, self._last = self._last, attributes(self.env)
        return {key for key, x in self._last.items() if key not in before or before[key] != x}

    def were_ours(self, stepped: bool) -> None:
        self._stepped |= stepped
        self._state |= self._since_last()

    def pass_on(self, copies: list[Any]) -> bool:
        """Give the copies any new parameters. Returns whether its state was changed too."""
        changed, ours = self._since_last(), layers(self.env)
        for theirs in map(layers, copies) if changed else ():
            memo = {id(a): b for a, b in zip(ours, theirs, strict=True)}
            for i, name in changed - self._state:
                vars(theirs[i])[name] = copy_of_part(vars(ours[i])[name], memo)
        return bool(changed & self._state) or (bool(changed) and not self._stepped)
