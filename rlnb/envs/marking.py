"""Marks an agent's actions against the correct ones, where a task measures no accuracy itself."""

import numpy as np
from gymnasium import spaces

from rlnb.envs.interface import Envs, Outcome, Percept


class Marked:
    """Environments whose measures include "accuracy": the share of actions that were correct."""

    def __init__(self, envs: Envs, key: str, space: spaces.Discrete) -> None:
        self._envs, self._key, self._actions = envs, key, space.start + np.arange(space.n)
        self.n, self.render, self.close = envs.n, envs.render, envs.close

    def reset(self, seed: int) -> Percept:
        self._right, self._asked = np.zeros((2, self.n))
        return self._envs.reset(seed)

    def step(self, action: np.ndarray) -> tuple[Outcome, Percept]:
        outcome, percept = self._envs.step(action)
        if outcome.next_info:
            self._right += action == outcome.next_info[self._key]
            self._asked += np.isin(outcome.next_info[self._key], self._actions)
        return outcome, percept

    def measures(self, i: int) -> dict[str, float]:
        """Of the first episode since `reset`."""
        share = {"accuracy": self._right[i] / self._asked[i]} if self._asked[i] else {}
        return share | self._envs.measures(i)
