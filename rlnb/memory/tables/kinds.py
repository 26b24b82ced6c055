"""Works out from a table which columns are quantities, and which are categories."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rlnb.memory.tables.cells import Cells, Name, as_numbers
from rlnb.memory.tables.fields import Category, Field, Label, Quantity

Names = Name | Iterable[Name]
Categorical = Names | Mapping[Name, Iterable[Label] | None]  # perhaps with each one's labels

FEW_ACTIONS = 20  # different numbers, which are then labels
_REPEATS = 10  # the rows for each of those, if they are not whole numbers
_MOST_CATEGORIES, _FEW_CATEGORIES = 1000, 50
_LIKE_A_NUMBER = r"[-−+(]?[$€£¥]?\s?[-−+]?[.,]?\d[\d\s.,'’]*([eE][-+]?\d+)?\s?[$€£¥%)]?"  # noqa: RUF001
_LIKE_A_CODE = r"0\d+"  # such as a postcode


def listed(names: Names | None) -> list[Name]:
    """One column's name, or several, as a list."""
    if names is None:
        return []
    if isinstance(names, pd.Series | pd.DataFrame):
        raise TypeError("Give the names of columns, and not the columns themselves.")
    several = [names] if isinstance(names, str) or not isinstance(names, Iterable) else names
    return [x.item() if isinstance(x, np.generic) else x for x in several]


class Kinds:
    """Makes a field for each column, heeding what the user has said of it."""

    def __init__(self, categorical: Categorical | None, continuous: Names | None) -> None:
        given = categorical if isinstance(categorical, Mapping) else {}
        self._categorical = {name: given.get(name) for name in listed(categorical)}
        self._continuous = listed(continuous)
        for name in self._continuous:
            if name in self._categorical:
                raise ValueError(f"The column {name!r} cannot be both categorical and continuous.")

    def fields(
        self, observation: Sequence[Cells], action: Sequence[Cells]
    ) -> tuple[tuple[Field, ...], tuple[Field, ...]]:
        names = [cells.name for cells in (*observation, *action)]
        if not observation or not action:
            raise ValueError("Name at least one column as the observation, and one as the action.")
        for name in [*self._categorical, *self._continuous]:
            if name not in names:
                raise ValueError(f"{name!r} is no column of the observation or the action.")
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"{name!r} is named twice in the observation and the action.")
        return tuple(map(self._observed, observation)), self._actions(action)

    def _observed(self, cells: Cells) -> Field:
        if self._holds_labels(cells):
            return self._category(cells)
        field = _quantity(cells)
        if len(field.shape) > 1:  # a picture is scaled by its bounds
            numbers = field.encode(cells)
            return replace(field, low=(float(numbers.min()),), high=(float(numbers.max()),))
        return field if field.shape else _within_reach(field, cells.numbers())

    def _actions(self, columns: Sequence[Cells]) -> tuple[Field, ...]:
        """Either all are labels, or all are continuous."""
        labels = [cells.name for cells in columns if self._holds_labels(cells)]
        numbers = [cells for cells in columns if cells.name not in labels]
        continuous = [cells.name for cells in numbers if self._is_continuous(cells)]
        if labels and continuous:
            raise ValueError(
                f"The action's column {labels[0]!r} holds labels, and {continuous[0]!r} is "
                "continuous. They must be of one kind: round the second to a few values, and name "
                "it in categorical=."
            )
        if continuous:
            return tuple(map(_bounded, columns))
        for cells in numbers:
            if (count := len(cells.distinct[1])) > FEW_ACTIONS:
                raise ValueError(
                    f"The action {cells.name!r} has {count:,} different whole numbers. If they are "
                    f"labels, give categorical=[{cells.name!r}]. If they are amounts, give "
                    f"continuous=[{cells.name!r}]."
                )
        return tuple(map(self._category, columns))

    def _is_continuous(self, action: Cells) -> bool:
        if action.name in self._continuous or action.shape():
            return True
        numbers = pd.unique(action.numbers())
        repeat = len(numbers) <= min(FEW_ACTIONS, len(action.values) / _REPEATS)
        return not repeat and bool((numbers % 1).any())

    def _holds_labels(self, cells: Cells) -> bool:
        dtype = cells.values.dtype
        if cells.name in self._continuous:
            return False
        if cells.name in self._categorical or isinstance(dtype, pd.CategoricalDtype):
            return True
        if dtype.kind in "mM":
            raise ValueError(
                f"The column {cells.name!r} holds dates or durations. Make numbers or categories "
                "of what matters in them, such as .dt.dayofweek or .dt.total_seconds()."
            )
        return dtype.kind == "O" and not cells.shape() and _is_text(cells)

    def _category(self, cells: Cells) -> Category:
        (codes, values), dtype = cells.distinct, cells.values.dtype
        given = self._categorical.get(cells.name)
        if cells.name not in self._categorical:
            _check_categories(cells, codes, values)
        if values.dtype.kind == "f":
            cells.numbers()  # which refuses infinity
        if given is not None:
            labels = [*map(_as_label, given)]
        elif isinstance(dtype, pd.CategoricalDtype):
            seen = {*map(_as_label, values)}
            labels = [label for label in map(_as_label, dtype.categories) if label in seen]
        else:
            labels = sorted(map(_as_label, values), key=lambda x: (isinstance(x, str), x))
        is_plain = dtype.kind in "biuf" or str(dtype) in ("category", "str", "string")
        return Category(
            cells.name,
            str(dtype) if is_plain else "object",
            tuple(dict.fromkeys(labels)),
            ordered=bool(getattr(dtype, "ordered", False)),
            listed=given is not None,
        )


