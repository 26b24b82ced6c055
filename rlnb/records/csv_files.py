"""Reads CSV files as people and spreadsheets save them."""

import csv
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

_NOTE = re.compile(r"\W*#\s*\{")


def column_name(heading: Any) -> str:
    """In lower case, with letters only, and without a suffix such as "_id"."""
    return re.sub(r"[^a-z]|(?<=[^a-z])(id|no|number|name)\.?$", "", str(heading).strip().lower())


def read_csv(
    path: str | os.PathLike[str], names: Collection[str], encoding: str = "utf-8-sig"
) -> pd.DataFrame:
    """The rows below the header, as text, indexed by their lines.

    The header is the first line with two of these names. The frame's `attrs` hold the "separator";
    by line the "notes", which are the JSON comments with which Stable-Baselines3 starts a run; and
    the "joins", the lines that repeat the header.
    """
    lines = _read_lines(path, encoding)
    above, separator = _find_header(lines, names, path)
    notes = {n: line for n, line in enumerate(lines[:above], 1) if _NOTE.match(line)}
    header: list[str] = []

    def without_notes() -> Iterator[str]:
        for number, line in enumerate(lines[above:], above + 1):
            if header and _NOTE.match(line):  # a heading may run over several lines
                notes[number] = line
                yield "\n"
            else:
                yield line

    reader = csv.reader(without_notes(), delimiter=separator, skipinitialspace=True, strict=True)
    rows: dict[int, list[str]] = {}
    joins = []
    try:
        header += next(reader)
        for row in reader:
            if row == header:  # as in files joined end to end
                joins.append(above + reader.line_num)
            elif "".join(row[len(header) :]).strip():
                raise csv.Error(f"it has {len(row)} cells, and the header {len(header)}")
            elif "".join(row).strip():
                rows[above + reader.line_num] = (row + [""] * len(header))[: len(header)]
    except csv.Error as error:
        raise ValueError(f"Line {above + reader.line_num} of {path}: {error}.") from None
    table = pd.DataFrame(rows.values(), list(rows), header, dtype=object)
    table.attrs = {"separator": separator, "notes": notes, "joins": joins}
    return table


def _read_lines(path: str | os.PathLike[str], encoding: str) -> list[str]:
    """With their own line breaks, which may be part of a quoted cell."""
    try:
        with Path(path).expanduser().open(encoding=encoding, newline="") as file:
            return file.readlines()
    except UnicodeError:
        name = encoding.upper().removesuffix("-SIG")
        raise ValueError(f"{path} is not {name} text: save it as that.") from None


def _find_header(
    lines: list[str], names: Collection[str], path: str | os.PathLike[str]
) -> tuple[int, str]:
    """How many lines are above it, and its separator."""
    for above, line in enumerate(lines[:100]):
        for separator in ",;\t|":
            found = {column_name(cell) for cell in line.split(separator)}
            if len(found & set(names)) >= 2 and not _NOTE.match(line):
                return above, separator
    raise ValueError(f"{path} has no header with columns such as {', '.join(names)}.")
