"""Steps that were logged beforehand, as one long rollout of one environment."""

import bisect
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike
from optree import tree_leaves, tree_map

from rlnb.backend.frameworks import Nest, tf
from rlnb.envs.reward_terms import TASK_REWARD
from rlnb.envs.spaces import as_batch, bounds, map_space
from rlnb.memory.arrays import NUMPY
from rlnb.memory.rollout import Rollout, Terms
from rlnb.memory.storage import Storage

PROBABILITY = "probability"  # the extra field with the logging policy's chance of each action
_FLOAT = np.finfo(np.float32)


def checked_steps(observation_space: Space, action_space: Any, **given: Any) -> Rollout:
    """From the user's arrays, named as a rollout's fields, with a row for each step."""
    steps: dict[str, Nest] = {}
    for name in "observation", "next_observation":
        try:
            steps[name], single = as_batch(observation_space, given[name])
        except ValueError as error:
            where = _first_bad_row(observation_space, given[name])
            raise ValueError(f"In {name}{where}: {error}") from None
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
        refuse(name, ~(np.abs(array) <= _FLOAT.max), "must be finite")
        return array.reshape(n, *shape)

    def refuse(name: str, wrong: np.ndarray, rule: str) -> None:
        for row in np.argwhere(wrong)[:1, 0]:
            raise ValueError(f"{name} {rule}, and row {row} has {np.asarray(given[name])[row]}.")

    def flags(name: str, *shape: int) -> np.ndarray:
        refuse(name, ~np.isin(array := column(name, *shape), (0, 1)), "must be true or false")
        return array > 0

    action = column("action", *action_space.shape)
    discrete = isinstance(action_space, spaces.Discrete)
    if discrete:
        action = action - action_space.start
        refuse("action", ~np.isin(action, range(action_space.n)), f"must be in {action_space}")
    steps["action"] = action.astype(np.int64 if discrete else np.float32)
    steps["reward"] = column("reward").astype(np.float32)
    steps |= {name: flags(name) for name in ("terminated", "truncated")}
    for name in "action_mask", "next_action_mask":
        steps[name] = None if given[name] is None else flags(name, int(action_space.n))
    if (steps["action_mask"] is None) != (steps["next_action_mask"] is None):
        raise ValueError("Give both action_mask and next_action_mask, or neither.")
    check_actions(action_space, steps["action"], steps["action_mask"])
    return _as_rollout(steps)


def checked_terms(names: Sequence[str], info: Mapping[str, Any], reward: np.ndarray) -> np.ndarray:
    """From the user's arrays by name: [step, term]. `reward` is the task's own."""
    given = {**info, TASK_REWARD: reward}
    columns = []
    for name in names:
        if name not in given:
            raise ValueError(f"reward_terms names {name!r}, and info has only {[*info]}.")
        try:
            column = np.asarray(given[name], np.float32)
        except (TypeError, ValueError):
            raise ValueError(f"info[{name!r}] must hold only numbers.") from None
        if column.shape != reward.shape:
            raise ValueError(f"info[{name!r}] must have shape {reward.shape}, not {column.shape}.")
        for row in np.flatnonzero(~np.isfinite(column))[:1]:
            raise ValueError(f"info[{name!r}] must be finite, and row {row} has {column[row]}.")
        columns.append(column)
    return np.stack(columns, axis=-1)


def check_actions(space: Any, action: np.ndarray, mask: np.ndarray | None = None) -> None:
    """Refuse an action that cannot have been taken. Discrete ones are numbered from 0."""
    if mask is not None:
        allowed = mask[np.arange(len(action)), action] | ~mask.any(axis=1)
        for row in np.flatnonzero(~allowed)[:1]:
            raise ValueError(
                f"action must be one that action_mask allows, and row {row} has "
                f"{action[row] + space.start}. In a mask, true means allowed."
            )
    if isinstance(space, spaces.Box):
        low, high = bounds(space)
        ends = np.nan_to_num([low, high], posinf=0, neginf=0)
        rounding = 1e-6 * np.abs(ends).max(axis=0)  # of 32-bit floats
        outside = (action < low - rounding) | (action > high + rounding)
        for row in np.argwhere(outside)[:1, 0]:
            raise ValueError(
                f"action must be in {space}, and row {row} has {action[row]}. The actions run from "
                f"{action.min():g} to {action.max():g}: give the space its true bounds. If the "
                "task clipped them, clip them first with np.clip."
            )


