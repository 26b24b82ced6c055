"""Runs a notebook's cells in another process, within limits of time and memory, and marks them.

The limits keep one bad notebook from costing the others. They are no sandbox.
"""

import contextlib
import json
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import time
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from rlnb.course import notebook_process
from rlnb.course.exercises import RIGHT, Mark, Record, judge

FATAL = "Fatal"  # stands for an error's name, where a cell ended the process
_GRACE_SECONDS, _RESTARTS, _LONGEST_MESSAGE = 3, 3, 50_000_000


class Limits(NamedTuple):
    """All that a notebook is given."""

    seconds: float = 120  # for each cell
    gigabytes: float = 3
    files: tuple[Path, ...] = ()  # the teacher's, which are copied into its folder
    own_files: tuple[tuple[Path, Path], ...] = ()  # the student's: each one's name, and its source
    folder: Path = Path()  # where the notebook is, among those names


@dataclass
class Outcome:
    cells: list[str]  # what was run
    marks: list[tuple[int, Mark]] = field(default_factory=list)  # in order, each with its cell
    cut_short: set[str] = field(default_factory=set)  # answers that hung or ended the process
    used_files: bool = False  # it opened a file in its folder
    errors: dict[int, tuple[str, str]] = field(default_factory=dict)  # by cell: name and words
    interrupted: bool = False  # a cell ran past `Limits.seconds`
    unknown: list[str] = field(default_factory=list)  # names that were marked, and are no exercise
    declared: dict[str, Record] = field(default_factory=dict)


class _Ended(Exception):
    """The process is of no more use, for the reason given."""


class _Abandoned(Exception):
    """The cell stopped in the middle of being marked."""


def run_cells(cells: list[str], records: dict[str, Record], limits: Limits) -> Outcome:
    """If a cell ends the process, the others run again without it, so later answers still count."""
    outcome = Outcome(cells)
    cells = list(cells)
    for _ in range(1 + _RESTARTS):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            scratch = Path(name).resolve()
            folder = _copy_files(limits, scratch / "files")
            session = _Session(cells, scratch, folder, limits, outcome)
            try:
                session.follow(records)
                break
            except _Ended as why:
                outcome.errors[session.cell] = FATAL, str(why)
                cells[session.cell] = ""
            finally:
                session.end()
    return outcome


def _copy_files(limits: Limits, root: Path) -> Path:
    """Returns the notebook's folder. A student's file replaces the teacher's of the same name."""
    folder = root / limits.folder
    folder.mkdir(parents=True)
    copies = [(folder / path.name, path) for path in limits.files]
    copies += [(root / name, path) for name, path in limits.own_files]
    for copy, source in copies:
        copy.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, copy, dirs_exist_ok=True)
        else:
            copy.unlink(missing_ok=True)  # it may be read-only
            shutil.copy(source, copy)
    return folder


def _context() -> Any:
    """A new process, which has seen nothing of the teacher's. On Linux, it forks the others."""
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["rlnb.course.preloaded"])
    return context


class _Session:
    def __init__(
        self, cells: list[str], scratch: Path, folder: Path, limits: Limits, outcome: Outcome
    ) -> None:
        context = _context()
        self.connection, theirs = context.Pipe()
        arguments = theirs, cells, scratch, folder
        self.process = context.Process(target=notebook_process.run, args=arguments)
        self.process.start()
        theirs.close()
        self.limits = limits
        self.outcome = outcome
        self.cells = range(len(cells))
        self.cell = 0
        self.deadline = time.monotonic() + 120  # to start
        self.warned = False
        self.timed: set[str] = set()

    def follow(self, records: dict[str, Record]) -> None:
        try:
            while (message := self.receive())[0] != "done":
                if message[0] == "mark":
                    with contextlib.suppress(_Abandoned):
                        self.send("marked", astuple(self.mark(message[1], records)))
            self.outcome.declared = dict(message[1]["declared"])
            self.outcome.used_files = bool(message[1]["used_files"])
        except (EOFError, OSError):
            raise _Ended("The notebook ended its kernel.") from None
        except (ValueError, TypeError, LookupError):
            raise _Ended("The notebook disturbed the marking.") from None

    def mark(self, name: str, records: dict[str, Record]) -> Mark:
        if name not in records:  # let the cell go on, even if it asserts this
            if name not in self.outcome.unknown:
                self.outcome.unknown.append(name)
            return Mark(name, RIGHT)
        # An exercise's own time replaces the cell's, but only once, so that a loop cannot renew it.
        left = self.deadline - time.monotonic()
        timed = "seconds" in records[name] and name not in self.timed
        if timed:
            self.timed.add(name)
            self.deadline = time.monotonic() + records[name]["seconds"]
        self.outcome.cut_short.add(name)  # until it is judged
        mark = judge(name, records[name], self.ask)
        self.outcome.cut_short.remove(name)
        self.outcome.marks.append((self.cell, mark))
        if timed:
            self.deadline = time.monotonic() + left
        return mark

    def ask(self, request: str, details: dict[str, Any]) -> Any:
        self.send(request, details)
        kind, content = self.receive()
        if kind != "report":
            raise _Abandoned
        return content

    def send(self, *message: Any) -> None:
        self.connection.send_bytes(json.dumps(message).encode())

    def receive(self) -> tuple[str, Any]:
        self.enforce()
        while not self.connection.poll(0.05):
            self.enforce()
        kind, content = json.loads(self.connection.recv_bytes(_LONGEST_MESSAGE))
        if kind == "cell":
            self.cell = self.cells[content]
            self.warned = False
            self.timed = set()
            self.deadline = time.monotonic() + self.limits.seconds
        elif kind == "error":
            self.outcome.errors[self.cell] = str(content[0]), str(content[1])
        return kind, content

    def enforce(self) -> None:
        if not self.process.is_alive():
            raise EOFError
        used = 0
        for member in self.family():
            with contextlib.suppress(psutil.Error):
                used += member.memory_info().rss
        if used > self.limits.gigabytes * 1e9:
            raise _Ended(f"It used over {self.limits.gigabytes:g} GB. --memory allows it more.")
        if time.monotonic() > self.deadline:
            self.outcome.interrupted |= not self.timed
            if self.warned or sys.platform == "win32":  # which cannot interrupt one process
                raise _Ended("It took too long.")
            os.kill(self.process.pid, signal.SIGINT)
            self.deadline, self.warned = time.monotonic() + _GRACE_SECONDS, True

    def family(self) -> list[psutil.Process]:
        try:
            head = psutil.Process(self.process.pid)
            return [head, *head.children(recursive=True)]
        except psutil.Error:
            return []

    def end(self) -> None:
        for member in self.family():
            with contextlib.suppress(psutil.Error):
                member.kill()
        with contextlib.suppress(OSError, AttributeError):  # those whose parent has gone
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.join()
        self.connection.close()
