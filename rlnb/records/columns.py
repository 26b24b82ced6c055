"""Turns observations, actions and `info` into the columns of a table, small whatever they hold."""

import dataclasses
import enum
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

_LONGEST_VECTOR = 512  # whose numbers each get a column
_MOST_ENTRIES = 63  # the same for a grid, a list of objects or a nested dict. 8 × 8 is a picture.
_DEEPEST = 4  # levels of nested dicts
_SUMMARIES = "mean", "min", "max"


def is_large(shape: Sequence[int]) -> bool:
    """Whether an array of this shape is summed up, rather than given a column for each number."""
    return math.prod(shape) > (_LONGEST_VECTOR if len(shape) == 1 else _MOST_ENTRIES)


def names_for(name: str, shape: Sequence[int]) -> list[str]:
    """The columns of an array: `x` for one number, `x_0`, `x_1`..., or `x_mean` and so on."""
    if is_large(shape):
        return [f"{name}_{summary}" for summary in _SUMMARIES]
    if math.prod(shape) == 1:
        return [name]
    return ["_".join([name, *map(str, index)]) for index in np.ndindex(*shape)]


def as_rows(batch: np.ndarray) -> np.ndarray:
    """A batch of arrays as [array, column], to go with `names_for`."""
    rows = batch.reshape(len(batch), math.prod(batch.shape[1:]))
    if is_large(batch.shape[1:]):
        return np.stack([rows.mean(1), rows.min(1), rows.max(1)], axis=1)
    return rows


def cells(
    entries: Mapping[Any, Any], prefix: str = "", depth: int = 1
) -> Iterator[tuple[str, Any]]:
    """Each cell of a row with its column's name. Nested keys are joined by two underscores."""
    for key, value in entries.items():
        name = f"{prefix}{key}"
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if _is_scalar(value):
            yield name, value
        elif isinstance(value, Mapping) and len(value) <= _MOST_ENTRIES and depth < _DEEPEST:
            yield from cells(value, f"{name}__", depth + 1)
        elif (array := _as_numbers(value)) is not None:
            yield from zip(
                names_for(name, array.shape), as_rows(array[None])[0].tolist(), strict=True
            )
        else:
            yield name, _kept_small(value)


def _is_scalar(value: Any) -> bool:
    return pd.api.types.is_scalar(value) or isinstance(value, enum.Enum)


def _as_numbers(value: Any) -> np.ndarray | None:
    if not isinstance(value, list | tuple) and not hasattr(value, "__array__"):
        return None
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):  # its rows differ in length
        return None
    return array if array.size and array.dtype.kind in "biuf" else None


def _kept_small(value: Any) -> Any:
    """A few plain values as a tuple. Of anything else, which may be huge, only the type."""
    if isinstance(value, np.ndarray) and value.size <= _MOST_ENTRIES:
        value = value.ravel().tolist()
    is_short = isinstance(value, list | tuple | set | frozenset) and len(value) <= _MOST_ENTRIES
    if is_short and all(map(_is_scalar, value)):
        return tuple(value)
    return f"<{type(value).__name__}>"


class SparseColumns:
    """Columns in which only some rows have a value."""

    def __init__(self) -> None:
        self._columns: dict[str, tuple[list[int], list[Any]]] = {}

    def add(self, row: int, entries: Mapping[Any, Any]) -> None:
        for name, value in cells(entries):
            rows, values = self._columns.setdefault(name, ([], []))
            while rows and rows[-1] == row:  # two keys spell one name, as 1 and "1" do
                name += "_"
                rows, values = self._columns.setdefault(name, ([], []))
            rows.append(row)
            values.append(value)

    def filled(self, length: int) -> dict[str, pd.Series]:
        """Each column with a row for all, which is missing where it has no value."""
        filled = {}
        for name, (rows, values) in self._columns.items():
            column = pd.Series(values, rows)
            if column.dtype == bool and len(rows) < length:
                column = column.astype("boolean")  # which can still pick out rows
            filled[name] = column.reindex(range(length))
        return filled


def table_of(rows: Sequence[Mapping[Any, Any]]) -> dict[str, pd.Series]:
    """The columns of a table that has a row for each of these dicts."""
    columns = SparseColumns()
    for row, entries in enumerate(rows):
        columns.add(row, entries)
    return columns.filled(len(rows))


def apart_from(taken: Collection[str], columns: Mapping[str, Any], source: str) -> dict[str, Any]:
    """The columns, with `source__` in front of each name that is already taken."""
    renamed: dict[str, Any] = {}
    for name, column in columns.items():
        free = name
        while free in taken or free in renamed or (free != name and free in columns):
            free = f"{source}__{free}"
        renamed[free] = column
    return renamed
