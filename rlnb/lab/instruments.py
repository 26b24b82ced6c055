"""The widgets that run code in the browser. Each has a script of its name beside this file."""

import base64
import functools
import html
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import numpy as np
import traitlets
from matplotlib.colors import to_hex
from plotly.offline import get_plotlyjs

from rlnb.envs.gridworld import Gridworld
from rlnb.views.curves import title_of
from rlnb.views.live import Series
from rlnb.views.maps import MOST_DETAILED_CELLS, cell_colours, cell_labels
from rlnb.views.playback import png

_ARROWS = "↑→↓←"
_BRUSHES = {"#": "wall", "X": "pit", "G": "reward", "C": "cliff", ".": "floor"}


def _script(name: str) -> str:
    return Path(__file__).with_name(f"{name}.js").read_text(encoding="utf-8")


@functools.cache
def _plotly() -> str:
    """Plotly as a module. It comes from its Python package, so nothing is fetched from the web."""
    return f"const module = {{exports: {{}}}};\n{get_plotlyjs()};\nexport default module.exports;"


class Channel(ipywidgets.Widget):
    """Carries all that an instrument and its script tell each other.

    anywidget gives a script 2 s to load. On a busy machine even a small one takes longer, and then
    its widget drops every later update, in silence. A plain widget has no such deadline.
    """

    shown = traitlets.Unicode("null").tag(sync=True)  # as JSON, which is the quickest to send
    library = traitlets.Unicode().tag(sync=True)  # JavaScript that the script loads for itself


class _Instrument(anywidget.AnyWidget):
    """No trait of its own may change once it is made, as the page might never hear of that."""

    channel_id = traitlets.Unicode().tag(sync=True)

    def __init__(
        self, script: str, css_class: str, listener: Callable[..., object], library: str = ""
    ) -> None:
        self._esm = _script(script) + _script("instrument")
        self.channel = Channel(library=library)
        self.channel.on_msg(lambda _, content, __: listener(**content))
        super().__init__(channel_id=self.channel.model_id, _dom_classes=[css_class])

    @property
    def shown(self) -> str:
        return self.channel.shown

    def _show(self, content: dict[str, Any]) -> None:
        self.channel.shown = json.dumps(content)


class Chart(_Instrument):
    """Curves to hover over, zoom and click. It tells of `panels`, or of a `key` and a `step`."""

    def __init__(self, listener: Callable[..., object]) -> None:
        super().__init__("chart", "rlnb-curves", listener, _plotly())

    def draw(
        self,
        series: Sequence[tuple[str, Series]],
        panels: Sequence[str],
        choices: Sequence[str],
        cursor: int | None,
    ) -> None:
        # Plotly reads its texts as HTML.
        runs = [
            {
                "key": key,
                "name": html.escape(each.name, quote=False),
                "colour": to_hex(each.colour),
                "curves": [curve.tolist() for curve in each.curves(panels)],
                "marks": [(step, html.escape(words, quote=False)) for step, words in each.marks()],
            }
            for key, each in series
        ]
        titles = [html.escape(title_of(name).split(":")[0], quote=False) for name in panels]
        about = {"panels": panels, "titles": titles, "choices": choices, "cursor": cursor}
        self._show(about | {"runs": runs})


class Map(_Instrument):
    """A gridworld's learned and exact values. It tells of a `row`, a `column` and a `letter`."""

    def __init__(self, listener: Callable[..., object]) -> None:
        super().__init__("map", "rlnb-map", listener)

    def draw(
        self,
        world: Gridworld,
        grids: dict[str, tuple[np.ndarray, np.ndarray]],
        limits: tuple[float, float],
    ) -> None:
        """`grids` has values and a policy for each title."""
        height, width = world.cells.shape
        is_large = world.cells.size > MOST_DETAILED_CELLS
        drawn: dict[str, object] = {}
        for title, (values, policy) in grids.items():
            colours = (255 * cell_colours(world, values, limits)).round().astype(np.uint8)
            if is_large:
                drawn[title] = base64.b64encode(png(colours.reshape(height, width, 3))).decode()
            else:
                drawn[title] = _cells(world, values, policy, colours)
        content = {"width": width, "height": height, "grids": drawn, "brushes": _BRUSHES}
        if is_large:
            content["letters"] = world.text().replace("\n", "")
        self._show(content)


def _cells(
    world: Gridworld, values: np.ndarray, policy: np.ndarray, colours: np.ndarray
) -> list[tuple[str, str, str, list[int]]]:
    """The letter, the arrow, the value and the colour of each cell."""
    live = np.isin(world.cells.ravel(), [*".S"])
    arrows = [_ARROWS[a] if is_live else "" for a, is_live in zip(policy, live, strict=True)]
    labels = cell_labels(world, values)
    return list(zip(world.cells.flat, arrows, labels, colours.tolist(), strict=True))


class Message(_Instrument):
    """HTML that the user can close."""

    def __init__(self) -> None:
        super().__init__("message", "rlnb-message", lambda: self.show(""))
        self.value = ""
        self._alerts = 0

    def show(self, value: str, alert: bool = False) -> None:
        """With `alert`, the page scrolls it into view."""
        self.value = value
        self._alerts += alert
        self._show({"html": value, "alerts": self._alerts})
