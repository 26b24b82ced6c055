"""All the steps of a memory in order, as episodes that can be told apart and chosen from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from optree import tree_leaves, tree_map

from rlnb.backend.frameworks import Nest
from rlnb.memory.logged import held_positions, steps_in
from rlnb.memory.rollout import Rollout
from rlnb.memory.storage import Storage
from rlnb.memory.tables.columns import Columns
from rlnb.memory.tables.fields import Category

_ODD = np.uint64(0x9E3779B97F4A7C15)  # for mixing one hash into another


@dataclass(frozen=True, eq=False, repr=False)
class LoggedEpisodes:
    """`steps` has a row for each step. Just one of its two flags is 1 at an episode's end."""

    steps: Rollout
    columns: Columns | None
    number: np.ndarray  # of each row's episode, from 0
    first: np.ndarray  # each episode's first row
    from_start: np.ndarray  # for each episode: false if the memory has dropped its first steps

    @classmethod
    def of(cls, memory: object) -> Self:
        storage = Storage.of(memory)
        with storage.lock:
            if not (positions := held_positions(storage)).size:
                raise ValueError("The memory is empty.")
            steps, ring, layout = steps_in(storage), storage.ring(), storage.layout
            positions = positions[np.asarray(ring.valid)[positions % layout.size]]
            before = positions - layout.n_envs
            went_on = np.asarray(ring.following)[before % layout.size] < layout.size
            lost_start = (before >= 0) & (before < storage.span()[0]) & went_on
        return cls.of_rollout(steps, storage.columns, lost_start)

    @classmethod
    def of_rollout(
        cls, rollout: Rollout, columns: Columns | None, lost_start: ArrayLike = False
    ) -> Self:
        """From a rollout of one environment, such as `steps_in` gives."""
        steps = tree_map(lambda x: x[:, 0], rollout)
        steps = steps._replace(truncated=steps.truncated * (1 - steps.terminated))
        starts = np.append(True, (steps.terminated + steps.truncated)[:-1] > 0)
        first = np.flatnonzero(starts)
        from_start = ~np.broadcast_to(lost_start, starts.shape)[first].astype(bool)
        return cls(steps, columns, np.cumsum(starts) - 1, first, from_start)

    def __len__(self) -> int:
        return len(self.first)

    def rows_of(self, episodes: ArrayLike) -> np.ndarray:
        """A flag for each row, from the numbers of some episodes or a flag for each."""
        chosen = np.zeros(len(self), bool)
        if np.size(episodes):
            chosen[np.asarray(episodes)] = True
        return chosen[self.number]

    @cached_property
    def row_digests(self) -> np.ndarray:
        """A 64-bit hash of each step's observation, action and reward.

        For a table it does not depend on the order of the columns, or on which other labels occur.
        """
        steps = self.steps
        parts = [steps.observation, steps.action]
        if self.columns:
            parts = _by_name(self.columns, steps)
        digests = np.zeros(len(self.number), np.uint64)
        for part in tree_leaves([parts, steps.reward]):
            numbers = np.ascontiguousarray(part).reshape(len(digests), -1)
            for column in numbers.T:
                digests = digests * _ODD + pd.util.hash_array(np.ascontiguousarray(column))
        return pd.util.hash_array(digests)

    def digests(self) -> np.ndarray:
        """A 64-bit hash of each episode. Episodes with the same steps have the same one."""
        time = np.arange(len(self.number)) - self.first[self.number]
        timed = pd.util.hash_array(self.row_digests * _ODD + time.astype(np.uint64))
        return np.add.reduceat(timed, self.first)


def _by_name(columns: Columns, steps: Rollout) -> list[Nest]:
    """The values of each column, in the order of their names. Labels are hashed as text."""
    seen, taken = columns.from_observations(steps.observation), columns.from_actions(steps.action)
    table, values = pd.concat([seen, taken], axis=1), []
    for field in sorted(columns.observation + columns.action, key=lambda field: str(field.name)):
        column = table[field.name]
        if isinstance(field, Category):
            values.append(pd.util.hash_array(column.astype(str).to_numpy(object)))
        else:
            values.append(np.array(column.tolist() if field.shape else column, np.float32))
    return values
