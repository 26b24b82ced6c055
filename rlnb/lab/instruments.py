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
from rlnb.views.curve_data import Series, short_title_of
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
    """A widget that a script draws in the browser, from what its `channel` carries.

    No trait of its own may change once it is made, as the page might never hear of that.
    """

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
    """Curves to hover over, zoom and click.

    The listener gets `panels` when the user chooses curves, or a `key` and a `step` for a click.
    """

    def __init__(self, listener: Callable[..., object]) -> None:
        super().__init__("chart", "rlnb-curves", listener, _plotly())

    def draw(
        self,
        series: Sequence[tuple[str, Series]],
        panels: Sequence[str],
        choices: Sequence[str],
        cursor: int | None,
    ) -> None:
        """Each series comes with the key by which a click names it. `cursor` is a step to mark."""
        runs = [
            {
                "key": key,
                "name": _for_plotly(each.name),
                "colour": to_hex(each.colour),
                "curves": [each.curve(name).rows().tolist() for name in panels],
                "marks": [(mark.step, _for_plotly(mark.words)) for mark in each.marks],
            }
            for key, each in series
        ]
        titles = [_for_plotly(short_title_of(name)) for name in panels]
        about = {"panels": panels, "titles": titles, "choices": choices, "cursor": cursor}
        self._show(about | {"runs": runs})


def _for_plotly(words: str) -> str:
    """Text that stays text, though Plotly reads it as HTML."""
    return html.escape(words, quote=False)


class Map(_Instrument):
    """A gridworld's learned and exact values, with cells that the user can paint.

    The listener gets the `row`, the `column` and the new `letter` of a cell that is clicked.
    """

    def __init__(self, listener: Callable[..., object]) -> None:
        super().__init__("map", "rlnb-map", listener)

    def draw(
        self,
        world: Gridworld,
        grids: dict[str, tuple[np.ndarray, np.ndarray]],
        limits: tuple[float, float],
    ) -> None:
        """Draw a map for each title in `grids`, from its values and its policy."""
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
        """Show some HTML, or with "" nothing. With `alert`, the page scrolls it into view."""
        self.value = value
        if alert:
            self._alerts += 1
        self._show({"html": value, "alerts": self._alerts})
