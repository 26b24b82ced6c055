"""Turns a replay memory's episodes into `Logs`."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from gymnasium import Space, spaces
from optree import tree_leaves, tree_map

from rlnb.backend.frameworks import Nest
from rlnb.envs.spaces import bounds, parts_of
from rlnb.estimation.logs import FOLDS, Logs
from rlnb.maths.off_policy import Steps
from rlnb.memory.episodes import LoggedEpisodes
from rlnb.memory.logged import PROBABILITY, check_actions
from rlnb.memory.replay import ReplayMemory

_MOST_NUMBERS = 1024  # in an observation
_MOST_CATEGORIES = 50  # of one part that get a feature each. The rarer ones share the zeros.
_FURTHEST = 8  # standard deviations, so that a wild value cannot rule a linear model


class Situations(NamedTuple):
    """What a policy is shown at each point of the logs."""

    observation: Nest
    action_mask: np.ndarray | None


def check_size(space: Space) -> None:
    size = sum(math.prod(part.shape) for _, part in parts_of(space))
    if size > _MOST_NUMBERS:
        raise ValueError(
            f"These observations have {size:,} numbers, and estimate takes at most "
            f"{_MOST_NUMBERS:,}: its models are for tables and vectors, and cannot read pictures. "
            "Log some features of each picture in its place, and give a function of those."
        )


def read_logs(
    data: ReplayMemory,
    episodes: LoggedEpisodes,
    horizon: int | None,
    time_limit: int | None,
    random: np.random.Generator,
) -> tuple[Logs, Situations]:
    """The first `horizon` steps of each episode that the memory holds from its start."""
    time = np.arange(len(episodes.number)) - episodes.first[episodes.number]
    kept = episodes.rows_of(episodes.from_start) & (time < (horizon or time_limit or np.inf))
    if not kept.any():
        raise ValueError("The memory has dropped the start of its only episode.")
    rows, time = tree_map(lambda x: x[kept], episodes.steps), time[kept]

    longest = time.max() + 1
    is_final = time == longest - 1
    if horizon and horizon > longest and rows.truncated[is_final].any():
        raise ValueError(
            f"horizon is {horizon:,}, but the logs show no episode beyond {longest:,} steps."
        )
    steps = Steps(np.cumsum(time == 0) - 1, time, cut=(rows.truncated > 0) & ~is_final)

    def at_points(here: np.ndarray, there: np.ndarray) -> np.ndarray:
        return np.concatenate([here, there[steps.cut]])

    seen = Situations(
        tree_map(at_points, rows.observation, rows.next_observation),
        tree_map(at_points, rows.action_mask, rows.next_action_mask),
    )
    states, state = _distinct_states(data.observation_space, seen)

    action, action_bounds = rows.action, None
    if isinstance(data.action_space, spaces.Box):
        check_actions(data.action_space, action)
        low, high = bounds(data.action_space)
        action = action.reshape(len(action), -1).astype(float)
        action_bounds = low.ravel(), high.ravel()
    logs = Logs(
        steps,
        states,
        state,
        action,
        rows.reward.astype(float),
        _probabilities(rows.extras, discrete=action_bounds is None),
        action_bounds,
        fold=random.permutation(steps.episodes) % FOLDS,
    )
    return logs, seen


def _probabilities(extras: Nest, discrete: bool) -> np.ndarray | None:
    """`from_frame` has checked them, but `add` takes any extra field as it comes."""
    if not extras or PROBABILITY not in extras:
        return None
    values = extras[PROBABILITY].astype(float)
    if values.ndim != 1 or not ((values > 0) & (values <= (1 if discrete else np.inf))).all():
        raise ValueError(
            f"The extra field {PROBABILITY!r} must have one number for each step: the probability "
            "of the action that was taken, above 0 and at most 1, or for a Box its density."
        )
    return values


def _distinct_states(space: Space, seen: Situations) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct observation as features, and for each point, which of them it has."""
    parts = [x.reshape(len(x), -1) for x in tree_leaves(seen.observation)]
    columns = [column for part in parts for column in part.T]
    is_category = [
        isinstance(part, spaces.Discrete | spaces.MultiDiscrete)
        for _, part in parts_of(space)
        for _ in range(math.prod(part.shape))
    ]
    if seen.action_mask is not None:
        columns += [*seen.action_mask.T]
        is_category += [False] * seen.action_mask.shape[1]

    digests = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False)
    _, first, state = np.unique(digests, return_index=True, return_inverse=True)
    features = []
    for column, category in zip(columns, is_category, strict=True):
        if category:
            commonest = pd.Series(column).value_counts().index[:_MOST_CATEGORIES]
            features.append(column[first, None] == commonest.to_numpy())
        else:
            numbers = column.astype(float)
            standard = (numbers[first] - numbers.mean()) / (numbers.std() or 1)
            features.append(standard.clip(-_FURTHEST, _FURTHEST).astype(np.float32))
    return np.column_stack(features).astype(np.float32), state
