"""Writing files so that a crash or a full disk never damages the earlier version, and safe CSV."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from rlnb.backend.atomic_write import replacing


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write beside `path`, and move into place only once every byte is on disk."""
    with replacing(path, or_beside=True) as partial, partial.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def as_cell(value: Any) -> Any:
    """Keep text as text: a spreadsheet would run a cell such as "=1+1", or drop leading spaces.

    Text that looks as if it had been through here gets an apostrophe too, so no two become one.
    """
    risky = isinstance(value, str) and re.match(r"'*[=+\-@\s]", value)
    return f"'{value}" if risky else value
