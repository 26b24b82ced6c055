"""What `learn` and `LivePlot` show as they run: live curves in a notebook, a bar in a terminal."""

import math
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure
from tqdm import tqdm

from rlnb.backend.interrupts import remembered_interrupt
from rlnb.views.figure import png_of


class Monitor:
    """Is told how much of some work is done. This base class shows nothing but printed lines."""

    def update(self, done: int) -> None:
        pass

    def close(self, done: int) -> None:
        pass

    def print(self, line: str) -> None:
        print(line, flush=True)


class ProgressBar(Monitor):
    """A bar in a terminal, followed by what `status` says. With no total, it is a count."""

    def __init__(
        self, total: int | None, unit: str, status: Callable[[], str], waiting: str
    ) -> None:
        # A log file gets a line now and then, not ten a second.
        interval = 0.1 if sys.stderr.isatty() else 5
        self._bar = tqdm(
            total=total,
            mininterval=interval,
            unit=f" {unit}",
            unit_scale=total is not None and total >= 10_000,
            postfix=waiting or None,
        )
        self._total = math.inf if total is None else total
        self._status = status

    def update(self, done: int) -> None:
        self._bar.set_postfix_str(self._status(), refresh=False)
        self._bar.update(min(done, self._total) - self._bar.n)

    def close(self, done: int) -> None:
        self.update(done)
        self._bar.close()

    def print(self, line: str) -> None:
        tqdm.write(line)


class LiveCurves(Monitor):
    """Redraws one picture in place. It needs no widget, so the last one stays in the saved file."""

    def __init__(self, draw: Callable[[], Figure], waiting: str) -> None:
        from IPython.display import display

        self._draw = draw
        self._due = 0.0
        self._handle: Any = display({"text/plain": waiting}, raw=True, display_id=True)
        if not waiting:
            self.update(0)

    def update(self, done: int) -> None:
        if time.perf_counter() >= self._due:
            self.close(done)

    def close(self, done: int) -> None:
        started = time.perf_counter()
        with remembered_interrupt():
            figure = self._draw()
            bundle = {"image/png": png_of(figure), "text/plain": figure.get_suptitle()}
            self._handle.update(bundle, raw=True)
        now = time.perf_counter()
        self._due = now + max(0.3, 4 * (now - started))  # drawing takes a fifth of the time at most


def ipython_shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def in_notebook() -> bool:
    return hasattr(ipython_shell(), "kernel")


def choose_monitor(
    total: int | None,
    unit: str,
    status: Callable[[], str],
    draw: Callable[[], Figure],
    waiting: str = "",
) -> Monitor:
    """Live curves in a notebook, or else a bar. `waiting` is shown until the first update."""
    if not in_notebook():
        return ProgressBar(total, unit, status, waiting)
    # From another thread, output would land in whichever cell happens to be running.
    in_cell = threading.current_thread() is threading.main_thread()
    return LiveCurves(draw, waiting) if in_cell else Monitor()
