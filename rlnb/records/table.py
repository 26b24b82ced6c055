"""A table of numbers that grows by appending: in memory at first, then in a temporary file."""

import tempfile
import weakref
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_WHOLE = {"step", "length", "episodes", "worker", "n_workers", "n_predictors", "n_trainers"}
_MOST_BYTES = 2**20  # in memory


class Table:
    """Its first column is "step"."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.names, self._length = list(columns), 0
        self._file = tempfile.SpooledTemporaryFile(_MOST_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close).atexit = False

    def __len__(self) -> int:
        return self._length

    def extend(self, rows: Mapping[str, ArrayLike]) -> None:
        """Append rows, given by column. A value that is not given is NaN."""
        names = list(dict.fromkeys([*self.names, *rows]))
        new, first = np.empty((np.size(rows["step"]), len(names))), len(self)
        for i, name in enumerate(names):
            new[:, i] = rows.get(name, np.nan)
        if len(self) and (wider := len(names) - len(self.names)):
            old = np.pad(self._read(0, len(self)), [(0, 0), (0, wider)], constant_values=np.nan)
            new, first = np.concatenate([old, new]), 0
        self._file.seek(first * len(names) * 8)
        self._file.write(new.tobytes())
        self.names, self._length = names, first + len(new)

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
            row[0] = part[-1, 0]
        return dict(zip(self.names, rows.T, strict=True))

    def _read(self, first: int, end: int) -> np.ndarray:
        width = len(self.names)
        self._file.seek(first * width * 8)
        return np.frombuffer(self._file.read((end - first) * width * 8)).reshape(-1, width)


def to_frame(columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
    frame = pd.DataFrame(columns)
    return frame.astype({name: "int64" for name in _WHOLE if name in frame})
