"""The process in which a notebook runs while it is marked. It is never told a right answer.

Its `rlnb.mark` asks the marking process, which sends arguments to try and judges what comes back.
Messages are JSON, as unpickling would let a notebook run code in the marking process.
"""

import json
import os
import signal
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from rlnb.course import exercises
from rlnb.course.attempts import perform

_results: dict[str, str] = {}


class _Shell(InteractiveShell):
    def enable_gui(self, gui: Any = None) -> None:
        """`%matplotlib inline` calls this, and there is no screen."""

    def ask_exit(self) -> None:
        raise SystemExit("it called exit()")


def silence() -> None:
    for stream in 0, 1, 2:
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)


def run(connection: Connection, cells: list[str], folder: str) -> None:
    def send(*message: Any) -> None:
        connection.send_bytes(json.dumps(message).encode())

    def mark(answer: Callable[..., Any]) -> exercises.Mark:
        send("mark", name := exercises.name_of(answer))
        while (message := json.loads(connection.recv_bytes()))[0] != "marked":
            send("report", perform(answer, *message))
        _results[name] = (found := exercises.Mark(*message[1])).result
        return found

    silence()
    if hasattr(os, "setsid"):
        os.setsid()  # so that whatever it starts can be ended with it
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(folder)
    os.environ |= {"MPLBACKEND": "agg", "IPYTHONDIR": folder}
    sys.argv[1:], exercises.mark = [], mark  # which is where `rlnb.mark` looks
    shell = _Shell.instance(config=Config(HistoryManager={"enabled": False}))
    for number, cell in enumerate(cells):
        send("cell", number)
        result = shell.run_cell(cell) if cell else None
        if result and (error := result.error_before_exec or result.error_in_exec):
            send("error", [type(error).__name__, str(error)[:1000]])
    send("done", exercises.declared)
    connection.poll(None)  # until it is ended, with any process that it has left


def mark_at_the_end(name: str, defined: dict[str, Any], lost: bool) -> None:
    """An answer whose `rlnb.mark` line is lost, or that was written below a blank one's."""
    if name in defined and _results.get(name) == (None if lost else exercises.UNANSWERED):
        exercises.mark(defined[name])
