"""Reads a table of Pro/Anti trials, as people and spreadsheets save it."""

import os
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from rlnb.records.csv_files import column_name, read_csv

COLUMNS = "subject", "session", "rule", "side", "hit"
_OTHER_NAMES = {"rat": "subject", "animal": "subject", "sessid": "session", "correct": "hit"}
_MISSING = "", "na", "nan", "n/a", "#n/a", "null", "none", "-", "<na>"
_WORDS: dict[str, dict[Any, tuple[str, ...]]] = {
    "rule": {"pro": ("pro", "p"), "anti": ("anti", "a")},
    "side": {"left": ("left", "l"), "right": ("right", "r"), None: _MISSING},
    "hit": {1.0: ("true", "yes", "y", "hit"), 0.0: ("false", "no", "n", "miss"), np.nan: _MISSING},
}
_WANTED = {
    "rule": "pro or anti",
    "side": "left or right",
    "hit": "1, 0, a chance between them, or nothing",
    "trial": "a number",
}


def read_trials(source: Any, encoding: str) -> pd.DataFrame:
    """The five columns in their standard forms, with each session's trials in order."""
    if isinstance(source, str | os.PathLike):
        table, where = (
            read_csv(source, [*COLUMNS, *_OTHER_NAMES], encoding),
            f"Line {{}} of {os.path.basename(source)}",
        )
    elif isinstance(source, pd.DataFrame | dict | list):
        table, where = pd.DataFrame(source), "Row {}"
    else:
        raise TypeError(f"Trials takes a table or a CSV file; got {type(source).__name__}.")

    table = _named(table).dropna(how="all")
    if table.empty:
        raise ValueError("The table has no trials.")
    labels, table = table.index.to_numpy(), table.reset_index(drop=True)

    def converted(name: str) -> np.ndarray:
        codes, values = pd.factorize(table[name], use_na_sentinel=False)  # each value only once
        results = []
        for code, value in enumerate(values):
            try:
                results.append(_value(name, "" if pd.isna(value) else str(value).strip()))
            except ValueError:
                place = where.replace("{}", str(labels[np.argmax(codes == code)]), 1)
                raise ValueError(
                    f"{place}: {name} is {value!r}, and must be {_WANTED.get(name, 'filled in')}."
                ) from None
        return np.array(results, float if name in ("hit", "trial") else object)[codes]

    trials = pd.DataFrame({name: converted(name) for name in table.columns})
    for name in "subject", "session":  # "ANN" is the same rat as "Ann", and takes that spelling
        same = trials[name].map(lambda word: unicodedata.normalize("NFKC", word).casefold())
        trials[name] = trials[name].groupby(same).transform("first")
    trials["run"] = trials.groupby(["subject", "session"], sort=False).ngroup()
    if "trial" in trials and (twice := trials.duplicated(["run", "trial"])).any():
        place = where.replace("{}", str(labels[twice.argmax()]), 1)
        raise ValueError(f"{place}: its session already has a trial with that number.")
    order = [name for name in ("run", "trial") if name in trials]
    return trials.sort_values(order, kind="stable", ignore_index=True)[list(COLUMNS)]


def _value(name: str, word: str) -> Any:
    for value, words in _WORDS.get(name, {}).items():
        if word.lower() in words:
            return value
    if name in ("hit", "trial"):
        number = float(word.replace(",", "." if name == "hit" else ""))
        if np.isfinite(number) and (name == "trial" or 0 <= number <= 1):
            return number
    is_missing = word.lower() in _MISSING or re.fullmatch(r"#[A-Z/0]+[!?]", word)  # as #REF! is
    if name in ("subject", "session") and not is_missing:
        return re.sub(r"^(\d+)\.0$", r"\1", word)  # a column with gaps is saved as decimals
    raise ValueError(word)


def _named(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that matter, under their usual names."""
    names = [column_name(heading) for heading in table.columns]
    names = [n if _OTHER_NAMES.get(n) in (None, *names) else _OTHER_NAMES[n] for n in names]
    for name in *COLUMNS, "trial":
        if names.count(name) > 1 or (name in COLUMNS and name not in names):
            raise ValueError(
                f"The table needs one column each for {', '.join(COLUMNS)}, and has "
                f"{names.count(name)} for {name}. Its columns: {list(map(str, table.columns))}."
            )
    return table.set_axis(names, axis=1)[[name for name in (*COLUMNS, "trial") if name in names]]
