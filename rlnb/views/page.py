"""Keeps the dashboard in touch with the browser's page, which can be reloaded at any time."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as widgets

from rlnb.views.markup import picture, remark
from rlnb.views.progress import ipython_shell

_STILL = (
    "This is only a picture. Run this cell to bring it to life. If that does not, install "
    "anywidget where Jupyter itself runs, and start Jupyter again."
)


class SeenBox(widgets.VBox):
    """Calls `on_seen(True)` when a page shows it, and `on_seen(False)` when none does any more."""

    def __init__(
        self, children: Sequence[widgets.Widget], on_seen: Callable[[bool], None], **more: Any
    ) -> None:
        self._on_seen: Callable[[bool], None] | None = None
        super().__init__(children, _view_count=0, **more)  # a number here has the browser count
        self._on_seen = on_seen
        self.observe(lambda change: on_seen(change["new"] > 0), "_view_count")

    def get_state(self, key: Any = None, drop_defaults: bool = False) -> dict[str, Any]:
        # A page that is reloaded does not say goodbye, but its successor asks for all the state.
        if key is None and self._on_seen:
            self._view_count = 0
            self._on_seen(False)
        return super().get_state(key, drop_defaults)


def on_idle_interrupt(act: Callable[[], None]) -> None:
    """Have Interrupt call `act` while no cell runs, which is when ipykernel would ignore it."""
    if kernel := getattr(ipython_shell(), "kernel", None):
        kernel.saved_sigint_handler = lambda *_: asyncio.get_event_loop().call_soon_threadsafe(act)


class Still:
    """Displays a widget, with a picture that takes its place wherever the widget is not live.

    A saved notebook keeps the outputs but not the widget, for which Jupyter would show an error. So
    the picture is an output of its own, and a style sheet shows just one of the two.
    """

    def __init__(self, widget: widgets.Widget, draw: Callable[[], bytes], words: str) -> None:
        """`draw` gives the picture as a PNG. The widget is sent first, and does not wait for it."""
        from IPython.display import display

        self._draw = draw
        self._name = f"rlnb-{widget.model_id}"
        widget.add_class(self._name)
        view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
        display({"application/vnd.jupyter.widget-view+json": view, "text/plain": words}, raw=True)
        self._handle: Any = display(self._bundle(), raw=True, display_id=True)

    def update(self) -> None:
        if self._handle:
            self._handle.update(self._bundle(), raw=True)

    def _bundle(self) -> dict[str, Any]:
        png = self._draw()
        live = f".{self._name}"
        still = f".{self._name}-still"
        dead = f".jp-OutputArea-child:has(+ * {still}):not(:has({live}))"
        style = f"<style>body:has({live}) {still}, {dead} {{display:none !important}}</style>"
        body = f'<div class="{still[1:]}">{remark(_STILL)}{picture(png)}</div>'
        return {"text/html": style + body, "image/png": bytes(png), "text/plain": _STILL}
