"""The dashboard's widgets, and where they go. What they do is in `dashboard.py`."""

from collections.abc import Callable

import ipywidgets as widgets

from rlnb.lab.controls import Control, showing
from rlnb.lab.instruments import Message
from rlnb.lab.roster import Roster
from rlnb.lab.screen import Screen
from rlnb.lab.subjects import Subject, has_memory, run_of
from rlnb.lab.trainer import PauseCondition
from rlnb.populations.population import Population
from rlnb.training.inspecting import curve_names
from rlnb.views.cells import close_widgets
from rlnb.views.markup import text
from rlnb.views.page import SeenBox

SPEEDS = 100, 1000, 3000, 10_000
_BUTTONS = {
    "start": ("play", "Train"),
    "pause": ("pause", "Stop training for now"),
    "step": ("step-forward", "Do one iteration, and show its numbers"),
    "reset": ("refresh", "Start again untrained, with the settings as they are now"),
    "undo": ("undo", "Take back the last Reset or Drop"),
    "fork": ("code-fork", "Copy this agent, and train both"),
    "drop": ("times", "Take this agent off the dashboard"),
    "clear_memory": ("eraser", "Forget the stored steps, and keep what has been learned"),
    "save": ("save", "Write this agent to a new file"),
    "code": ("code", "Show the code that repeats this run"),
}
_IN_THE_PAST = {
    "step_there": ("Step from here", "Do the iteration that came next, and show its numbers"),
    "branch": ("Branch from here", "Train on from this moment, beside the others"),
    "now": ("Back to now", "Leave this moment"),
}
_BREAKPOINTS = {
    "": "no breakpoint",
    "loss_jump": "pause if the loss jumps",
    "q_too_large": "pause if Q is too large",
    "first_reward": "pause at a reward",
}


class Panel:
    """The buttons, menus and messages of a dashboard, laid out in `root` round its pictures."""

    def __init__(
        self,
        subject: Subject,
        screen: Screen,
        controls: dict[str, Control],
        speed: float | None,
        threaded: bool,
        on_seen: Callable[[bool], None],
    ) -> None:
        narrow = {"width": "auto"}
        self.buttons = {
            name: widgets.Button(
                description=name.replace("_", " ").capitalize(),
                icon=icon,
                tooltip=tip,
                layout=narrow,
            )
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
        has_q = "mean_q" in curve_names(run_of(subject))
        self._offered = [(x, k) for k, x in _BREAKPOINTS.items() if has_q or k != "q_too_large"]
        self.breakpoint = widgets.Dropdown(options=self._offered, layout=narrow)
        self.breakpoint.layout.display = "none" if isinstance(subject, Population) else None
        self.status = widgets.HTML().add_class("rlnb-status")
        self.message = Message()
        self._kind = ""  # of that message

        of_the_task = [c for c in controls.values() if c.is_of_the_task]
        of_the_agent = [c for c in controls.values() if not c.is_of_the_task]
        main = [c for c in of_the_agent if c.kind == "scalar"]
        rest = [c for c in of_the_agent if c.kind != "scalar"]
        columns = {
            "grid_template_columns": "repeat(auto-fill, minmax(30em, 1fr))",
            "grid_gap": "0 1.5em",
        }
        more = widgets.Accordion([widgets.GridBox(rest, layout=columns)], selected_index=None)
        more.set_title(0, "More settings")
        if of_the_task:
            more.children += (widgets.GridBox(of_the_task, layout=columns),)
            more.set_title(1, "The task and its reward")
        start, pause, *others = self.buttons.values()
        wrapping = {"flex_flow": "row wrap"}
        self._hidden = [self.ticker] if threaded else [start, pause]
        there = {
            name: widgets.Button(description=words, tooltip=tip, layout=narrow)
            for name, (words, tip) in _IN_THE_PAST.items()
        }
        self.buttons |= there
        self._moment = widgets.HTML()
        self._past = widgets.HBox([self._moment, *there.values()], layout=wrapping)
        self._past.add_class("rlnb-past")
        self.root = SeenBox(
            [
                widgets.HBox(
                    [
                        *([start, pause] if threaded else [self.ticker]),
                        *others,
                        self.speed,
                        self.breakpoint,
                        self.chooser,
                    ],
                    layout=wrapping,
                ),
                self.status,
                self._past,
                self.message,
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
            ],
            on_seen,
            layout={"max_width": "1000px"},
        ).add_class("rlnb-dashboard")

    def on_click(self, button: str, act: Callable[[], None]) -> None:
        self.buttons[button].on_click(lambda _: act())

    def on_ticker(self, tick: Callable[[], None], played: Callable[[bool], None]) -> None:
        """Call `tick` at each tick of the browser's clock, and `played` as it starts or stops."""
        self.ticker.observe(lambda _: tick(), "value")
        self.ticker.observe(lambda change: played(change["new"]), self.playing)

    def set_ticking(self, ticking: bool) -> None:
        setattr(self.ticker, self.playing, ticking)

    def say(self, html: str, kind: str = "remark") -> None:
        """Show a message in place of the last. `clear` and `is_saying` know it by its `kind`."""
        self.message.show(html, alert=bool(html))
        self._kind = kind

    def is_saying(self, *kinds: str) -> bool:
        return bool(self.message.value) and self._kind in kinds

    def clear(self, *kinds: str) -> None:
        if self.is_saying(*kinds):
            self.say("")

    def show_state(self, status: str, running: bool) -> None:
        self.status.value = status
        self.buttons["start"].disabled = running
        self.buttons["pause"].disabled = not running

    def show_choices(self, roster: Roster, selected: Subject) -> None:
        with showing():
            self.chooser.options = [roster.name(agent) for agent in roster.agents]
            self.chooser.value = roster.name(selected)
        for widget in self.chooser, self.buttons["drop"]:
            widget.layout.display = None if len(roster.agents) > 1 else "none"
        self.buttons["clear_memory"].layout.display = None if has_memory(selected) else "none"
        self.buttons["undo"].layout.display = None if roster.can_undo else "none"

    def show_breakpoint(self, condition: PauseCondition) -> None:
        own = [("pause on your condition", condition)] if callable(condition) else []
        options = (*self._offered, *own)
        with showing():
            if options != self.breakpoint.options:
                self.breakpoint.options = options
            self.breakpoint.value = condition or ""

    def show_past(self, moment: str | None) -> None:
        self._moment.value = text(f"You are looking at {moment}.", "font-weight:600")
        self._past.layout.display = None if moment else "none"

    def close(self) -> None:
        close_widgets(self.root, *self._hidden, *self.buttons.values())
