"""A hand-made rule, played in place of an agent."""

import contextlib
import inspect
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from optree import tree_map

from rlnb.adapters.contract import MASK
from rlnb.adapters.task import Task
from rlnb.envs.interface import Percept
from rlnb.training.loops.scoring import Player

Rule = Callable[..., ArrayLike]


def by_rule(rule: Rule, task: Task, epsilon: float) -> Player:
    """The user's function of one observation, and of `action_mask` if it names that."""
    if not callable(rule) or epsilon:
        raise TypeError("policy must be a function of an observation, and epsilon must be 0.")
    space, masked = task.actions.space, MASK in inspect.signature(rule).parameters
    dtype = np.float32 if space.dtype.kind == "f" else np.int64

    def act(percept: Percept, i: int) -> np.ndarray:
        observation, mask = tree_map(lambda x: x[i], (percept.observation, percept.action_mask))
        given = rule(observation, **{MASK: mask} if masked else {})
        with contextlib.suppress(TypeError, ValueError):
            action = np.reshape(np.asarray(given, float), space.shape)
            fitted = action.astype(space.dtype)[()]
            if space.contains(fitted) and (dtype is np.float32 or (fitted == action).all()):
                return action.astype(dtype)
        raise ValueError(f"The policy gave {given!r} for {observation!r}, which is not in {space}.")

    return lambda percept, _: (
        np.array([act(percept, i) for i in range(len(percept.reward))]),
        None,
    )
