"""Steps that were logged beforehand, as one long rollout of one environment."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from optree import tree_leaves, tree_map

from rlnb.envs.spaces import as_batch
from rlnb.memory.arrays import NUMPY
from rlnb.memory.rollout import Rollout
from rlnb.memory.storage import Storage
from rlnb.runtime.backend import Nest, tf


def checked_steps(observation_space: Space, action_space: Any, **given: Any) -> Rollout:
    """From the user's arrays, named as a rollout's fields, with a row for each step."""
    steps: dict[str, Nest] = {}
    for name in "observation", "next_observation":
        try:
            steps[name], single = as_batch(observation_space, given[name])
        except ValueError as error:
            raise ValueError(f"In {name}: {error}") from None
        if single or not len(tree_leaves(steps[name])[0]):
            raise ValueError(f"{name} must have a row for each step, and at least one.")
    n = len(tree_leaves(steps["observation"])[0])
    if (found := len(tree_leaves(steps["next_observation"])[0])) != n:
        raise ValueError(f"observation has {n:,} rows, but next_observation has {found:,}.")

    def column(name: str, *shape: int) -> np.ndarray:
        try:
            array = np.asarray(given[name], float)
        except (TypeError, ValueError):
            raise ValueError(f"{name} must hold only numbers.") from None
        if array.ndim == 0 and name in ("terminated", "truncated"):
            array = np.full(n, array)
        if array.shape[:1] != (n,) or array.size != n * math.prod(shape):
            raise ValueError(f"{name} must have shape {(n, *shape)}, not {array.shape}.")
        refuse(name, ~np.isfinite(array), "must be finite")
        return array.reshape(n, *shape)

    def refuse(name: str, wrong: np.ndarray, rule: str) -> None:
        for row in np.argwhere(wrong)[:1, 0]:
            raise ValueError(f"{name} {rule}, and row {row} has {np.asarray(given[name])[row]}.")

    def flags(name: str, *shape: int) -> np.ndarray:
        refuse(name, ~np.isin(array := column(name, *shape), (0, 1)), "must be true or false")
        return array > 0

    action = column("action", *action_space.shape)
    if discrete := isinstance(action_space, spaces.Discrete):
        action = action - action_space.start
        refuse("action", ~np.isin(action, range(action_space.n)), f"must be in {action_space}")
    steps["action"] = action.astype(np.int64 if discrete else np.float32)
    steps["reward"] = column("reward").astype(np.float32)
    steps |= {name: flags(name) for name in ("terminated", "truncated")}
    for name in "action_mask", "next_action_mask":
        steps[name] = None if given[name] is None else flags(name, int(action_space.n))
    if (steps["action_mask"] is None) != (steps["next_action_mask"] is None):
        raise ValueError("Give both action_mask and next_action_mask, or neither.")
    return _as_rollout(steps)


def steps_in(storage: Storage) -> Rollout:
    """All that a memory holds: the first environment's steps, then the second's, and so on."""
    with storage.lock:
        ring, positions = storage.ring(), np.arange(*storage.span())
        positions = positions[np.argsort(positions % storage.layout.n_envs, kind="stable")]
        places = positions if ring.xp is NUMPY else tf.constant(positions)
        table, masks = tree_map(np.asarray, (ring.table(places, math.inf), ring.masks(places)))
    table["action_mask"], table["next_action_mask"] = masks or (None, None)
    valid, _ = table.pop("valid"), table.pop("priority", None)
    return _as_rollout(tree_map(lambda x: x[valid], table))


def _as_rollout(steps: dict[str, Nest]) -> Rollout:
    """An episode is cut wherever the next step does not start where this one led."""
    cut = np.append(steps["truncated"][:-1], True)
    for here, led_to in zip(
        *map(tree_leaves, (steps["observation"], steps["next_observation"])), strict=True
    ):
        cut[:-1] |= (here[1:] != led_to[:-1]).any(tuple(range(1, here.ndim)))
    flags = {"terminated": steps["terminated"], "truncated": cut, "valid": np.ones_like(cut)}
    steps = steps | {name: x.astype(np.float32) for name, x in flags.items()}
    rows = tree_map(lambda x: x[:, None], steps)
    return Rollout(**rows, episode_start=None, state=None, next_state=None)
