"""Tells an environment's state from its parameters, by playing a copy of it.

An environment keeps the two side by side, as attributes. Whatever a few random steps and resets
change is *state*, and the rest are its *parameters*.
"""

import itertools
from collections.abc import Callable, Mapping
from typing import Generic, NamedTuple

import numpy as np

from rlnb.adapters.contents import Contents, Path, Place, Summary, differences
from rlnb.adapters.env_checker import random_steps
from rlnb.envs.actions import Actions
from rlnb.envs.interface import Envs

_SEEDS = 0, 1


class Movement(NamedTuple, Generic[Place]):
    """The places in an environment that it has changed by itself, and the rewards that it paid."""

    in_steps: set[Place]
    in_resets: set[Place]  # these hold the episode in progress
    rewards: list[np.ndarray]


def play(
    envs: Envs, actions: Actions, steps: int, read: Callable[[], Mapping[Place, object]]
) -> Movement[Place]:
    """Take this many random steps from each of two starts, which are always the same.

    `read` gives what the environment holds at the moment.
    """
    movement: Movement[Place] = Movement(in_steps=set(), in_resets=set(), rewards=[])
    before_reset = read()
    for seed in _SEEDS:
        envs.reset(seed)
        after_reset = read()
        for _, outcome in itertools.islice(random_steps(envs, actions, seed), steps):
            movement.rewards.append(outcome.reward)
        after_steps = read()

        movement.in_resets.update(differences(before_reset, after_reset))
        movement.in_steps.update(differences(after_reset, after_steps))
        before_reset = after_steps
    return movement


def episode_paths(before: Contents, after: Contents) -> set[Path]:
    """The paths that hold the episode, given an environment's contents around its first reset.

    An array or an object that the reset has first made is left out, as it may be loaded data.
    """
    changed = differences(before, after)
    new = {path for path in changed if before.get(path) is None}
    return changed - {path for path in new if isinstance(after.get(path), Summary)}
