"""Where a `ReplayMemory` keeps its ring: in arrays, in a file, or in an agent's variables."""

import threading
from pathlib import Path
from typing import Any

import numpy as np

from rlnb.backend.tracing import LockOutsideTracing
from rlnb.memory.arrays import NUMPY
from rlnb.memory.disk import ReplayFile
from rlnb.memory.layout import Layout
from rlnb.memory.ring import Ring
from rlnb.memory.sum_tree import SumTree
from rlnb.memory.tables.columns import Columns


class Storage:
    """With no `layout`, the file gives it."""

    lock = LockOutsideTracing(
        "A ReplayMemory works with NumPy arrays, so compiled code cannot use it. In update(), use "
        "the replay's own methods, such as self.replay.sample(random) and self.replay.received()."
    )

    def __init__(
        self,
        layout: Any,
        path: Any,
        ring: Ring | None = None,
        lock: Any = None,
        columns: Columns | None = None,
    ) -> None:
        self.layout: Layout = layout
        self.columns = columns  # of the table that the steps came from
        self.path = None if path is None else Path(path).expanduser().resolve()
        self.lock = lock or threading.RLock()
        self.open_ring = ring
        self.added = False  # whether the user has added steps since an agent last looked
        self.spare = False  # whether rlnb chose the file's name, and may remove it if it is empty
        self.inherited = False  # whether the steps are another run's, to copy before any is added
        self._file: ReplayFile | None = None
        self.ring()

    @staticmethod
    def of(memory: Any) -> "Storage":
        return vars(memory)["_storage"]

    def ring(self) -> Ring:
        if self.open_ring is not None:
            return self.open_ring
        if self.path is None:
            self.layout.check_fits()
            columns = self.layout.build(lambda _, column: np.zeros(column.shape, column.dtype))
        else:
            file = ReplayFile(self.path, self.layout, self.columns)
            if self.layout is not None and (wrong := file.layout.differences(self.layout)):
                file.close()
                raise ValueError(f"{self.path} holds a memory with {wrong}. Use another path.")
            self._file, self.layout, columns = file, file.layout, file.columns
            self.columns = file.table_columns or self.columns
            if file.layout.prioritized:  # a process may have died between two of its levels
                SumTree(columns["sums"], NUMPY).recount()
        self.open_ring = Ring(self.layout._replace(gaps=True), columns, NUMPY)
        if self.open_ring.oldest > self.open_ring.newest:  # a process died as it cleared the file
            self.open_ring.clear()
        return self.open_ring

    def span(self) -> tuple[int, int]:
        """The position of the oldest step, and that after the newest."""
        with self.lock:
            return int(self.ring().oldest + 0), int(self.ring().received())

    def rewards(self) -> np.ndarray:
        """The reward of each step that is held."""
        with self.lock:
            return np.asarray(self.ring().rewards(np.arange(*self.span()) % self.layout.size))

    def close(self) -> None:
        with self.lock:
            if self._file is not None:
                empty = not self.ring().received()
                self._file.close()
                self._file = self.open_ring = None
                if self.spare and empty and self.path:
                    self.path.unlink(missing_ok=True)
