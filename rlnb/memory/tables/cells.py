"""One column of a user's table, read as numbers, arrays or flags. A fault names its row."""

import difflib
import functools
import itertools
import json
import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

Name = str | int  # of a column

_FLAGS = dict.fromkeys(["true", "yes", "y", "t", "1", "1.0"], True)
_FLAGS |= dict.fromkeys(["false", "no", "n", "f", "0", "0.0"], False)
_SEPARATORS = str.maketrans("[](),", "     ")
_NUMPY_WORDS = re.compile(r"np\.\w+\(([^()]*)\)|array\((.*?)(?:,\s*dtype=\w+)?\)", re.DOTALL)
_NUMBER_FIRST = re.compile(r"[\s\[(]+([-+]?\.?\d|nan|-?inf)")
_NUMBER_HINT = (
    "If the file has decimal commas or thousands separators, tell pandas, as in "
    "read_csv(..., decimal=',', thousands='.')."
)


@dataclass(frozen=True)
class Cells:
    """Some or all of a column's cells. `rows` are their positions in the frame's `index`."""

    name: Name
    values: pd.Series
    index: pd.Index
    rows: np.ndarray

    @classmethod
    def of(cls, frame: pd.DataFrame, name: Name) -> Self:
        """The column with this name, or else that level of the index."""
        if not isinstance(name, Name):
            raise TypeError(f"A column is given by its name; got {name!r:.100}.")
        places = np.flatnonzero([name == other for other in frame.columns])
        if len(places) > 1:
            raise ValueError(f"The table has {len(places)} columns called {name!r}: rename them.")
        if len(places):
            values = frame.iloc[:, places[0]]
        elif name in frame.index.names:
            values = frame.index.get_level_values(frame.index.names.index(name)).to_series()
        else:
            raise ValueError(_absent(name, [*frame.columns]))
        return cls(name, values.reset_index(drop=True), frame.index, np.arange(len(frame)))

    def only(self, which: np.ndarray) -> Self:
        values = self.values[which].reset_index(drop=True)
        return replace(self, values=values, rows=self.rows[which])

    def row(self, place: int) -> str:
        """As "row 7", by its label in the frame's index."""
        position = self.rows[place]
        label = shown(self.index[position])
        return f"row {label}" + ("" if self.index.is_unique else f" (at position {position})")

    def refuse(self, wrong: ArrayLike, rule: str, hint: str = "") -> None:
        """Raise an error for the first of the cells that are `wrong`, if there is any."""
        places = np.flatnonzero(wrong)
        if len(places):
            value = shown(self.values.iloc[places[0]])
            others = f" It is one of {len(places):,} such rows." if len(places) > 1 else ""
            raise ValueError(
                f"The column {self.name!r} {rule}, and {self.row(places[0])} has {value}."
                f"{others} {hint}".strip()
            )

    def refuse_missing(self, missing: ArrayLike) -> None:
        self.refuse(missing, "must have no missing values", "Fill them in, or drop their episodes.")

    def refuse_respelt(self, codes: np.ndarray, values: pd.Series, hint: str) -> None:
        """Of what `distinct` gave: texts that differ only in their capitals or their encoding."""
        if values.dtype.kind == "O":
            plain = values.astype(str).str.normalize("NFKC").str.casefold()
            respelt = plain.duplicated().to_numpy()[codes]
            self.refuse(respelt, "must spell each value alike throughout, capitals too", hint)

    # ---- Reading ----

    @functools.cached_property
    def distinct(self) -> tuple[np.ndarray, pd.Series]:
        """Each cell's place among the column's different values, and those. Text is stripped."""
        try:
            codes, found = pd.factorize(self.values)
        except TypeError:
            self.refuse(
                [not isinstance(x, Hashable) for x in self.values], "must hold single values"
            )
            raise
        values = pd.Series(found)
        if values.dtype.kind == "O":
            given = values.tolist()
            stripped = [x.strip() or None if isinstance(x, str) else x for x in given]
            kept = np.fromiter(stripped, object)
            if stripped != given:
                merged, kept = pd.factorize(kept)
                codes = np.append(merged, -1)[codes]
            values = pd.Series(kept).infer_objects()
        self.refuse_missing(codes < 0)
        return codes, values

    def shape(self) -> tuple[int, ...]:
        """That of the first cell, which is () unless it holds an array, perhaps as text."""
        self.refuse_missing(self.values.isna())
        first = self.values.iloc[0]
        try:
            return _shape_in_text(first) if isinstance(first, str) else np.shape(first)
        except ValueError:
            self.refuse([True], "must hold whole arrays, with rows of one length")
            raise

    def numbers(self, shape: tuple[int, ...] = (), dtype: str = "float64") -> np.ndarray:
        """[row, *shape], all finite."""
        self.refuse_missing(self.values.isna())
        numbers = self._arrays(shape) if shape else self._single_numbers()
        within = tuple(range(1, numbers.ndim))
        if dtype == "uint8":
            fits = (numbers >= 0) & (numbers <= 255) & (numbers % 1 == 0)
            self.refuse(~fits.all(within), "must hold whole numbers from 0 to 255")
        else:
            fits = np.abs(numbers) <= np.finfo(dtype).max
            self.refuse(~fits.all(within), "must hold finite numbers")
        return numbers.astype(dtype, copy=False)

    def flags(self) -> np.ndarray:
        codes, values = self.distinct
        flags = values.astype(str).str.lower().map(_FLAGS)
        self.refuse(flags.isna().to_numpy()[codes], "must be true or false")
        return flags.to_numpy(bool)[codes]

    def _single_numbers(self) -> np.ndarray:
        if self.values.dtype.kind in "biuf":
            return self.values.to_numpy(float)
        codes, values = self.distinct
        numbers = as_numbers(values).to_numpy(float)[codes]
        self.refuse(np.isnan(numbers), "must hold numbers", _NUMBER_HINT)
        return numbers

    def _arrays(self, shape: tuple[int, ...]) -> np.ndarray:
        cells = self.values.tolist()
        try:
            return _stacked(cells, shape)
        except (ValueError, TypeError):
            wrong = [not _is_array(cell, shape) for cell in cells]
            self.refuse(wrong, f"must hold arrays of numbers with the shape {shape}")
            raise


