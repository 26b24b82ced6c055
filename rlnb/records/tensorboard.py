"""Copies the history to TensorBoard as it grows."""

import contextlib
import itertools
import math
import weakref
from pathlib import Path
from typing import Any

from rlnb.records.history import History
from rlnb.runtime.extras import missing_extra

# For each history, its own folder within each that it has been given.
_runs: weakref.WeakKeyDictionary[History, dict[Path, Path]] = weakref.WeakKeyDictionary()


class TensorBoardLog:
    """Writes the rows that `history` gains from now on."""

    def __init__(self, history: History) -> None:
        self._tables, self._lock = history.tables, history.lock
        self._written = {name: len(table) for name, table in self._tables.items()}
        self._runs = _runs.setdefault(history, {})
        self._folder: str | None = None
        self._writer: Any = None

    def write(self, folder: str | None) -> None:
        """Bring the log in this folder up to date. With None, there is no log."""
        if folder != self._folder:
            self.close()
            self._writer, self._folder = folder and self._open(folder), folder
        if self._writer:
            self._copy_new_rows()

    def _open(self, folder: str) -> Any:
        writer, path = _writer_class(), Path(folder).expanduser().resolve()
        if path not in self._runs:
            self._runs[path] = _claim(path)
        return writer(str(self._runs[path]))

    def _copy_new_rows(self) -> None:
        for name, table in self._tables.items():
            with self._lock:
                rows, self._written[name] = table.arrays(self._written[name]), len(table)
            steps = rows.pop("step")
            workers = rows.pop("worker", None)
            for column, values in rows.items():
                for i, value in enumerate(values):
                    group = (
                        f"worker_{workers[i]:.0f}"
                        if name == "workers" and workers is not None
                        else name
                    )
                    if math.isfinite(value):
                        self._writer.add_scalar(f"{group}/{column}", value, int(steps[i]))

    def close(self) -> None:
        if self._writer:
            with contextlib.closing(self._writer):
                self._copy_new_rows()
            self._writer = None


def _claim(folder: Path) -> Path:
    """TensorBoard shows a folder as one run, so runs after the first get `run-2`, `run-3`..."""
    for number in itertools.count(1):
        run = folder / f"run-{number}" if number > 1 else folder
        run.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            if not any(run.glob("*tfevents*")):
                (run / ".rlnb-run").touch(exist_ok=False)  # of two that start at once, one fails
                break
    return run


def _writer_class() -> Any:
    try:
        from tensorboard.summary import Writer
    except ImportError as error:
        raise missing_extra("tensorboard_log", "tensorboard") from error
    return Writer
