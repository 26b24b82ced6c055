"""Cleans up after a cell that is run again. ipywidgets holds every widget until it is closed."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ipywidgets import Widget

from rlnb.views.progress import ipython_shell


class CellRun(NamedTuple):
    """One execution of a notebook's cell. Outside a notebook, both parts are None."""

    cell: str | None  # its id, or else its code
    execution: str | None

    def repeats(self, other: "CellRun") -> bool:
        """Whether this is another execution of the same cell."""
        same_cell = self.cell is not None and self.cell == other.cell
        return same_cell and self.execution != other.execution


_shown: dict[str, tuple[CellRun, list[Widget]]] = {}  # by cell: its last run, and what that made


def running_cell() -> CellRun:
    request = getattr(ipython_shell(), "parent_header", None) or {}
    cell = request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code")
    return CellRun(cell, request.get("header", {}).get("msg_id"))


def after_each_cell(act: Callable[..., None]) -> None:
    """Have IPython call `act` whenever a cell has run. Asking twice changes nothing."""
    events = getattr(ipython_shell(), "events", None)
    if events and act not in events.callbacks["post_run_cell"]:
        events.register("post_run_cell", act)


def close_on_rerun(widget: Widget) -> None:
    """Close this widget when the cell that is running is run again and makes another."""
    now = running_cell()
    if now.cell is None:
        return
    last, widgets = _shown.get(now.cell, (now, []))
    if now.repeats(last):
        close_widgets(*widgets)
        widgets = []
    _shown[now.cell] = now, [*widgets, widget]


def close_widgets(*tops: Widget) -> None:
    """Close these widgets and all inside them, and drop the callbacks that keep agents alive."""
    for widget in [part for top in tops for part in _parts(top)]:
        widget.unobserve_all()
        widget.close()
        widget._msg_callbacks.callbacks.clear()  # noqa: SLF001
        if hasattr(widget, "_click_handlers"):
            widget._click_handlers.callbacks.clear()  # noqa: SLF001


def _parts(widget: Widget) -> Iterator[Widget]:
    yield widget
    own = [getattr(widget, name, None) for name in ("layout", "style", "channel")]
    for part in *getattr(widget, "children", ()), *filter(None, own):
        yield from _parts(part)
