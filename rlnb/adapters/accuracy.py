"""Marks an agent's actions against the correct ones, where a task measures no accuracy itself."""

import numpy as np

from rlnb.envs.actions import Actions
from rlnb.envs.interface import Envs, Outcome, Percept


class Marked:
    """Environments whose measures include "accuracy": the share of actions that were correct."""

    def __init__(self, envs: Envs, key: str, actions: Actions) -> None:
        self._envs, self._key, self._actions = envs, key, actions
        self.n, self.render, self.close = envs.n, envs.render, envs.close

    def reset(self, seed: int, group_size: int = 1) -> Percept:
        self._right, self._asked = np.zeros((2, self.n))
        return self._envs.reset(seed, group_size)

    def step(self, action: np.ndarray) -> tuple[Outcome, Percept]:
        outcome, percept = self._envs.step(action)
        if self._key in (outcome.next_info or ()):
            correct = outcome.next_info[self._key].reshape(self.n, -1)
            self._right += (action.reshape(self.n, -1) == correct).all(1)
            parts = correct - self._actions.starts
            self._asked += ((parts >= 0) & (parts < self._actions.counts)).all(1)
        return outcome, percept

    def measures(self, i: int) -> dict[str, float]:
        """Of the first episode since `reset`."""
        share = {"accuracy": self._right[i] / self._asked[i]} if self._asked[i] else {}
        return share | self._envs.measures(i)
