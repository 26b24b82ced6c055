"""What a graded cell needs under nbgrader, which gives 0 to one that is slow or writes to stderr.

`rlnb handout --nbgrader` writes these names into notebooks, so they must stay.
"""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable

from IPython.core.interactiveshell import InteractiveShell

from rlnb.course.exercises import WRONG, Mark, mark, name_of

SECONDS_A_CELL = 25  # nbgrader allows 30


def stderr_to_stdout() -> None:
    """Until the running cell ends, what is written to stderr, such as a warning, goes to stdout."""
    shell = InteractiveShell.instance()
    stderr = sys.stderr

    def restore(_: object) -> None:
        sys.stderr = stderr
        shell.events.unregister("post_run_cell", restore)

    shell.events.register("post_run_cell", restore)
    sys.stderr = sys.stdout


class BackgroundMark:
    """Under nbgrader, starts `rlnb.mark(answer)` on a thread, and allows it so many seconds."""

    def __init__(self, answer: Callable[..., object], seconds: float) -> None:
        self._mark = Mark(name_of(answer), WRONG, f"It took over {seconds:g} s.")
        self._deadline = time.monotonic() + seconds
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(answer,), daemon=True)
        if "NBGRADER_EXECUTION" in os.environ:
            self._thread.start()
        else:  # nothing limits the cell, and a student can interrupt it
            self._mark = mark(answer)
            self._done.set()

    def wait(self) -> None:
        """Wait for the mark, but for no longer than one cell may take."""
        self._done.wait(min(SECONDS_A_CELL, self._deadline - time.monotonic()))

    def result(self) -> Mark:
        """The mark. An answer that runs out of time is stopped, or it would slow the next one."""
        if not self._done.wait(self._deadline - time.monotonic()):
            thread = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(SystemExit))
        return self._mark

    def _run(self, answer: Callable[..., object]) -> None:
        try:
            self._mark = mark(answer)
        except (Exception, SystemExit) as error:
            if time.monotonic() < self._deadline:
                self._mark = Mark(self._mark.exercise, WRONG, f"It raised {error!r}")
        finally:
            self._done.set()
