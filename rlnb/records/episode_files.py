"""Reads the episodes of one run: rlnb's history or checkpoint, or Stable-Baselines3's monitors."""

import json
import re
import zipfile
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from rlnb.records import checkpoint
from rlnb.records.appended_runs import Ambiguous, run_starts
from rlnb.records.csv_files import column_name, read_csv
from rlnb.records.files import as_cell
from rlnb.records.history import CSV_FORMAT, CSV_VERSION

_NAMES = "step", "reward", "length", "r", "l", "t"
_MISSING = "", "nan", "na", "n/a", "#n/a"  # as pandas, R and spreadsheets write it
_SPECIAL = dict.fromkeys(_MISSING, np.nan) | {"inf": np.inf, "-inf": -np.inf}
_ROUNDING_SECONDS = 0.01  # a spreadsheet may have rounded the times
_THOUSANDS = {
    ",": r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?",
    ".": r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?",
}


def read_episodes(path: Path, number: str = "reward") -> pd.DataFrame:
    """The `step` at which each episode ended, its `reward` and this other `number`, in order."""
    wanted = list(dict.fromkeys(["step", "reward", number]))
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    if path.is_file() and (path.suffix == ".rlnb" or _is_checkpoint(path)):
        header, arrays = checkpoint.read(path)
        columns = header["history"]["columns"]["episodes"]
        return pd.DataFrame(arrays["history/episodes"].T, columns=columns).filter(wanted)

    _check_version(path if path.is_dir() else path.parent)
    files = _files_in(path) if path.is_dir() else [path]
    tables = {file: _read(file, number) for file in files}
    if len(files) > 1:
        _require_one_vector_environment(path, tables)
    episodes = pd.concat(tables.values())
    if "step" not in episodes:  # a monitor for each environment of one run
        episodes = episodes.sort_values(["run", "time"], kind="stable")
        episodes["step"] = episodes["length"].cumsum()
    episodes = episodes.sort_values("step", kind="stable", ignore_index=True)
    result = episodes[["step", "reward"]].copy()
    if "other" in episodes:
        result[number] = episodes["other"]
    elif number == "length" and "length" in episodes:
        result[number] = episodes["length"]
    return result


def _is_checkpoint(path: Path) -> bool:
    """`save` takes any name."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return checkpoint.HEADER in archive.namelist()


def _check_version(folder: Path) -> None:
    try:
        mark = json.loads((folder / "format.json").read_bytes())
    except (FileNotFoundError, ValueError):  # there is none, or it is not rlnb's
        return
    is_ours = isinstance(mark, dict) and mark.get("format", CSV_FORMAT) == CSV_FORMAT
    if is_ours and mark.get("version", 0) > CSV_VERSION:
        raise ValueError(f"The history in {folder} is from a newer rlnb: upgrade to read it.")


def _files_in(folder: Path) -> list[Path]:
    history = folder / "episodes.csv"
    if not history.exists():
        monitors = sorted(folder.glob("*monitor.csv"))
        if not monitors:
            raise ValueError(f"{folder} holds no episodes.csv, no monitor.csv and no sweep.")
        return monitors
    for beside in folder.glob("episodes (new ?).csv"):
        if beside.stat().st_mtime > history.stat().st_mtime:
            raise ValueError(
                f"{beside} was written while episodes.csv was open in another program, and is "
                "newer. Give the path of the one to read."
            )
    return [history]


def _require_one_vector_environment(folder: Path, monitors: dict[Path, pd.DataFrame]) -> None:
    """Refuses monitors that may be different runs', or a run's and its evaluation's."""
    names = [file.name for file in monitors]

    def refuse(why: str) -> NoReturn:
        raise ValueError(
            f"{folder} holds {', '.join(names)}, which cannot be taken as one run: {why}. Give "
            "the path of the one file that holds the training, or a list with a path for each "
            "run. A folder is one run if it holds only the monitors of one "
            "vector environment, named 0.monitor.csv, 1.monitor.csv and so on."
        )

    if set(names) != {f"{i}.monitor.csv" for i in range(len(names))}:
        refuse("they are not numbered from 0")
    if any("time" not in table for table in monitors.values()):
        refuse("not all of them have the columns r, l and t")

    # A vector environment makes all of its monitors before it takes its first step.
    first_runs = {file: x[x["run"] == 0] for file, x in monitors.items() if not x.empty}
    for ended, episodes in first_runs.items():
        for begun, others in first_runs.items():
            if others["start"].min() > episodes["time"].min() + _ROUNDING_SECONDS:
                refuse(f"{begun.name} was begun after an episode of {ended.name} had ended")


