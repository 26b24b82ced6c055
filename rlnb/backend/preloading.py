"""In a notebook, loads TensorFlow between two cells, while the reader reads."""

import contextlib
import importlib
import sys
import threading
from typing import Any


def load_after_this_cell() -> None:
    """The next cell waits for it, as two threads that import the same packages can fail."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        return
    thread = threading.Thread(target=_load, name="rlnb-loading", daemon=True)
    events = shell.events  # type: ignore[union-attr]

    def start(_: Any) -> None:
        events.unregister("post_run_cell", start)
        events.register("pre_run_cell", wait)
        thread.start()

    def wait(_: Any) -> None:
        thread.join()
        events.unregister("pre_run_cell", wait)

    events.register("post_run_cell", start)


def _load() -> None:
    with contextlib.suppress(Exception):  # the first agent will meet it again, and report it
        importlib.import_module("rlnb.loading")
