"""Puts the rows of a table in order: by episode, and within each by a number or a date."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from rlnb.memory.tables.cells import Cells, as_numbers

_YEAR_FIRST = r"\d{4}\D"
_TIME_ZONE = r":\d\d[\d:.]*\s?(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)$"
_MEND = "Convert the column yourself, with pandas.to_datetime(..., format=...)."


def sorted_rows(
    count: int, episode: Sequence[Cells], order: Sequence[Cells], distinct: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' positions in order, and for each of those whether it is its episode's last.

    With `distinct`, two rows of one episode may not have the same place in the order.
    """
    episodes = np.array([_ids(cells) for cells in episode]).reshape(-1, count)
    keys = np.vstack([episodes, *map(_ranks, order)])
    rows = np.lexsort(keys[::-1]) if len(keys) else np.arange(count)
    changes = np.diff(keys[:, rows]) != 0
    if order and distinct:
        for place in np.flatnonzero(~changes.any(axis=0))[:1]:
            first, second = rows[place : place + 2]
            order[-1].refuse(
                np.arange(count) == second,
                "must not repeat a step of an episode",
                f"So has {order[-1].row(first)}. Drop one, or add a column to order= that tells "
                "them apart.",
            )
    return rows, np.append(changes[: len(episodes)].any(axis=0), True)


def _ids(episode: Cells) -> np.ndarray:
    codes, values = episode.distinct
    hint = "If it really is another episode, number them with pandas.factorize."
    episode.refuse_respelt(codes, values, hint)
    return pd.factorize(values, sort=True)[0][codes]


def _ranks(order: Cells) -> np.ndarray:
    """Whole numbers that rise as the column does."""
    codes, values = order.distinct
    dtype = order.values.dtype
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        return order.values.cat.codes.to_numpy(np.int64)
    if values.dtype.kind == "f":
        order.numbers()  # which refuses infinity
    if values.dtype.kind == "O" and any(isinstance(x, str) for x in values.tolist()):
        values = _from_text(order, codes, values)
    try:
        return values.rank(method="dense").to_numpy(np.int64)[codes]
    except TypeError as error:
        raise ValueError(f"The column {order.name!r} cannot be put in order: {error}.") from None


def _from_text(order: Cells, codes: np.ndarray, values: pd.Series) -> pd.Series:
    if as_numbers(values[:1]).notna().all():
        order.numbers()  # which refuses any that is not one
        return as_numbers(values)

    text = values.astype(str)
    zoned = text.str.contains(_TIME_ZONE).to_numpy(bool)
    order.refuse(zoned[codes] != zoned[0], "must give a time zone in every row or in none", _MEND)

    def read(form: str) -> pd.Series:
        return pd.to_datetime(text, format=form, utc=True, errors="coerce", cache=False)

    if (standard := read("ISO8601")).notna().all():
        return standard
    readings = [standard, *map(read, _formats(text))]
    best = max(readings, key=lambda dates: dates.count())
    order.refuse(best.isna().to_numpy()[codes], "must hold numbers, or dates of one form", _MEND)
    for other in readings:
        if other.notna().all():
            rule = "must hold dates whose day cannot be taken for their month"
            order.refuse((other != best).to_numpy()[codes], rule, _MEND)
    return best


def _formats(text: pd.Series) -> list[str]:
    """Those in which the dates may be written, to judge by a few of them."""
    some = text.iloc[:: len(text) // 20 + 1]
    year_first = some.str.match(_YEAR_FIRST).all()  # then the month comes before the day
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas warns where a date fits only one of the two
        guesses = [
            guess_datetime_format(date, dayfirst=day_first)
            for date in some
            for day_first in ([False] if year_first else [False, True])
        ]
    return [*dict.fromkeys(filter(None, guesses))]
