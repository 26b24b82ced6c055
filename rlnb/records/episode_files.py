"""Reads the episodes of one run: rlnb's history or checkpoint, or Stable-Baselines3's monitors."""

import io
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlnb.records import checkpoint
from rlnb.records.csv_files import column_name, read_csv
from rlnb.records.history import CSV_VERSION

_NAMES = "step", "reward", "length", "r", "l", "t"
_THOUSANDS = {
    ",": r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?",
    ".": r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?",
}


def read_episodes(path: Path, number: str = "reward") -> pd.DataFrame:
    """The `step` at which each episode ended, its `reward` and this other `number`, in order."""
    wanted = list(dict.fromkeys(["step", "reward", number]))
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    if path.suffix == ".rlnb":
        header, arrays = checkpoint.read(path)
        columns = header["history"]["columns"]["episodes"]
        return pd.DataFrame(arrays["history/episodes"].T, columns=columns).filter(wanted)

    folder = path if path.is_dir() else path.parent
    if (mark := folder / "format.json").exists() and json.loads(mark.read_text()).get(
        "version", 0
    ) > CSV_VERSION:
        raise ValueError(f"The history in {folder} is from a newer rlnb: upgrade to read it.")
    files = (
        [path]
        if path.is_file()
        else [*path.glob("episodes.csv")] or sorted(path.glob("*monitor.csv"))
    )
    if not files:
        raise ValueError(f"{path} holds no episodes.csv, no monitor.csv and no sweep.")
    episodes = pd.concat(_read(file, number) for file in files)
    if "step" not in episodes:  # a monitor for each environment of one run
        episodes = episodes.sort_values(["run", "time"], kind="stable")
        episodes["step"] = episodes["length"].cumsum()
    return episodes.sort_values("step", kind="stable", ignore_index=True).filter(wanted)


def _read(path: Path, number: str) -> pd.DataFrame:
    table = read_csv(path, _NAMES)
    names = [column_name(heading) for heading in table.columns]

    def column(name: str, whole: bool = False) -> np.ndarray:
        if names.count(name) != 1:
            raise ValueError(
                f"{path} needs one column each for step and reward, or else for r, l and t. "
                f"It has {list(table.columns)}."
            )
        return _numbers(table.iloc[:, names.index(name)], table.attrs["separator"], whole, path)

    more, headings = {}, [heading.strip().lower() for heading in table.columns]
    if number not in ("step", "reward") and headings.count(number.lower()) == 1:
        cells = table.iloc[:, headings.index(number.lower())]
        given = (cells.str.strip() != "").to_numpy()  # an episode need not have a tracked number
        more[number] = np.full(len(cells), np.nan)
        more[number][given] = _numbers(cells[given], table.attrs["separator"], False, path)
    if "step" in names:
        episodes = pd.DataFrame({"step": column("step", whole=True), "reward": column("reward")})
        run = _restarts(episodes, "step").cumsum()
        before = episodes["step"].groupby(run).max().cumsum().shift(fill_value=0)
        return episodes.assign(**more).assign(step=episodes["step"] + run.map(before))

    episodes = pd.DataFrame({"reward": column("r"), "length": column("l", whole=True)})
    episodes, notes = episodes.assign(**more), table.attrs["notes"]
    found = (re.search(r"t_start\W+(\d+(\.\d+)?)", note) for note in notes.values())
    starts = np.array([0, *(float(start[1]) if start else 0 for start in found)])
    part = np.searchsorted(list(notes), table.index.to_numpy(int))  # how many notes are above
    episodes["time"] = column("t") + starts[part]
    noted = np.diff(part, prepend=part[:1]) > 0
    return episodes.assign(run=(noted | _restarts(episodes, "time")).cumsum())


def _restarts(episodes: pd.DataFrame, clock: str) -> pd.Series:
    """The rows at which a run that was appended to the file begins: its clock starts again.

    The clock also goes back in rows that a spreadsheet has sorted. But there it does so often, or
    another column is in order for longer than chance would have it.
    """
    back = episodes[clock].diff() < 0
    in_order = any(
        x.is_monotonic_increasing != x.is_monotonic_decreasing  # a constant is both
        for _, x in episodes.drop(columns=clock).items()
    )
    is_sorted = 3 * back.sum() >= len(back) or (in_order and len(back) > 10)
    return back & (not is_sorted)


def _numbers(cells: pd.Series, separator: str, whole: bool, path: Path) -> np.ndarray:
    """Whatever the decimal mark, and with or without marks between the thousands."""

    def refuse(wrong: Any, why: str) -> None:
        if wrong.any():
            line = wrong.idxmax()
            raise ValueError(f"Line {line} of {path}: {cells.name} is {cells[line]!r}, {why}.")

    words = cells.str.replace(r"[\s']", "", regex=True).str.replace("−", "-")
    found = [mark for mark in ",." if words.str.contains(mark, regex=False).any()]
    # A mark is the decimal one if some cell shows that it cannot stand between thousands.
    proven = [
        mark
        for mark in found
        if (words.str.contains(mark, regex=False) & ~words.str.fullmatch(_THOUSANDS[mark])).any()
    ]
    if proven or not found:
        decimal = (proven or ["."])[0]
    elif whole and not words.str.fullmatch(r"\d+[.,]000").all():
        decimal = "." if found == [","] else ","
    elif not whole and (found == ["."] or separator in ",;"):
        decimal = "," if separator == ";" and "," in found else "."
    else:
        refuse(
            words.str.contains(found[0], regex=False), "where the mark may mean thousands or not"
        )
    other = "." if decimal == "," else ","
    plain = words.str.fullmatch(rf"[-+]?(\d+[{decimal}]?\d*|[{decimal}]\d+)([eE][-+]?\d+)?")
    refuse(~(plain | words.str.fullmatch(_THOUSANDS[other])), "which is no number")
    marks: Any = {"decimal": decimal, "thousands": other}
    column = pd.read_csv(io.StringIO("\n".join(["x", *words])), sep=";", dtype=float, **marks)
    numbers = column["x"].set_axis(cells.index)
    refuse(~np.isfinite(numbers), "which is no number")
    refuse(whole & ((numbers % 1 != 0) | (numbers < 0)), "which is no count of steps")
    return numbers.to_numpy()
