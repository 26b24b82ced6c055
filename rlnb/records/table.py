"""A table of numbers that grows by appending: in RAM at first, then in a temporary file."""

import contextlib
import io
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_WHOLE = {"step", "length", "episodes", "worker", "n_workers", "n_predictors", "n_trainers"}
_MOST_BYTES = 2**20  # in RAM


class Table:
    """Its first column is "step". Its bytes are those in the file, followed by the `_newest`."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.names, self._length = list(columns), 0
        self._newest, self._in_file = bytearray(), 0

    def __len__(self) -> int:
        return self._length

    def extend(self, rows: Mapping[str, ArrayLike]) -> None:
        """Append rows, given by column. A value that is not given is NaN."""
        names = list(dict.fromkeys([*self.names, *rows]))
        new = np.empty((np.size(rows["step"]), len(names)))
        for i, name in enumerate(names):
            new[:, i] = rows.get(name, np.nan)
        if len(self) and (wider := len(names) - len(self.names)):
            old = np.pad(self._read(0, len(self)), [(0, 0), (0, wider)], constant_values=np.nan)
            self._newest, self._in_file = bytearray(old.tobytes()), 0
        self._newest += new.tobytes()
        self.names, self._length = names, len(self) + len(new)
        with contextlib.suppress(OSError):  # while the disk is full, the rows stay in RAM
            while len(self._newest) > (0 if self._in_file else _MOST_BYTES):
                self._file.seek(self._in_file)
                written = self._file.write(self._newest)
                self._newest, self._in_file = self._newest[written:], self._in_file + written

    def arrays(self, first: int = 0) -> dict[str, np.ndarray]:
        """A copy of the columns, from row `first` on."""
        first = range(len(self))[first:].start
        return dict(zip(self.names, self._read(first, len(self)).T.copy(), strict=True))

    def outline(self, points: int, least: int = 1, most: int = 50) -> dict[str, np.ndarray]:
        """At most `points` rows, evenly spaced, in a time that does not grow with the table.

        Each holds its own step, and the means of the rows since the one before: `least` to `most`.
        """
        stride = max(1, -(-len(self) // points))
        ends, window = np.arange(len(self), 0, -stride)[::-1], max(least, min(stride, most))
        rows = np.empty((len(ends), len(self.names)))
        for row, end in zip(rows, ends.tolist(), strict=True):
            part = self._read(max(0, end - window), end)
            row[:] = np.add.reduce(part) / len(part)
            if (gaps := np.isnan(row)).any():  # some rows lack a number: take the others' mean
                with np.errstate(invalid="ignore"):
                    row[gaps] = np.nansum(part[:, gaps], 0) / (~np.isnan(part[:, gaps])).sum(0)
            row[0] = part[-1, 0]
        return dict(zip(self.names, rows.T, strict=True))

    @cached_property
    def _file(self) -> io.FileIO:
        # With no buffer, a write says how much has reached the disk.
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close).atexit = False
        return file

    def _read(self, first: int, end: int) -> np.ndarray:
        width, data = len(self.names), bytearray()
        start, stop = first * width * 8, end * width * 8
        while (left := min(stop, self._in_file) - start - len(data)) > 0:  # a read may stop short
            self._file.seek(start + len(data))
            data += self._file.read(left)
        data += self._newest[max(0, start - self._in_file) : max(0, stop - self._in_file)]
        return np.frombuffer(data).reshape(-1, width)


def to_frame(columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
    frame = pd.DataFrame(columns)
    return frame.astype({name: "int64" for name in _WHOLE if name in frame})