def _as_label(value: object) -> Label:
    """A value that JSON can hold. Any other, such as an interval, is known by its text."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if isinstance(value, int | float) else str(value).strip()


def _is_text(cells: Cells) -> bool:
    """Whether a column of objects holds labels, and not numbers that are stored as text."""
    codes, values = cells.distinct
    is_number = as_numbers(values).notna().to_numpy()
    if is_number.all():
        return bool(values.astype(str).str.fullmatch(_LIKE_A_CODE).any())
    like_a_number = is_number | values.astype(str).str.fullmatch(_LIKE_A_NUMBER).to_numpy(bool)
    if like_a_number[codes].mean() > 0.5 or like_a_number.sum() > max(2, len(values) / 2):
        try:
            cells.numbers()
        except ValueError as error:
            raise ValueError(
                f"{error} If it holds labels, give categorical=[{cells.name!r}]."
            ) from None
    return True


def _check_categories(cells: Cells, codes: np.ndarray, values: pd.Series) -> None:
    """Refuse what is more likely a mistake than a column of categories."""
    mend = f"categorical=[{cells.name!r}]"
    count, rows = len(values), len(codes)
    if count > _MOST_CATEGORIES or count > max(_FEW_CATEGORIES, rows / 2):
        raise ValueError(
            f"The column {cells.name!r} has {count:,} different values in {rows:,} rows, as ids "
            "and dates do. An agent would learn nothing from it that holds for new rows. Leave it "
            f"out, or group its values. To use it all the same, give {mend}."
        )
    cells.refuse_respelt(codes, values, f"If it really is another category, give {mend}.")


def _quantity(cells: Cells) -> Quantity:
    if shape := cells.shape():
        is_bytes = len(shape) > 1 and np.asarray(cells.values.iloc[0]).dtype == np.uint8
        return Quantity(cells.name, "uint8" if is_bytes else "float32", shape)
    dtype = cells.values.dtype
    return Quantity(cells.name, str(dtype) if dtype.kind in "biuf" else "float64")


def _within_reach(field: Quantity, numbers: np.ndarray) -> Quantity:
    """Standardise a column whose changes would be lost in 32 bits, or in an agent's own scaling."""
    numbers = np.sort(numbers)  # so that the sums do not depend on the order of the rows
    mean, spread = float(numbers.mean()), float(numbers.std())
    if numbers[0] < numbers[-1] and not max(1e-5, abs(mean) / 1e5) < spread < 1e15:
        return replace(field, shift=mean, scale=spread)
    return field


def _bounded(action: Cells) -> Quantity:
    """A continuous action, whose bounds are the least and the most that were taken."""
    field = _quantity(action)
    numbers = action.numbers(field.shape).reshape(-1, field.size)
    return replace(field, low=tuple(numbers.min(0).tolist()), high=tuple(numbers.max(0).tolist()))
