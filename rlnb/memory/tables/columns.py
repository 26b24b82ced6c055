"""`Columns`: turns the rows of a table into observations and actions, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from gymnasium import Space, spaces
from numpy.typing import ArrayLike

from rlnb.backend.frameworks import Nest
from rlnb.envs.spaces import layout, picture_axes
from rlnb.memory.tables.cells import Cells, Name
from rlnb.memory.tables.fields import Category, Field, Quantity, field_from_data, field_to_data
from rlnb.memory.tables.kinds import Categorical, Kinds, Names, listed

NUMBERS, CATEGORIES = "numbers", "categories"  # parts of an observation


@dataclass(frozen=True, repr=False)
class Columns:
    """The columns of a table that are its observation and its action, and how they are held.

    An observation has up to three kinds of part: a Box of the "numbers", a MultiDiscrete of the
    "categories", and a Box for each column of pictures or matrices. Several parts make a Dict.
    """

    observation: tuple[Field, ...]
    action: tuple[Field, ...]  # all categories, or all quantities
    choices: tuple[tuple[int, ...], ...] = ()  # for each discrete action, its label in each column

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        observation: Names,
        action: Names,
        *,
        categorical: Categorical | None = None,
        continuous: Names | None = None,
    ) -> Self:
        """Work them out from a table, by the rules of `ReplayMemory.from_frame`."""
        check_frame(frame)
        seen, taken = cells_of(frame, observation), cells_of(frame, action)
        return cls.of_cells(seen, taken, Kinds(categorical, continuous))

    @classmethod
    def of_cells(cls, seen: Sequence[Cells], taken: Sequence[Cells], kinds: Kinds) -> Self:
        observation, action = kinds.fields(seen, taken)
        if not isinstance(first := action[0], Category):
            return cls(observation, action)
        if len(action) == 1:
            return cls(observation, action, tuple((i,) for i in range(len(first.labels))))
        combinations = pd.DataFrame(_encoded(action, taken)).drop_duplicates().to_numpy()
        return cls(observation, action, tuple(sorted(map(tuple, combinations.tolist()))))

    @property
    def observation_names(self) -> list[Name]:
        return [field.name for field in self.observation]

    @property
    def action_names(self) -> list[Name]:
        return [field.name for field in self.action]

    def check_fit(self, observation_space: Space, action_space: Space) -> None:
        ours = layout(self.observation_space, self.action_space)
        if (theirs := layout(observation_space, action_space)) != ours:
            raise ValueError(f"The columns are for the spaces {ours}, and not {theirs}.")

    def check_playable(self, task_name: str) -> None:
        """Refuse a task, if its observations and actions might not mean what the table's do."""
        for field in self.observation + self.action:
            if isinstance(field, Quantity) and field.is_rescaled:
                raise ValueError(
                    f"The column {field.name!r} had to be rescaled, so {task_name}'s observations "
                    "would not match it. Shift and scale both, to numbers nearer 1."
                )
            if isinstance(field, Category) and not field.has_known_order:
                raise ValueError(
                    f"It is not known how {task_name} numbers the values of {field.name!r}, "
                    f"{[*field.labels]!r:.200}. Give from_frame all of them in the task's order, "
                    f"as categorical={{{field.name!r}: [...]}}."
                )

    # ---- Observations ----

    def parts(self) -> dict[str, list[Field]]:
        """The columns in each part of an observation."""
        parts: dict[str, list[Field]] = {}
        for place, field in enumerate(self.observation):
            if isinstance(field, Category):
                part = CATEGORIES
            else:
                part = NUMBERS if len(field.shape) < 2 else f"array_{place}"
            parts.setdefault(part, []).append(field)
        return parts

    @property
    def observation_space(self) -> Space:
        parts = {part: _space_of(fields) for part, fields in self.parts().items()}
        return spaces.Dict(parts) if len(parts) > 1 else parts.popitem()[1]

    def input_names(self) -> list[str]:
        """For each number of an observation, in the order of a nest. Pictures have none."""
        parts = [fields for _, fields in sorted(self.parts().items())]
        fields = [x for part in parts if not picture_axes(_space_of(part)) for x in part]
        return [f"{x.name}{[*index] or ''}" for x in fields for index in np.ndindex(x.shape)]

    def to_observations(self, frame: pd.DataFrame) -> Nest:
        """A batch, with an observation for each row. The columns are found by their names."""
        return self.observations_in(cells_of(frame, self.observation_names))

    def observations_in(self, columns: Sequence[Cells]) -> Nest:
        cells = dict(zip(self.observation_names, columns, strict=True))
        parts = {}
        for part, fields in self.parts().items():
            numbers = _encoded(fields, [cells[field.name] for field in fields])
            parts[part] = numbers.reshape(len(numbers), *_space_of(fields).shape or ())
        return parts if len(parts) > 1 else parts.popitem()[1]

    def from_observations(self, batch: Nest, index: pd.Index | None = None) -> pd.DataFrame:
        """A batch of observations as a table of the user's own values."""
        parts = self.parts()
        batches: Nest = batch if len(parts) > 1 else dict.fromkeys(parts, batch)
        tables = [_decoded(fields, batches[part], index) for part, fields in parts.items()]
        return pd.concat(tables, axis=1)[self.observation_names]

    # ---- Actions ----

    @property
    def action_space(self) -> spaces.Discrete | spaces.Box:
        if self.choices:
            return spaces.Discrete(len(self.choices))
        fields = [field for field in self.action if isinstance(field, Quantity)]
        shape = (fields[0].shape if len(fields) == 1 else ()) or (-1,)
        low = np.concatenate([field.low for field in fields]).astype(np.float32)
        high = np.concatenate([field.high for field in fields]).astype(np.float32)
        return spaces.Box(low.reshape(shape), high.reshape(shape))

    @property
    def labels(self) -> list[Any]:
        """Those of the discrete actions, in order: tuples, if the action has several columns."""
        labels = self.from_actions(np.arange(len(self.choices))) if self.choices else pd.Series()
        if isinstance(labels, pd.Series):
            return labels.tolist()
        return [*labels.itertuples(index=False, name=None)]

    def to_actions(self, labels: pd.DataFrame | pd.Series | Sequence[Any] | np.ndarray) -> Any:
        """A batch of actions, from a table with the action's columns or a label for each row."""
        if not isinstance(labels, pd.DataFrame):
            index = labels.index if isinstance(labels, pd.Series) else None
            rows = [*labels] if len(self.action) > 1 else {self.action_names[0]: [*labels]}
            labels = pd.DataFrame(rows, index, self.action_names)
        return self.actions_in(cells_of(labels, self.action_names))

    def actions_in(self, columns: Sequence[Cells]) -> np.ndarray:
        numbers = _encoded(self.action, columns)
        if not self.choices:
            return numbers.reshape(len(numbers), *self.action_space.shape or ())
        if len(self.action) == 1:
            return numbers[:, 0]
        known = pd.MultiIndex.from_tuples(self.choices)
        actions = known.get_indexer(pd.MultiIndex.from_arrays([*numbers.T]))
        columns[0].refuse(actions < 0, f"must make a known action with {self.action_names[1:]}")
        return actions.astype(np.int64)

    def from_actions(
        self, actions: ArrayLike, index: pd.Index | None = None
    ) -> pd.Series | pd.DataFrame:
        """A batch of actions in the user's own terms: a Series, or for several columns a frame."""
        numbers = np.array(self.choices)[np.asarray(actions)] if self.choices else actions
        table = _decoded(self.action, np.asarray(numbers), index)
        return table if len(self.action) > 1 else table.iloc[:, 0]

    # ---- Keeping ----

    def to_data(self) -> dict[str, Any]:
        """As data that JSON can hold."""
        return {
            "observation": [*map(field_to_data, self.observation)],
            "action": [*map(field_to_data, self.action)],
            "choices": self.choices,
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            tuple(map(field_from_data, data["observation"])),
            tuple(map(field_from_data, data["action"])),
            tuple(map(tuple, data["choices"])),
        )

    def __repr__(self) -> str:
        lines = [f"observation {_described(field)}" for field in self.observation]
        lines += [f"action {_described(field)}" for field in self.action]
        return "\n".join(lines)


