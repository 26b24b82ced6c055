"""What an environment's wrappers have learned. Nothing here loads TensorFlow."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorObservationWrapper

from rlnb.adapters.copying import layers
from rlnb.backend.code import is_library

Numbers = dict[str, np.ndarray]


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

    def take_as_given(self, learned: Collection[str]) -> None:
        """All its numbers but these have been set by the user, and are not learned."""
        self._first |= {path: x for path, x in self._now().items() if path not in learned}

    @contextlib.contextmanager
    def not_learning(self) -> Iterator[None]:
        """What is assigned meanwhile, such as a wrapper's new parameter, is nothing learned."""
        learned = set(self.read())
        yield
        self.take_as_given(learned)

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


@contextlib.contextmanager
def frozen_at(env: Any, learned: Numbers, only_observations: bool) -> Iterator[None]:
    """Give an environment's wrappers these statistics, and keep them from learning meanwhile."""
    statistics = Statistics(env)
    statistics.write(learned, only_observations)
    stopped = statistics.freeze() if learned else []
    try:
        yield
    finally:
        for wrapper in stopped:
            wrapper.update_running_mean = True


def _is_built_in(wrapper: Any) -> bool:
    module = type(wrapper).__module__
    return module.startswith(("gymnasium.", "rlnb.")) and is_library(module)
