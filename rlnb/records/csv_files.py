"""Reads CSV files as people and spreadsheets save them."""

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
    widths = [line.count(separator) + 1 for line in lines[above:]]
    try:
        cells = pd.read_csv(
            io.StringIO("".join(lines[above:])),
            sep=separator,
            names=range(max(widths)),
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    except pd.errors.ParserError as error:
        raise ValueError(f"A quotation mark in {path} is never closed: {error}.") from None
    whole_rows = cells.sum(axis=1)
    cells.index = pd.Index(above + (1 + whole_rows.str.count("\n")).cumsum())
    header = cells.iloc[0]
    # Files joined end to end repeat the header.
    cells = cells[(whole_rows.str.strip() != "").to_numpy() & (cells != header).any(axis=1)]
    beyond = cells.iloc[:, widths[0] :].map(str.strip).astype(bool)
    for line in cells.index[beyond.any(axis=1)]:
        count = widths[line - above - 1]
        raise ValueError(
            f"Line {line} of {path}: it has {count} cells, and the header {widths[0]}."
        )
    table = cells.iloc[:, : widths[0]].set_axis(list(header[: widths[0]]), axis=1)
    table.attrs = {"separator": separator, "notes": notes}
    return table
