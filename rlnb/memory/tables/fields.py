"""The two kinds of column, quantities and categories, and how each is held as numbers."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from rlnb.memory.tables.cells import Cells, Name, as_numbers

Label = str | int | float | bool  # what JSON can hold


@dataclass(frozen=True)
class Quantity:
    """A column of numbers, or of arrays of one `shape`. They are held as (x − shift) / scale."""

    name: Name
    dtype: str  # the column's own, or for arrays that in which they are held
    shape: tuple[int, ...] = ()
    shift: float = 0.0
    scale: float = 1.0
    low: tuple[float, ...] = ()  # the bounds: of each number of an action, or of a whole picture
    high: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def is_rescaled(self) -> bool:
        return (self.shift, self.scale) != (0, 1)

    @property
    def is_whole(self) -> bool:
        return pd.api.types.pandas_dtype(self.dtype).kind in "biu"

    def encode(self, cells: Cells) -> np.ndarray:
        if self.is_rescaled:
            return ((cells.numbers() - self.shift) / self.scale).astype(np.float32)
        return cells.numbers(self.shape, self.dtype if self.shape else "float32")

    def decode(self, numbers: np.ndarray) -> pd.Series:
        if self.shape:
            return pd.Series([*numbers.reshape(-1, *self.shape)], dtype=object, name=self.name)
        values = numbers.reshape(-1).astype(float) * self.scale + self.shift
        if self.low:  # 32-bit rounding may have put an action just outside
            values = values.clip(self.low[0], self.high[0])
        column = pd.Series(values.round() if self.is_whole else values, name=self.name)
        return column.astype(pd.api.types.pandas_dtype(self.dtype))


@dataclass(frozen=True)
class Category:
    """A column of labels. Each is held as its place among them."""

    name: Name
    dtype: str  # the column's own
    labels: tuple[Label, ...]
    ordered: bool = False  # as a pandas categorical may be
    listed: bool = False  # whether the user has given the labels, and so their order

    shape: ClassVar[tuple[int, ...]] = ()
    size: ClassVar[int] = 1

    @property
    def has_known_order(self) -> bool:
        """Whether a task would number the labels as they are numbered here."""
        return self.listed or self.labels == tuple(range(len(self.labels)))

    def encode(self, cells: Cells) -> np.ndarray:
        codes, values = cells.distinct
        places = self._places(values)[codes]
        cells.refuse(places < 0, f"must hold one of its known values, {[*self.labels]!r:.300}")
        return places

    def decode(self, places: np.ndarray) -> pd.Series:
        labels = pd.Series(self.labels).astype(self._dtype())
        return labels.iloc[places.reshape(-1)].reset_index(drop=True).rename(self.name)

    def _dtype(self) -> Any:
        if self.dtype == "category":
            return pd.CategoricalDtype([*self.labels], self.ordered)
        return self.dtype

    def _places(self, values: pd.Series) -> np.ndarray:
        """−1 for an unknown value. 10, 10.0 and "10" are alike, as pandas may read any of them."""
        labels = pd.Series(self.labels, dtype=object)
        known: dict[object, int] = {}
        for spellings in as_numbers(labels).dropna(), labels.map(str), labels:  # the last wins
            known |= zip(spellings.tolist(), spellings.index, strict=True)

        def place(value: object, number: float) -> int:
            if value in known or str(value) in known:
                return known.get(value, known.get(str(value), -1))
            found = known.get(number, -1)
            # Two texts that are spelt differently are different, as "07" and "7" are.
            return -1 if isinstance(self.labels[found], str) else found

        return np.array([*map(place, values.tolist(), as_numbers(values))], np.int64)


Field = Quantity | Category
_KINDS: dict[str, type[Field]] = {"quantity": Quantity, "category": Category}


def field_to_data(field: Field) -> dict[str, Any]:
    return {"kind": type(field).__name__.lower(), **asdict(field)}


def field_from_data(data: dict[str, Any]) -> Field:
    entries: dict[str, Any] = {k: tuple(x) if isinstance(x, list) else x for k, x in data.items()}
    return _KINDS[entries.pop("kind")](**entries)
