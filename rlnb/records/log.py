"""Hands the rows that a history gains to loggers, such as TensorBoard."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any, Self

from rlnb.records.history import History


@dataclass(eq=False)
class LoggedRun:
    """What a logger is told of an agent. It gets the same object for each call of `learn`."""

    algorithm: str
    task: str
    settings: dict[str, Any] = field(default_factory=dict)  # as plain values, with the seed
    memo: dict[Any, Any] = field(default_factory=dict)  # for the logger, to find its run again


Log = Callable[[int, dict[str, float]], None]  # of a step, and numbers by name
Logger = Callable[[LoggedRun], contextlib.AbstractContextManager[Log]]


class Feed:
    """A context manager that lasts for one call of `learn`."""

    def __init__(self, history: History, describe: Callable[[], LoggedRun]) -> None:
        self._history, self._describe = history, describe
        self._written = {name: len(table) for name, table in history.tables.items()}
        self._loggers: list[Logger] = []
        self._logs: list[Log] = []
        self._open = contextlib.ExitStack()

    def write(self, loggers: list[Logger]) -> None:
        """Bring these loggers up to date, and close any others."""
        if loggers != self._loggers:
            self._close(None)
            self._loggers = loggers
            self._logs = [self._open.enter_context(x(self._describe())) for x in loggers]
        self._copy_new_rows()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # A dashboard that pauses closes the generator that trains, and that is no failure.
        self._close(None if isinstance(error, GeneratorExit) else error)

    def _close(self, error: BaseException | None) -> None:
        """The loggers see the error that has ended training, but cannot swallow it."""
        with self._open:
            self._copy_new_rows()
            if error is not None:
                raise error
        self._logs = []

    def _copy_new_rows(self) -> None:
        if not self._logs:
            return
        for step, numbers in sorted(self._new_rows(), key=lambda row: row[0]):
            for log in self._logs:
                log(step, numbers)

    def _new_rows(self) -> Iterator[tuple[int, dict[str, float]]]:
        for name, table in self._history.tables.items():
            with self._history.lock:
                rows, self._written[name] = table.arrays(self._written[name]), len(table)
            steps, workers = rows.pop("step"), rows.pop("worker", ())
            for i, step in enumerate(steps):
                group = f"worker_{workers[i]:.0f}" if name == "workers" else name
                row = {f"{group}/{column}": float(x[i]) for column, x in rows.items()}
                yield int(step), {key: x for key, x in row.items() if math.isfinite(x)}