def _read(path: Path, number: str) -> pd.DataFrame:
    """A history's `step`, or a monitor's `run`, `start` and `time`. `number` is called `other`."""
    table = read_csv(path, _NAMES)
    places = {name: _places(table, name) for name in _NAMES}

    def column(name: str, whole: bool = False) -> np.ndarray:
        if len(places[name]) != 1:
            raise ValueError(
                f"{path} needs one column each for step and reward, or else for r, l and t. "
                f"It has {list(table.columns)}."
            )
        return _numbers(table.iloc[:, places[name][0]], table.attrs["separator"], whole, path)

    is_monitor = all(places[name] for name in "rlt") and not (places["step"] and places["reward"])
    if places["step"] and not is_monitor:
        episodes = pd.DataFrame({"step": column("step", whole=True), "reward": column("reward")})
        clock, lengths = episodes["step"].to_numpy(), _lengths(table, places["length"], path)
        run = pd.Series(_run_numbers(table, clock, lengths, True, path))
        steps_before = episodes["step"].groupby(run).max().cumsum().shift(fill_value=0)
        episodes["step"] += run.map(steps_before)
    else:
        episodes = pd.DataFrame({"reward": column("r"), "length": column("l", whole=True)})
        clock, lengths = column("t"), episodes["length"].to_numpy()
        episodes["run"] = _run_numbers(table, clock, lengths, False, path)
        episodes["start"] = _start_times(table)
        episodes["time"] = episodes["start"] + clock

    other = [] if number in ("step", "reward") else _places(table, number, loosely=False)
    if len(other) == 1:
        episodes["other"] = _tracked(table.iloc[:, other[0]], table.attrs["separator"], path)
    return episodes


def _places(table: pd.DataFrame, name: str, loosely: bool = True) -> list[int]:
    """The columns whose headings match best. So `reward_1` is the reward only if none other is."""
    tests = [
        lambda heading: heading == as_cell(name),
        lambda heading: heading == name,
        lambda heading: heading.strip().lower() == name.strip().lower(),
        lambda heading: loosely and column_name(heading) == name,
    ]
    for matches in tests:
        if found := [i for i, heading in enumerate(table.columns) if matches(heading)]:
            return found
    return []


def _tracked(cells: pd.Series, separator: str, path: Path) -> np.ndarray:
    """Unlike a reward, such a number may be missing or infinite."""
    words = cells.str.strip().str.lower()
    special = words.isin(_SPECIAL).to_numpy()
    numbers = np.empty(len(cells))
    numbers[special] = [_SPECIAL[word] for word in words[special]]
    numbers[~special] = _numbers(cells[~special], separator, False, path)
    return numbers


def _lengths(table: pd.DataFrame, places: list[int], path: Path) -> np.ndarray | None:
    """A history can be read without them."""
    if len(places) != 1:
        return None
    try:
        return _numbers(table.iloc[:, places[0]], table.attrs["separator"], True, path)
    except ValueError:
        return None


def _start_times(table: pd.DataFrame) -> np.ndarray:
    """For each row of a monitor, the `t_start` in the note above it, or 0."""
    notes = table.attrs["notes"]
    found = (re.search(r"t_start\W+(\d+(\.\d+)?)", note) for note in notes.values())
    starts = np.array([0, *(float(start[1]) if start else 0 for start in found)])
    return starts[np.searchsorted(list(notes), table.index.to_numpy(int))]


def _run_numbers(
    table: pd.DataFrame, clock: np.ndarray, lengths: np.ndarray | None, in_steps: bool, path: Path
) -> np.ndarray:
    """For each row, how many runs came before its own in the file."""
    lines, notes, joins = table.index.to_numpy(int), table.attrs["notes"], table.attrs["joins"]
    back = np.diff(clock, prepend=clock[:1]) < 0
    # A note always starts a run. A header may also be repeated in the middle of one.
    declared = _follows(lines, list(notes)) | (_follows(lines, joins) & back)
    starts = declared.copy()
    for rows in np.split(np.arange(len(lines)), np.flatnonzero(declared)):
        went_back = rows[1:][back[rows[1:]]]
        if not len(went_back):
            continue
        try:
            own_lengths = None if lengths is None else lengths[rows]
            has_sorted_column = _has_sorted_column(table.iloc[rows], path)
            found = run_starts(clock[rows], own_lengths, in_steps, has_sorted_column)
            if not found.any() and len(notes) > 1:  # sorting has taken the notes from their runs
                raise Ambiguous
        except Ambiguous:
            raise ValueError(
                f"Line {lines[went_back[0]]} of {path}: the {'step' if in_steps else 'time'} goes "
                "back, and it is ambiguous which run each row is from. If the rows are one run's, "
                f"sort them by {'step' if in_steps else 't'}. If a second run was appended, undo "
                "any sorting, and repeat the header above that run's first row."
            ) from None
        starts[rows] |= found
    return starts.cumsum()


def _follows(lines: np.ndarray, marks: list[int]) -> np.ndarray:
    """For each row's line, whether one of these lines lies between it and the row before."""
    marks_above = np.searchsorted(marks, lines)
    return np.diff(marks_above, prepend=marks_above[:1]) > 0


def _has_sorted_column(table: pd.DataFrame, path: Path) -> bool:
    for _, cells in table.items():
        cells = cells[cells.str.strip() != ""]
        try:
            values = pd.Series(_numbers(cells, table.attrs["separator"], False, path))
        except ValueError:
            values = cells.str.lower()
        if values.is_monotonic_increasing != values.is_monotonic_decreasing:  # a constant is both
            return True
    return False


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
    numbers = words.str.replace(other, "").str.replace(decimal, ".").astype(float)
    refuse(~np.isfinite(numbers), "which is no number")
    refuse(whole & ((numbers % 1 != 0) | (numbers < 0)), "which is no count of steps")
    return numbers.to_numpy()
