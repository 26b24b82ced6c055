"""Keeps the dashboard in touch with the browser's page, which can be reloaded at any time."""

import asyncio
import io
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as widgets
from PIL import Image, ImageDraw, ImageOps

from rlnb.views.markup import BAD
from rlnb.views.progress import ipython_shell

_STILL = "This is only a picture. Run this cell to see the live dashboard."


class SeenBox(widgets.VBox):
    """Calls `on_seen(True)` when a page shows it, and `on_seen(False)` when none does any more."""

    def __init__(self, children: Sequence[Any], on_seen: Callable[[bool], None], **more: Any):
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


def still_picture(png: bytes) -> bytes:
    """The picture for a notebook that may not show widgets, with a line that says what to do."""
    image = ImageOps.expand(Image.open(io.BytesIO(png)), (0, 30, 0, 0), "white")
    ImageDraw.Draw(image).text((8, 6), _STILL, BAD, font_size=16)
    image.save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()
