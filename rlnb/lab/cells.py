"""Cleans up after a cell that is run again. ipywidgets holds every widget until it is closed."""

from collections.abc import Callable, Iterator
from typing import Any

from rlnb.views.progress import ipython_shell

_shown: dict[Any, tuple[Any, list[Any]]] = {}  # by cell: which run of it, and its widgets


def running_cell() -> tuple[Any, Any]:
    """Which cell is running, by its id or else its code, and which run of it this is."""
    request = getattr(ipython_shell(), "parent_header", None) or {}
    cell = request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code")
    return cell, request.get("header", {}).get("msg_id")


def after_each_cell(act: Callable[..., None]) -> None:
    events = getattr(ipython_shell(), "events", None)
    if events and act not in events.callbacks["post_run_cell"]:
        events.register("post_run_cell", act)


def close_on_rerun(widget: Any) -> None:
    cell, execution = running_cell()
    if cell is None:
        return
    if cell in _shown and _shown[cell][0] != execution:
        close_widgets(*_shown.pop(cell)[1])
    _shown.setdefault(cell, (execution, []))[1].append(widget)


def close_widgets(*tops: Any) -> None:
    for widget in [part for top in tops for part in _parts(top)]:
        widget.unobserve_all()
        widget.close()
        widget._msg_callbacks.callbacks.clear()  # noqa: SLF001
        if hasattr(widget, "_click_handlers"):
            widget._click_handlers.callbacks.clear()  # noqa: SLF001


def _parts(widget: Any) -> Iterator[Any]:
    yield widget
    own = [getattr(widget, name, None) for name in ("layout", "style", "channel")]
    for part in *getattr(widget, "children", ()), *filter(None, own):
        yield from _parts(part)
