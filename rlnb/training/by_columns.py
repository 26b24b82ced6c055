"""An agent that has learned from a table: it keeps the columns, and is asked in their terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from gymnasium import spaces
from optree import tree_map

from rlnb.adapters.task import Task
from rlnb.backend.frameworks import Nest
from rlnb.envs.no_task import Data
from rlnb.memory.storage import Storage
from rlnb.memory.tables.columns import Columns
from rlnb.parts.dataset import logged_columns
from rlnb.training.run import Run


def remember(run: Run, columns: Columns | None) -> None:
    """Give the agent and its memories these columns, unless it has others."""
    if columns is None:
        return
    if run.context.columns not in (None, columns):
        raise ValueError(
            f"The agent has learned from other columns than its data now has:\n{columns}\nGive "
            "from_frame the agent's own, as columns=agent.columns."
        )
    run.context.columns = columns
    for replay in run.replays.values():
        Storage.of(replay.memory).columns = columns
    if isinstance(run.task.tensor_env, Data):  # for the pictures and the record of a step
        run.task.observation_names = columns.input_names()
        run.task.action_names = tuple(map(str, columns.labels)) or None
    check_task(run, run.task)
    check_task(run, run.eval_task)


def check_task(run: Run, task: Task | None) -> None:
    """Logs from a table fit only a task that is known to number things as the table does."""
    columns = run.context.columns if run.agent.learns_offline else logged_columns(run.settings)
    if columns is None or task is None or isinstance(task.tensor_env, Data):
        return
    theirs = getattr(task.tensor_env, "columns", None)  # if it too is made from a table
    if not (isinstance(theirs, Columns) and theirs == columns):
        columns.check_playable(task.name)


@dataclass(frozen=True)
class Asked:
    """What the user has asked about, and how to give the answer in the same form."""

    observation: Nest
    columns: Columns | None = None
    index: pd.Index | None = None  # of the frame, if it was one
    by_name: bool = False  # whether it was a frame, or a single row of one

    def actions(self, action: Any) -> Any:
        """With the user's own labels. Continuous actions for arrays stay as they are."""
        if self.columns is None or not (self.by_name or self.columns.choices):
            return action
        if np.shape(action) != self.columns.action_space.shape:
            labels = self.columns.from_actions(action, self.index)
            return labels if self.by_name else labels.to_numpy()
        labels = self.columns.from_actions(np.asarray(action)[None]).astype(object)
        return labels.iloc[0] if isinstance(labels, pd.Series) else labels.iloc[0].rename(None)

    def values(self, values: np.ndarray) -> Any:
        return values if self.index is None else pd.Series(values, self.index, name="value")

    def for_each_action(self, values: np.ndarray) -> Any:
        if self.columns is None or not (self.by_name and self.columns.choices):
            return values
        labels = pd.DataFrame(self.columns.from_actions(np.arange(len(self.columns.choices))))
        names = labels.set_index([*labels.columns]).index
        if self.index is None:
            return pd.Series(values, names)
        return pd.DataFrame(values, self.index, names)


def asked(run: Run, given: Nest) -> Asked:
    """A frame, or one row as a Series or a dict, is read by the names of the agent's columns."""
    columns = run.context.columns
    if columns is None:
        return Asked(given)
    if isinstance(given, pd.DataFrame):
        return Asked(columns.to_observations(given), columns, given.index, by_name=True)
    if not isinstance(given, pd.Series | Mapping) or _is_observation(run, columns, given):
        return Asked(given, columns)
    cells = {name: pd.Series([x], dtype=object).infer_objects() for name, x in given.items()}
    label = given.name if isinstance(given, pd.Series) else 0
    batch = columns.to_observations(pd.DataFrame(cells, [0]).set_axis(pd.Index([label])))
    return Asked(tree_map(lambda x: x[0], batch), columns, by_name=True)


def _is_observation(run: Run, columns: Columns, given: pd.Series | Mapping[Any, Any]) -> bool:
    """Whether it has the parts of a Dict observation, and not the columns."""
    space, keys = run.task.observation_space, set(given.keys())
    is_row = keys >= set(columns.observation_names)
    return isinstance(space, spaces.Dict) and keys == set(space.keys()) and not is_row
