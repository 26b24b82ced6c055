"""The dashboard's widgets, and where they go. What they do is in `dashboard.py`."""

from collections.abc import Callable

import ipywidgets as widgets

from rlnb.lab.cells import close_widgets
from rlnb.lab.controls import Control
from rlnb.lab.page import SeenBox
from rlnb.lab.screen import Screen

SPEEDS = 100, 1000, 3000, 10_000
_BUTTONS = {
    "start": ("play", "Train"),
    "pause": ("pause", "Stop training for now"),
    "step": ("step-forward", "Do one iteration, and show its numbers"),
    "reset": ("undo", "Start again untrained, with the settings as they are now"),
    "fork": ("code-fork", "Copy this agent, and train both"),
    "drop": ("times", "Take this agent off the dashboard"),
    "save": ("save", "Write this agent to a new file"),
    "code": ("code", "Show the code that repeats this run"),
}


class Panel:
    def __init__(
        self,
        screen: Screen,
        controls: dict[str, Control],
        speed: float | None,
        threaded: bool,
        on_seen: Callable[[bool], None],
    ) -> None:
        narrow = {"width": "auto"}
        self.buttons = {
            name: widgets.Button(description=name.title(), icon=icon, tooltip=tip, layout=narrow)
            for name, (icon, tip) in _BUTTONS.items()
        }
        self.buttons["start"].button_style = "primary"
        # Without a thread, the browser keeps time: each tick of this widget trains for a moment.
        self.ticker = widgets.Play(max=10**9, interval=20, show_repeat=False, layout=narrow)
        self.playing = "playing" if self.ticker.has_trait("playing") else "_playing"
        speeds = [(f"{n:,g} steps/s", n) for n in sorted({*SPEEDS, speed or SPEEDS[0]})]
        self.speed = widgets.Dropdown(
            options=[*speeds, ("full speed", 0)], value=speed or 0, layout=narrow
        )
        self.chooser = widgets.ToggleButtons(style={"button_width": "auto"})
        self.status, self.message = widgets.HTML(), widgets.HTML(layout={"overflow": "auto"})
        self.status.add_class("rlnb-status")

        main = [c for c in controls.values() if c.kind == "scalar"]
        rest = [c for c in controls.values() if c.kind != "scalar"]
        columns = {
            "grid_template_columns": "repeat(auto-fill, minmax(30em, 1fr))",
            "grid_gap": "0 1.5em",
        }
        more = widgets.Accordion([widgets.GridBox(rest, layout=columns)], selected_index=None)
        more.set_title(0, "More settings")
        start, pause, *others = self.buttons.values()
        wrapping = {"flex_flow": "row wrap"}
        self._hidden = [self.ticker] if threaded else [start, pause]
        self.root = SeenBox(
            [
                widgets.HBox(
                    [
                        *([start, pause] if threaded else [self.ticker]),
                        *others,
                        self.speed,
                        self.chooser,
                    ],
                    layout=wrapping,
                ),
                self.status,
                screen.curves,
                screen.values,
                widgets.HBox(
                    [
                        widgets.VBox([screen.policy, screen.caption], layout={"width": "370px"}),
                        widgets.GridBox(main, layout=columns | {"flex": "1 1 30em"}),
                    ],
                    layout=wrapping,
                ),
                more,
                self.message,
            ],
            on_seen,
            layout={"max_width": "1000px"},
        ).add_class("rlnb-dashboard")

    def close(self) -> None:
        close_widgets(self.root, *self._hidden, *self.buttons.values())
