"""Finds a wrapper that changes the reward in vain, because `reward_terms` replaces that reward."""

import contextlib
import copy
from collections.abc import Collection, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorRewardWrapper

from rlnb.adapters.copying import layers
from rlnb.adapters.places import shadowed


class RewardWatch:
    """Follows what the wrappers of one environment do to its reward, and to the reward's terms."""

    def __init__(self, env: object, terms: Collection[str]) -> None:
        self._layers = layers(env)
        self._terms = terms
        # Each of these is by a layer's depth, which is 0 for the outermost.
        self._paid: dict[int, Any] = {}  # since the layer round it was last stepped
        self._latest_terms: dict[int, list[Any]] = {}
        self._changes_terms: set[int] = set()
        self._changes_reward = {
            depth
            for depth, layer in enumerate(self._layers)
            if isinstance(layer, gym.RewardWrapper | VectorRewardWrapper)
        }

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as afterwards:
            for depth, layer in enumerate(self._layers):
                afterwards.enter_context(shadowed(layer, "step", self._noting_step(depth)))
            yield

    def idle_wrapper(self) -> str | None:
        """The name of one whose reward no term depends on, as none is made by it or round it."""
        outermost_maker = min(self._changes_terms, default=len(self._layers))
        idle = [depth for depth in self._changes_reward if depth < outermost_maker]
        return type(self._layers[min(idle)]).__name__ if idle else None

    def _noting_step(self, depth: int) -> Any:
        step, inner = self._layers[depth].step, depth + 1

        def noting(action: Any) -> Any:
            self._paid.pop(inner, None)
            result = step(action)
            reward, info = np.array(result[1], float), result[-1] or {}
            terms: list[Any] = copy.deepcopy([info.get(name) for name in self._terms])
            if inner in self._paid:  # it may have stepped that several times, to repeat an action
                if not np.allclose(reward, self._paid[inner], equal_nan=True):
                    self._changes_reward.add(depth)
                if not all(map(np.array_equal, terms, self._latest_terms[inner])):
                    self._changes_terms.add(depth)
            self._paid[depth] = self._paid.get(depth, 0.0) + reward
            self._latest_terms[depth] = terms
            return result

        return noting
