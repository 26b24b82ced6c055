"""The process in which a notebook runs while it is marked. It is never told a right answer.

Its `rlnb.mark` asks the marking process, which sends arguments to try and judges what comes back.
Messages are JSON, as unpickling would let a notebook run code in the marking process.
"""

import importlib
import json
import os
import signal
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from rlnb.course import exercises
from rlnb.course.attempts import perform
from rlnb.course.installers import InstallerGuard

_results: dict[str, str] = {}
_when_wrong: dict[str, dict[str, Any]] = {}  # the notebook's names, as each wrong answer had them


class _Shell(InteractiveShell):
    guard: InstallerGuard
    system = InteractiveShell.system_raw  # `!` then starts its command where the guard sees it

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> Any:
        if magic_name in ("bash", "sh", "script"):  # these send their commands through a pipe
            self.guard.check_command(cell)
        return super().run_cell_magic(magic_name, line, cell)

    def enable_gui(self, gui: Any = None) -> None:
        """`%matplotlib inline` calls this, and there is no screen."""

    def ask_exit(self) -> None:
        raise SystemExit("it called exit()")


def silence() -> None:
    for stream in 0, 1, 2:
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)


def run(connection: Connection, cells: list[str], scratch: Path, folder: Path) -> None:
    """Runs the cells in `folder`, which is inside `scratch / "files"`."""

    def send(*message: Any) -> None:
        connection.send_bytes(json.dumps(message).encode())

    def mark(answer: Callable[..., Any]) -> exercises.Mark:
        send("mark", name := exercises.name_of(answer))
        while (message := json.loads(connection.recv_bytes()))[0] != "marked":
            send("report", perform(answer, *message))
        found = exercises.Mark(*message[1])
        _results[name] = found.result
        if found.result == exercises.WRONG:
            _when_wrong[name] = dict(shell.user_ns)
        return found

    def watch_files(event: str, arguments: tuple[Any, ...]) -> None:
        path = arguments[0] if event == "open" else None
        if isinstance(path, str | os.PathLike) and os.path.abspath(path).startswith(files):
            opened.add(path)

    silence()
    if hasattr(os, "setsid"):
        os.setsid()  # so that whatever it starts can be ended with it
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(folder)
    os.environ |= {"MPLBACKEND": "agg", "IPYTHONDIR": str(scratch)}
    sys.argv[1:] = []
    sys.path.insert(0, "")  # a kernel imports from the folder that it is in
    exercises.mark = mark  # which is where `rlnb.mark` looks
    shell = _Shell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.guard = InstallerGuard(scratch / "installers")
    files = str(scratch / "files")
    opened: set[object] = set()
    sys.addaudithook(watch_files)

    for number, cell in enumerate(cells):
        if not cell:
            continue
        send("cell", number)
        importlib.invalidate_caches()  # the last cell may have written a module a moment ago
        result = shell.run_cell(cell)
        if error := result.error_before_exec or result.error_in_exec:
            send("error", [type(error).__name__, str(error)[:1000]])
    send("done", {"declared": exercises.declared, "used_files": bool(opened)})
    connection.poll(None)  # until it is ended, with any process that it has left


def mark_at_the_end(name: str, defined: dict[str, Any], if_unmarked: bool) -> None:
    """Marks an answer that was written or corrected below its mark or, if asked, has no mark."""
    result = _results.pop(name, None)  # the cells may run a second time
    before = _when_wrong.pop(name, {})
    if result == exercises.WRONG:
        changed = [key for key, value in before.items() if defined.get(key) is not value]
        due = callable(defined.get(name)) and any(not key.startswith("_") for key in changed)
    else:
        due = result == exercises.UNANSWERED or (if_unmarked and result is None)
    if due and name in defined:
        exercises.mark(defined[name])
        _results.pop(name, None)
