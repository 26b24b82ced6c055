"""The dashboard's pictures, each redrawn only as often as its share of the time allows."""

import contextlib
import time
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import ipywidgets as widgets

from rlnb.core.agent import Agent
from rlnb.lab import subjects
from rlnb.lab.instruments import Chart, Map
from rlnb.lab.page import Still
from rlnb.lab.roster import Roster
from rlnb.lab.subjects import Subject
from rlnb.training import evaluation, inspecting
from rlnb.training.run import Run
from rlnb.views.live import plot_series
from rlnb.views.markup import remark
from rlnb.views.playback import Playback

_CLIP_FRAMES = 60  # of the policy playing: a few seconds
_SLICE_SECONDS = 0.02  # a clip is recorded in slices, so that training never waits for long


class Share:
    """Lets a job take this share of the time, and come round no sooner than `gap` seconds."""

    def __init__(self, share: float, gap: float) -> None:
        self._share, self._gap, self._last, self._cost = share, gap, 0.0, 0.0

    def is_due(self, spare_time: bool) -> bool:
        share = min(10 * self._share, 0.3) if spare_time else self._share
        return time.perf_counter() > self._last + max(self._gap, min(self._cost / share, 20))

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        self._last = time.perf_counter()
        yield
        self._cost = time.perf_counter() - self._last


class Screen:
    def __init__(self, subject: Subject, panels: Any, on_chart: Any, on_map: Any) -> None:
        self._subject = subject  # whose figures are the choice of curves
        self._still: Still | None = None
        self.cursor: int | None = None  # the step that a line marks
        self.choose(panels)
        self.curves = Chart(on_chart)
        self.values = Map(on_map)
        fit = {"max_width": "100%", "max_height": "250px", "object_fit": "contain"}
        self.policy = widgets.Image(format="gif", layout=fit | {"display": "none"})
        self.caption = widgets.HTML(remark("The policy will play here once training starts."))
        self._shares = Share(0.02, 0.35), Share(0.02, 0), Share(0.015, 0.3), Share(0.005, 15)
        self._clip: Generator[Playback, None, None] | None = None
        self._clip_ended, self._can_play = 0.0, True
        self.draw_values(subject)

    def choose(self, panels: Sequence[str] | None) -> None:
        """None leaves the choice to the algorithm. It may name a figure before it reports one."""
        if panels is not None and (isinstance(panels, str) or not panels):
            raise ValueError(f"panels must be a list of names, such as ['loss']; got {panels!r}.")
        run = subjects.run_of(self._subject)
        known = inspecting.curve_names(run)
        for name in (x for x in panels or () if x not in known and run.history.figure_names()[1:]):
            raise ValueError(f"There is no curve {name!r}; there are {known}.")
        self._chosen = panels

    @property
    def panels(self) -> list[str]:
        # An algorithm that names no panels has some once it has reported its first figures.
        return list(self._chosen or inspecting.live_panels(subjects.run_of(self._subject)))

    def refresh(self, roster: Roster, subject: Subject, spare_time: bool) -> None:
        """Do whatever is due. There is `spare_time` when training is held to a speed."""
        curves, clip, values, still = self._shares
        if curves.is_due(spare_time):
            with curves.taken():
                self.draw_curves(roster)
        if values.is_due(spare_time) and inspecting.gridworld_of(subjects.run_of(subject)):
            self.draw_values(subject)
        if clip.is_due(spare_time) and time.perf_counter() > self._clip_ended + 2:
            with clip.taken():
                self.record(subjects.example(subject))
        if still.is_due(spare_time=False):
            self._update_still(roster)

    def tidy(self, roster: Roster, subject: Subject) -> bool:
        """Bring the slower pictures up to date by a slice. True if there is more to do."""
        if self._clip is None:
            self.draw_values(subject)
        if not (more := self.record(subjects.example(subject))):
            self._update_still(roster)
        return more

    def draw_curves(self, roster: Roster) -> None:
        self._subject = max(roster.agents, key=lambda subject: subject.steps)
        choices = dict.fromkeys(
            inspecting.curve_names(subjects.run_of(self._subject)) + self.panels
        )
        series = [(str(id(subject)), each) for subject, each in roster.series()]
        self.curves.draw(series, self.panels, [*choices], self.cursor)

    def draw_values(self, subject: Subject) -> None:
        if world := inspecting.gridworld_of(run := subjects.run_of(subject)):
            with self._shares[2].taken():
                self.values.draw(world, *inspecting.grid_values(run))

    def display(self, widget: Any, roster: Roster, words: str) -> None:
        self._still = Still(widget, self._png(roster), words)

    def _update_still(self, roster: Roster) -> None:
        with self._shares[3].taken():
            if self._still:
                self._still.update(self._png(roster))

    def _png(self, roster: Roster) -> bytes:
        series = [each for _, each in roster.series()]
        return plot_series(series, self.panels, self._subject.title)._repr_png_()  # type: ignore[attr-defined]

    def record(self, agent: Agent) -> bool:
        """Go on with the clip for a moment, and show it if that ends it. True if there is more."""
        if not self._can_play:
            return False
        self._clip = self._clip or evaluation.recording(Run.of(agent), True, None, None)  # type: ignore[assignment]
        clip: Any = self._clip
        deadline = time.perf_counter() + _SLICE_SECONDS
        try:
            with Run.of(agent).up_to_date():
                for playback in clip:
                    if len(playback.frames) >= _CLIP_FRAMES:
                        break
                    self._playback = playback
                    if time.perf_counter() > deadline:
                        return True
        except Exception as error:  # a task that cannot be drawn can still be trained
            self._can_play, self.caption.value = False, remark(f"Nothing to watch. {error}")
        else:
            playback = self._playback
            self.policy.value, self.policy.layout.display = playback.gif, None
            self.caption.value = remark(
                f"Greedy, at step {agent.steps:,}: reward {playback.reward:.4g} in "
                f"{'the first ' * (clip.gi_frame is not None)}{playback.length} steps"
            )
        self.drop_clip()
        self._clip_ended = time.perf_counter()
        return False

    def drop_clip(self) -> None:
        clip, self._clip = self._clip, None
        if clip is not None:
            clip.close()
