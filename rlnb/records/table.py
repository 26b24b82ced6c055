"""A table of numbers that grows by appending, at 8 bytes a value."""

from array import array
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_WHOLE = {"step", "length", "episodes", "worker", "n_workers", "n_predictors", "n_trainers"}


class Table:
    def __init__(self, columns: Iterable[str]) -> None:
        self._columns = {name: array("d") for name in columns}

    def __len__(self) -> int:
        return len(self._columns["step"])

    def extend(self, rows: Mapping[str, ArrayLike]) -> None:
        """Append rows, given by column. A value that is not given is NaN."""
        before, count = len(self), np.size(rows["step"])
        for name in rows:
            if name not in self._columns:
                self._columns[name] = array("d", [np.nan]) * before
        for name, column in self._columns.items():
            values = np.broadcast_to(np.asarray(rows.get(name, np.nan), np.float64), count)
            column.frombytes(values.tobytes())

    def columns(self, names: Sequence[str]) -> list[np.ndarray]:
        present = set(names) <= self._columns.keys()
        return [np.array(self._columns[name] if present else ()) for name in names]

    def arrays(self, first: int = 0) -> dict[str, np.ndarray]:
        """A copy of the columns, from row `first` on."""
        return {name: np.array(column[first:]) for name, column in self._columns.items()}


def to_frame(columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
    frame = pd.DataFrame(columns)
    return frame.astype({name: "int64" for name in _WHOLE if name in frame})