def check_frame(frame: pd.DataFrame) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(
            f"The table must be a pandas DataFrame; got {frame!r:.100}. To read a file, use "
            "pandas.read_csv."
        )
    if not len(frame):
        raise ValueError("The table has no rows.")


def cells_of(frame: pd.DataFrame, names: Names | None) -> list[Cells]:
    return [Cells.of(frame, name) for name in listed(names)]


def _encoded(fields: Sequence[Field], columns: Sequence[Cells]) -> np.ndarray:
    """The columns side by side: [row, number]."""
    pairs = zip(fields, columns, strict=True)
    return np.hstack([field.encode(cells).reshape(-1, field.size) for field, cells in pairs])


def _decoded(fields: Sequence[Field], batch: np.ndarray, index: pd.Index | None) -> pd.DataFrame:
    ends = np.cumsum([field.size for field in fields])
    pieces = np.split(np.reshape(batch, (-1, ends[-1])), ends[:-1], axis=1)
    table = pd.concat([x.decode(piece) for x, piece in zip(fields, pieces, strict=True)], axis=1)
    return table if index is None else table.set_axis(index)


def _space_of(fields: Sequence[Field]) -> Space:
    first = fields[0]
    if isinstance(first, Category):
        counts = [len(field.labels) for field in fields if isinstance(field, Category)]
        return spaces.MultiDiscrete(counts) if len(counts) > 1 else spaces.Discrete(counts[0])
    if len(first.shape) > 1:
        return spaces.Box(first.low[0], first.high[0], first.shape, np.dtype(first.dtype).type)
    return spaces.Box(-np.inf, np.inf, (sum(field.size for field in fields),))


def _described(field: Field) -> str:
    if isinstance(field, Category):
        return f"{field.name!r}: one of {[*field.labels]!r:.200}"
    what = f"an array of shape {field.shape}" if field.shape else "a number"
    bounds = f", from {min(field.low):g} to {max(field.high):g}" if field.low else ""
    return f"{field.name!r}: {what}{bounds}"
