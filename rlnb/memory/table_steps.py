"""The rows of a table as steps: their order, their episodes' ends and their next observations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from optree import tree_leaves, tree_map

from rlnb.backend.frameworks import Nest
from rlnb.memory.logged import impossible_probabilities, linked
from rlnb.memory.tables.cells import Cells, Name
from rlnb.memory.tables.columns import Columns, cells_of, check_frame
from rlnb.memory.tables.kinds import Kinds, Names, listed
from rlnb.memory.tables.order import sorted_rows


@dataclass(frozen=True)
class Roles:
    """Which columns are what, as `ReplayMemory.from_frame` was told."""

    observation: Names | None
    action: Names | None
    reward: Name
    episode: Names | None
    order: Names | None
    probability: Name | None
    terminated: Name | bool | None
    truncated: Name | bool | None
    next_observation: Names | None


def steps_of_table(
    frame: pd.DataFrame, roles: Roles, kinds: Kinds, columns: Columns | None
) -> tuple[Columns, dict[str, Any]]:
    """The columns, unless they are given, and the arrays that `ReplayMemory.from_arrays` takes."""
    check_frame(frame)
    seen, led_to = cells_of(frame, roles.observation), cells_of(frame, roles.next_observation)
    if led_to and len(led_to) != len(seen):
        raise ValueError("next_observation must name a column for each of the observation's.")
    if roles.reward in listed(roles.observation):
        raise ValueError(
            f"The reward {roles.reward!r} comes after the decision, so it cannot be observed. "
            "Take it out of the observation."
        )
    rows, terminated, cut_off = _episodes(frame, roles)
    if led_to:
        places, truncated = np.arange(len(rows)), cut_off
        following = places + ~(terminated | cut_off)
    else:
        places, following, truncated = linked(terminated, cut_off)
    if not len(places):
        raise ValueError(
            "Every row is the last of an episode that was cut off, so none is known to lead "
            "anywhere. Give episode= or next_observation=, or leave truncated out."
        )

    is_step = np.zeros(len(rows), bool)  # the other rows need no action or reward
    is_step[rows[places]] = True
    in_order = (np.cumsum(is_step) - 1)[rows[places]]  # from the steps in the frame's own order
    taken = [cells.only(is_step) for cells in cells_of(frame, roles.action)]
    columns = columns or Columns.of_cells(seen, taken, kinds)

    observations = columns.observations_in(seen)
    steps = {
        "observation": _take(observations, rows[places]),
        "action": columns.actions_in(taken)[in_order],
        "reward": Cells.of(frame, roles.reward).only(is_step).numbers((), "float32")[in_order],
        "next_observation": _take(observations, rows[following]),
        "terminated": terminated[places],
        "truncated": truncated,
    }
    if led_to:
        _use_given(steps, columns, [cells.only(rows) for cells in led_to], roles)
    if roles.probability is not None:
        cells = Cells.of(frame, roles.probability).only(is_step)
        probability = cells.numbers()
        cells.refuse(*impossible_probabilities(columns.action_space, probability))
        steps["probability"] = probability[in_order]
    return columns, steps


def _episodes(frame: pd.DataFrame, roles: Roles) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows' positions in order; and for those, where episodes terminate and are cut off."""
    count, episode = len(frame), cells_of(frame, roles.episode)
    flags = roles.terminated, roles.truncated
    has_marks = any(not isinstance(flag, bool | None) for flag in flags)
    if roles.next_observation is not None and not episode and flags == (None, None):
        raise ValueError("With next_observation, say where episodes end: episode= or terminated=.")
    order = cells_of(frame, roles.order)
    rows, last = sorted_rows(count, episode, order, distinct=bool(episode) or has_marks)
    if not episode and not has_marks:
        last[:] = True  # each row is a decision of its own

    def marked(flag: Name | bool | None) -> np.ndarray:
        if isinstance(flag, bool | None):
            return np.full(count, bool(flag))
        cells = Cells.of(frame, flag).only(rows)
        marks = cells.flags()
        if episode:
            _check_marks(cells, marks, last)
        else:
            last[marks] = True
        return marks

    terminated, truncated = map(marked, flags)
    if roles.terminated is None:
        terminated = ~truncated
    elif roles.truncated is not True:  # a column such as "done" may mark the cut-offs too
        terminated &= ~truncated
    return rows, last & terminated, last & ~terminated


def _check_marks(cells: Cells, marks: np.ndarray, last: np.ndarray) -> None:
    """An end is marked in its episode's last row, or else in all its rows."""
    number = np.cumsum(last) - last
    in_all = np.bincount(number, weights=~marks) == 0
    cells.refuse(
        marks & ~last & ~in_all[number],
        "may be true only in an episode's last row, or in all its rows",
        "Its episode goes on after that row: check episode= and order=.",
    )


def _use_given(
    steps: dict[str, Any], columns: Columns, led_to: Sequence[Cells], roles: Roles
) -> None:
    """Put in the table's own next observations. Those after a terminal step may be missing."""
    needed = ~steps["terminated"]
    given = columns.observations_in([cells.only(needed) for cells in led_to])
    differs = np.zeros(len(needed), bool)
    for ours, theirs in zip(*map(tree_leaves, (steps["next_observation"], given)), strict=True):
        differs[needed] |= (ours[needed] != theirs).any(tuple(range(1, ours.ndim)))
        ours[needed] = theirs
    if roles.episode is not None:
        led_to[0].refuse(
            differs & ~steps["truncated"],
            "and the rest of next_observation must equal the observation in the episode's next row",
            "If steps are missing, give terminated= in place of episode=.",
        )


def _take(batch: Nest, rows: np.ndarray) -> Nest:
    return tree_map(lambda x: x[rows], batch)
