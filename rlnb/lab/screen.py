"""Keeps the page up to date. Each part is redrawn only as often as its share of the time allows."""

import contextlib
import time
from collections.abc import Iterator, Sequence

import ipywidgets

from rlnb.lab import differences, subjects
from rlnb.lab.channel import Channel
from rlnb.lab.clip import Clip
from rlnb.lab.curves import Curves, described_lines
from rlnb.lab.events import events_of
from rlnb.lab.grid_map import grid_map
from rlnb.lab.roster import Roster
from rlnb.scripting import script
from rlnb.views.page import Still

_SECONDS_BETWEEN_CLIPS = 2


class Throttle:
    """Lets a job take this share of the time, and come round no sooner than `gap` seconds."""

    def __init__(self, share: float, gap: float) -> None:
        self._share = share
        self._gap = gap
        self._last = 0.0  # when the job last began
        self._cost = 0.0  # and how many seconds it took

    def is_due(self, spare_time: bool) -> bool:
        share = min(10 * self._share, 0.3) if spare_time else self._share
        return time.perf_counter() > self._last + max(self._gap, min(self._cost / share, 20))

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        """The block in which to do the job."""
        is_first = not self._last
        self._last = time.perf_counter()
        yield
        if not is_first:  # which also loads and compiles, and so tells nothing of the next
            self._cost = time.perf_counter() - self._last


class Screen:
    """The agents' names, curves, events and pictures, the open tab, and a message."""

    def __init__(self, roster: Roster, panels: Sequence[str] | None) -> None:
        self.roster = roster
        self.curves = Curves(roster.selected, panels)
        self.channel = Channel()
        self.clip = Clip(self.channel)
        self._still: Still | None = None
        self._tab = "settings"
        self._message_kind = ""
        self._curves_throttle = Throttle(share=0.02, gap=0.35)
        self._clip_throttle = Throttle(share=0.012, gap=0)
        self._map_throttle = Throttle(share=0.01, gap=0.3)
        self._still_throttle = Throttle(share=0.005, gap=15)
        self.open_tab(self._tab)

    # ---- What the user asks for ----

    def open_tab(self, name: str) -> None:
        self._tab = name
        self.channel.show("tab", name)

    def say(self, html: str, kind: str = "remark") -> None:
        """Show a message in place of the last: a "remark", an "error" or why there is a "pause"."""
        self._message_kind = kind
        self.channel.show("message", {"html": html, "kind": kind} if html else None)

    def clear_error(self) -> None:
        if self._message_kind == "error":
            self.say("")

    # ---- What follows the agents ----

    def refresh(self, spare_time: bool) -> None:
        """In training, do whatever is due. There is `spare_time` when that is held to a speed."""
        if self._curves_throttle.is_due(spare_time):
            with self._curves_throttle.timing():
                self.draw_agents()
        if self._map_throttle.is_due(spare_time):
            self.draw_map()
        has_rested = time.perf_counter() > self.clip.ended + _SECONDS_BETWEEN_CLIPS
        if self.clip.is_missing or (has_rested and self._clip_throttle.is_due(spare_time)):
            with self._clip_throttle.timing():
                self.clip.record(subjects.example(self.roster.shown))
        if self._still_throttle.is_due(spare_time=False):
            self._update_still()

    def tidy(self) -> bool:
        """Bring the slower pictures up to date by a slice. True if there is more to do."""
        if not self.clip.is_under_way:
            self.draw_map()
        more = self.clip.record(subjects.example(self.roster.shown))
        if not more:
            self._update_still()
        return more

    def draw_agents(self) -> None:
        """Their names, their curves and their timeline."""
        roster = self.roster
        agents = [
            {
                "key": subjects.key_of(subject),
                "name": roster.name(subject),
                "differences": differences.from_the_first(roster, subject),
                "lines": described_lines(roster, subject),
            }
            for subject in roster.agents
        ]
        owner = roster.owner
        shown = {
            "key": subjects.key_of(owner),
            "colour": roster.lines(owner)[0].colour,
            "step": roster.shown.steps,
            "isPast": roster.past is not None,
        }
        self.channel.show("agents", {"agents": agents, "shown": shown})
        self.channel.show("curves", self.curves.description(roster))
        self.channel.show("events", [event._asdict() for event in events_of(roster)])

    def draw_map(self) -> None:
        with self._map_throttle.timing():
            self.channel.show("map", grid_map(subjects.run_of(self.roster.shown)))

    def draw_open_tab(self) -> None:
        """These two take time to work out, so they follow the agents only while they are open."""
        tab = self._tab
        self.channel.show("code", script(self.roster.shown) if tab == "code" else None)
        self.channel.show(
            "differences", differences.table(self.roster) if tab == "agents" else None
        )

    # ---- The picture in a saved notebook ----

    def display(self, widget: ipywidgets.Widget, words: str) -> None:
        self._still = Still(widget, lambda: self.curves.png(self.roster), words)

    def _update_still(self) -> None:
        with self._still_throttle.timing():
            if self._still:
                self._still.update()
