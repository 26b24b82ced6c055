"""A table of numbers that grows by appending rows."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

Columns = dict[str, np.ndarray]


class Table:
    """Named columns of 64-bit floats, of which the first is "step"."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.names = list(columns)
        self._length = 0
        self._buffer = np.empty((0, len(self.names)))  # the rows, followed by room for more

    def __len__(self) -> int:
        return self._length

    def extend(self, rows: Mapping[str, ArrayLike]) -> None:
        """Append rows, given by column. A new name adds a column, and a missing value is NaN."""
        if new_names := [name for name in rows if name not in self.names]:
            self._add_columns(new_names)
        end = self._length + np.size(rows["step"])
        if end > len(self._buffer):
            self._make_room(max(end, 2 * self._length))  # doubling keeps the copies rare
        for i, name in enumerate(self.names):
            self._buffer[self._length : end, i] = rows.get(name, np.nan)
        self._length = end

    def arrays(self, first: int = 0, end: int | None = None) -> Columns:
        """A copy of the columns, in the rows `[first:end]`."""
        return dict(zip(self.names, self._rows[first:end].T.copy(), strict=True))

    def outline(self, points: int, least: int = 1, most: int = 50) -> Columns:
        """At most `points` rows, evenly spaced, in a time that does not grow with the table.

        Each has its own step. Its other numbers are means over the rows since the one before it,
        but over no fewer than `least` rows and no more than `most`.
        """
        stride = max(1, math.ceil(len(self) / points))
        window = max(least, min(stride, most))
        ends = np.arange(len(self), 0, -stride)[::-1]
        places = ends[:, None] + np.arange(-window, 0)  # negative before the first row
        windows = self._rows[np.maximum(places, 0)]  # [point, row, column]
        known = (places >= 0)[..., None] & ~np.isnan(windows)
        with np.errstate(invalid="ignore"):
            means = np.where(known, windows, 0).sum(1) / known.sum(1)
        means[:, 0] = windows[:, -1, 0]
        return dict(zip(self.names, means.T, strict=True))

    @property
    def _rows(self) -> np.ndarray:
        return self._buffer[: self._length]

    def _add_columns(self, names: list[str]) -> None:
        unknown = np.full((self._length, len(names)), np.nan)
        self._buffer = np.hstack([self._rows, unknown])
        self.names = [*self.names, *names]

    def _make_room(self, rows: int) -> None:
        larger = np.empty((rows, len(self.names)))
        larger[: self._length] = self._rows
        self._buffer = larger
