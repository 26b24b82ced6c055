"""The reward as a weighted sum of *terms*, which are numbers in a step's `info`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rlnb.backend.frameworks import Tensor
from rlnb.envs.interface import Envs, Outcome, Percept

Weights = Mapping[str, Tensor]  # by the name of each term: a number, or in compiled code a tensor
TASK_REWARD = "task_reward"  # the term that is not in `info`: the reward that `step` returns
TOTAL = "reward"  # beside the terms in an outcome's `next_info`: their weighted sum


def weighed(outcome: Outcome, weights: Weights, where: Callable[..., Tensor] = np.where) -> Outcome:
    """The outcome with the weighted sum as its reward. For tensors, give `tf.where`."""
    if not weights:
        return outcome
    info = outcome.next_info or {}
    given = info | {TASK_REWARD: outcome.reward}
    # A vector environment's reset is no transition, whatever its `info` holds.
    terms = {name: where(outcome.valid, given[name], 0.0) + 0.0 for name in weights}
    total = sum(weight * terms[name] for name, weight in weights.items())
    return outcome._replace(reward=total, next_info=info | terms | {TOTAL: total})


def weighed_step(envs: Envs, action: np.ndarray, weights: Weights) -> tuple[Outcome, Percept]:
    """`envs.step`, with the weighted sum as the reward of both results."""
    outcome, percept = envs.step(action)
    if not weights:
        return outcome, percept
    outcome = weighed(outcome, weights)
    return outcome, percept._replace(reward=np.where(percept.episode_start, 0.0, outcome.reward))


class Weighted:
    """Environments that pay the weighted sum, and are otherwise the same."""

    def __init__(self, envs: Envs, weights: Weights) -> None:
        self._envs = envs
        self._weights = weights

    def step(self, action: np.ndarray) -> tuple[Outcome, Percept]:
        return weighed_step(self._envs, action, self._weights)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)