def linked(terminated: np.ndarray, cut_off: np.ndarray) -> tuple[np.ndarray, ...]:
    """For rows in order that have no next observations, with flags at their episodes' last rows.

    The last row of an episode that was cut off is no step, as nobody knows where it led. It only
    shows where the row before it did. Returns the rows that are steps; for each, the row of its
    next observation, which for a terminal step is its own; and whether it is truncated.
    """
    steps = np.flatnonzero(~cut_off)
    following = steps + ~terminated[steps]
    return steps, following, cut_off[following]


def impossible_probabilities(space: Space, probability: np.ndarray) -> tuple[np.ndarray, str]:
    """Where an action that was taken cannot have had this probability, and the rule for that."""
    positive = (probability >= _FLOAT.tiny) & (probability <= _FLOAT.max)
    if isinstance(space, spaces.Box):
        return ~positive, "must be above 0, as the density of an action that was taken"
    at_most_1 = probability <= 1 + 1e-6  # with room for rounding
    return ~(positive & at_most_1), "must be above 0 and at most 1, as the action was taken"


def checked_probabilities(space: Space, given: ArrayLike) -> np.ndarray:
    probability = np.asarray(given)
    if probability.ndim != 1 or probability.dtype.kind not in "iuf":
        raise ValueError("probability must have one number for each step: that of its action.")
    wrong, rule = impossible_probabilities(space, probability)
    for row in np.flatnonzero(wrong)[:1]:
        raise ValueError(f"probability {rule}, and row {row} has {probability[row]}.")
    return probability.astype(np.float32)


def check_held_actions(storage: Storage, space: Space) -> None:
    """The same for a memory that the user has filled. The rows count from its oldest step."""
    with storage.lock:
        ring, positions = storage.ring(), np.arange(*storage.span())
        if isinstance(space, spaces.Box) and len(positions):
            rows = positions % storage.layout.size
            check_actions(space, np.asarray(ring.action)[rows])


def _first_bad_row(space: Space, observations: Nest) -> str:
    """As ", row 7", or as nothing if the fault is not in the values of one row."""

    def fits(rows: slice) -> bool:
        try:
            as_batch(space, map_space(lambda _, x: np.asarray(x)[rows], space, observations))
        except (ValueError, TypeError, KeyError, IndexError):
            return False
        return True

    if not fits(slice(0)):
        return ""
    count = len(tree_leaves(map_space(lambda _, x: np.asarray(x), space, observations))[0])
    row = bisect.bisect_left(range(count), True, key=lambda last: not fits(slice(last + 1)))
    return f", row {row}" if row < count else ""


def held_positions(storage: Storage) -> np.ndarray:
    """The first environment's, then the second's, and so on."""
    positions = np.arange(*storage.span())
    return positions[np.argsort(positions % storage.layout.n_envs, kind="stable")]


def steps_in(storage: Storage) -> Rollout:
    """All that a memory holds: the first environment's steps, then the second's, and so on."""
    with storage.lock:
        ring, positions = storage.ring(), held_positions(storage)
        places = positions if ring.xp is NUMPY else tf.constant(positions)
        table, masks = tree_map(np.asarray, (ring.table(places, math.inf), ring.masks(places)))
        if "terms" in table:
            shaping = np.asarray(ring.reward)[positions % storage.layout.size]
            table["terms"] = Terms(table["terms"], table["reward"] - shaping)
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
