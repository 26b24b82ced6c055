"""The widgets that run code in the browser. Each has a script of its name beside this file."""

import functools
import html
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
from matplotlib.colors import to_hex
from plotly.offline import get_plotlyjs

from rlnb.envs.gridworld import Gridworld
from rlnb.views.curves import title_of
from rlnb.views.live import Series
from rlnb.views.maps import cell_colours, cell_labels

_ARROWS = "↑→↓←"
_BRUSHES = {"#": "wall", "X": "pit", "G": "reward", "C": "cliff", ".": "floor"}


def _script(name: str) -> str:
    return Path(__file__).with_name(f"{name}.js").read_text(encoding="utf-8")


@functools.cache
def _with_plotly(name: str) -> str:
    """Plotly comes from its Python package, so that nothing is fetched from the internet."""
    return f"const module = {{exports: {{}}}};\n{get_plotlyjs()};\n{_script(name)}"


class _Instrument(anywidget.AnyWidget):
    shown = traitlets.Unicode("null").tag(sync=True)  # as JSON, which is the quickest to send

    def __init__(self, script: str, listener: Callable[..., Any]) -> None:
        self._esm = script
        super().__init__()
        self.on_msg(lambda _, content, __: listener(**content))


class Chart(_Instrument):
    """Curves to hover over, zoom and click. It tells of `panels`, or of a `key` and a `step`."""

    def __init__(self, listener: Callable[..., Any]) -> None:
        super().__init__(_with_plotly("chart"), listener)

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
        self.shown = json.dumps(about | {"runs": runs})


class Map(_Instrument):
    """A gridworld's learned and exact values. It tells of a `row`, a `column` and a `letter`."""

    def __init__(self, listener: Callable[..., Any]) -> None:
        super().__init__(_script("map"), listener)

    def draw(self, world: Gridworld, grids: dict[str, Any], limits: tuple[float, float]) -> None:
        """`grids` has values and a policy for each title."""
        live, drawn = np.isin(world.cells.ravel(), [*".S"]), {}
        for title, (values, policy) in grids.items():
            colours = (255 * cell_colours(world, values, limits)).round().astype(int).tolist()
            arrows = [_ARROWS[a] if x else "" for a, x in zip(policy, live, strict=True)]
            words = zip(world.cells.flat, arrows, cell_labels(world, values), strict=True)
            drawn[title] = [[*cell, colour] for cell, colour in zip(words, colours, strict=True)]
        self.shown = json.dumps(
            {"width": world.cells.shape[1], "grids": drawn, "brushes": _BRUSHES}
        )


class Message(anywidget.AnyWidget):
    """HTML that can be closed, and that scrolls into view when `alerts` goes up."""

    _esm = _script("message")
    value = traitlets.Unicode().tag(sync=True)
    alerts = traitlets.Int().tag(sync=True)
