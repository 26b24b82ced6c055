"""Reads a map drawn in text, a letter for each cell, as editors and spreadsheets save it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np


def read_text(path: str | os.PathLike[str], encoding: str = "utf-8-sig") -> str:
    try:
        return Path(path).expanduser().read_text(encoding=encoding)
    except UnicodeError:
        name = encoding.upper().removesuffix("-SIG")
        raise ValueError(f"{path} is not {name} text: save it as that.") from None


def describe(legend: Mapping[str, str]) -> str:
    return ", ".join(f"{letter} {meaning}" for letter, meaning in legend.items())


def read_cells(text: str, legend: Mapping[str, str], name: str) -> tuple[np.ndarray, list[int]]:
    """The letters, [row, column], and the line of the text that each row came from.

    Spaces, commas, semicolons, quotes, letter case and blank lines are ignored.
    """
    rows: dict[int, str] = {}
    without_known = dict.fromkeys(map(ord, legend))
    for number, line in enumerate(text.splitlines(), 1):
        if not (row := re.sub(r'[\s,;"\ufeff]', "", line).upper()):
            continue
        if unknown := row.translate(without_known):
            raise ValueError(
                f"Line {number} of {name} has {unknown[0]!r}. Use: {describe(legend)}."
            )
        if len(row) != (width := len(next(iter(rows.values()), row))):
            raise ValueError(
                f"Line {number} of {name} has {len(row)} cells, and the first has {width}. "
                "Mark every cell, with . for the floor."
            )
        rows[number] = row
    letters = np.array(list(rows.values()), str).view("U1")  # with no Python object for each cell
    return letters.reshape(len(rows), -1) if rows else letters, list(rows)