def as_numbers(values: pd.Series) -> pd.Series:
    """Numbers, also where they are stored as text. Anything else becomes NaN."""
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind != "O":  # dates and durations
        return pd.Series(np.nan, values.index)
    return pd.to_numeric(values.astype(object), errors="coerce")


def shown(value: object) -> str:
    """A cell or a label, for a message."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return f"{value!r:.100}" if isinstance(value, str) else f"{value!s:.100}"


def _absent(name: Name, present: list[Hashable]) -> str:
    by_spelling = {str(x).strip().lower(): x for x in present}
    near = difflib.get_close_matches(str(name).lower(), by_spelling, 1)
    guess = f" Did you mean {by_spelling[near[0]]!r}?" if near else ""
    if len(present) == 1:
        guess = " If the file is not separated by commas, tell pandas, as in read_csv(sep=';')."
    return f"The table has no column {name!r}. It has {present!r:.300}.{guess}"


# ---- Arrays in cells. A CSV file holds them as text, such as "[1. 2.]" or "(1, 2)" ----


def _bare(text: str) -> str:
    """Without NumPy's words, as in "[np.float32(1.5)]" and "array([1.5], dtype=float32)"."""
    return _NUMPY_WORDS.sub(r"\1\2", text) if "np." in text or "array" in text else text


def _shape_in_text(text: str) -> tuple[int, ...]:
    text = _bare(text).strip()
    ends = text[:1] + text[-1:]  # those of an interval, such as "(0, 5]", do not match
    if not (ends == "[]" or (ends == "()" and "," in text)) or not _NUMBER_FIRST.match(text):
        return ()
    brackets = text.translate(str.maketrans("(),", "[] "))
    zeros = re.sub(r"[^\s\[\]]+", "0", brackets)
    with_commas = re.sub(r"(?<=[0\]])\s*(?=[0\[])", ",", zeros)
    return np.shape(json.loads(with_commas))


def _stacked(cells: list[object], shape: tuple[int, ...]) -> np.ndarray:
    size = int(np.prod(shape))

    def flat(cell: object) -> list[object]:
        if not isinstance(cell, str):
            return np.reshape(_stacked([cell], shape), -1).tolist()
        words = _bare(cell).translate(_SEPARATORS).split()
        if len(words) != size or (len(shape) > 1 and _shape_in_text(cell) != shape):
            raise ValueError(cell)
        return [*words]

    if any(isinstance(cell, str) for cell in cells):
        words = itertools.chain.from_iterable(map(flat, cells))
        return np.fromiter(words, float).reshape(len(cells), *shape)
    arrays = np.array(cells) if cells else np.zeros((0, *shape))
    if arrays.shape[1:] != shape:
        raise ValueError(arrays.shape)
    return arrays if arrays.dtype.kind in "iuf" else arrays.astype(float)


def _is_array(cell: object, shape: tuple[int, ...]) -> bool:
    try:
        _stacked([cell], shape)
    except (ValueError, TypeError):
        return False
    return True
