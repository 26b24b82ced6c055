"""A table of numbers that grows by appending: in RAM at first, then in a temporary file."""

import contextlib
import io
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

_MOST_BYTES = 2**20  # in RAM


class Table:
    """Its first column is "step". Its bytes are those in the file, followed by the `_newest`."""

    def __init__(self, columns: Iterable[str], in_ram: bool = False) -> None:
        self.in_ram = in_ram  # a process may have only so many files open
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
            while not self.in_ram and len(self._newest) > (0 if self._in_file else _MOST_BYTES):
                self._file.seek(self._in_file)
                written = self._file.write(self._newest)
                self._newest, self._in_file = self._newest[written:], self._in_file + written

    def arrays(self, first: int = 0, end: int | None = None) -> dict[str, np.ndarray]:
        """A copy of the columns, in the rows `[first:end]`."""
        rows = range(len(self))[first:end]
        return dict(zip(self.names, self._read(rows.start, rows.stop).T.copy(), strict=True))

    def outline(self, points: int, least: int = 1, most: int = 50) -> dict[str, np.ndarray]:
        """At most `points` rows, evenly spaced, in a time that does not grow with the table.

        Each holds its own step, and the means of the rows since the one before: `least` to `most`.
        """
        stride = max(1, -(-len(self) // points))
        ends, window = np.arange(len(self), 0, -stride)[::-1], max(least, min(stride, most))
        places = ends[:, None] + np.arange(-window, 0)
        if self._in_file:
            parts = np.zeros((*places.shape, len(self.names)))
            for part, end in zip(parts, ends.tolist(), strict=True):
                part[-end:] = self._read(max(0, end - window), end)
        else:
            parts = self._read(0, len(self))[np.maximum(places, 0)]
        known = (places >= 0)[..., None] & ~np.isnan(parts)  # some rows may lack a number
        with np.errstate(invalid="ignore"):
            rows = np.where(known, parts, 0).sum(1) / known.sum(1)
        rows[:, 0] = parts[:, -1, 0]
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
