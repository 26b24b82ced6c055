"""Reads CSV files as people and spreadsheets save them."""

import csv
import io
import os
import re
from collections.abc import Collection
from typing import Any

import pandas as pd

from rlnb.envs.text_maps import read_text


def column_name(heading: Any) -> str:
    """In lower case, with letters only, and without a suffix such as "_id"."""
    return re.sub(r"[^a-z]|(?<=[^a-z])(id|no|number|name)\.?$", "", str(heading).strip().lower())


def read_csv(
    path: str | os.PathLike[str], names: Collection[str], encoding: str = "utf-8-sig"
) -> pd.DataFrame:
    """The rows below the header, as text, indexed by their lines.

    The header is the first line with two of these names. The frame's `attrs` hold the "separator",
    and by line the "notes": the JSON comments with which Stable-Baselines3 starts a run.
    """
    lines = io.StringIO(read_text(path, encoding), newline=None).readlines()
    notes = {n: line for n, line in enumerate(lines, 1) if re.match(r"\W*#\s*\{", line)}
    lines = ["\n" if n in notes else line for n, line in enumerate(lines, 1)]
    headers = (
        (number, separator)
        for number, line in enumerate(lines[:100])
        for separator in ",;\t|"
        if len({*names} & {*map(column_name, line.split(separator))}) >= 2
    )
    if (found := next(headers, None)) is None:
        raise ValueError(f"{path} has no header with columns such as {', '.join(names)}.")
    above, separator = found
    reader = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True, strict=True)
    rows: dict[int, list[str]] = {}
    try:
        header = next(reader)
        for row in reader:
            if "".join(row).strip() and row != header:  # files joined end to end repeat it
                if "".join(row[len(header) :]).strip():
                    raise csv.Error(f"it has {len(row)} cells, and the header {len(header)}")
                rows[above + reader.line_num] = (row + [""] * len(header))[: len(header)]
    except csv.Error as error:
        raise ValueError(f"Line {above + reader.line_num} of {path}: {error}.") from None
    table = pd.DataFrame(rows.values(), list(rows), header, dtype=object)
    table.attrs = {"separator": separator, "notes": notes}
    return table
