"""The dashboard's pictures, each redrawn only as often as its share of the time allows."""

import contextlib
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import ipywidgets as widgets

from rlnb.core.agent import Agent
from rlnb.lab import subjects
from rlnb.lab.instruments import Chart, Map
from rlnb.lab.roster import Roster
from rlnb.lab.subjects import Subject
from rlnb.training import evaluation, inspecting
from rlnb.training.run import Run
from rlnb.views.curves import plot_series
from rlnb.views.figure import png_of
from rlnb.views.markup import remark
from rlnb.views.page import Still
from rlnb.views.playback import Playback

_CLIP_FRAMES = 60  # of the policy playing: a few seconds
_SLICE_SECONDS = 0.02  # a clip is recorded in slices, so that training never waits for long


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
        self._last = time.perf_counter()
        yield
        self._cost = time.perf_counter() - self._last


class Screen:
    """The curves, a gridworld's values, a clip of the policy, and the still of a saved notebook."""

    def __init__(
        self,
        subject: Subject,
        panels: Sequence[str] | None,
        on_chart: Callable[..., None],
        on_map: Callable[..., None],
    ) -> None:
        self._subject = subject  # whose figures are the choice of curves
        self._still: Still | None = None
        self.cursor: int | None = None  # the step that a line marks
        self.choose(panels)
        self.curves = Chart(on_chart)
        self.values = Map(on_map)
        fit = {"max_width": "100%", "max_height": "250px", "object_fit": "contain"}
        self.policy = widgets.Image(format="gif", layout=fit | {"display": "none"})
        self.caption = widgets.HTML(remark("The policy will play here once training starts."))
        self._curves_throttle = Throttle(share=0.02, gap=0.35)
        self._clip_throttle = Throttle(share=0.02, gap=0)
        self._values_throttle = Throttle(share=0.015, gap=0.3)
        self._still_throttle = Throttle(share=0.005, gap=15)
        self._clip: Generator[Playback, None, None] | None = None
        self._clip_ended = 0.0
        self._can_play = True
        self.draw_values(subject)

    def choose(self, panels: Sequence[str] | None) -> None:
        """Choose the curves by name, or with None leave the choice to the algorithm."""
        if panels is not None and (isinstance(panels, str) or not panels):
            raise ValueError(f"panels must be a list of names, such as ['loss']; got {panels!r}.")
        run = subjects.run_of(self._subject)
        known = inspecting.curve_names(run)
        unknown = [name for name in panels or () if name not in known]
        # Until the algorithm has reported its figures, any name may turn out to be one of them.
        if unknown and len(run.history.figure_names()) > 1:
            raise ValueError(f"There is no curve {unknown[0]!r}; there are {known}.")
        self._chosen = panels

    @property
    def panels(self) -> list[str]:
        # An algorithm that names no panels has some once it has reported its first figures.
        return list(self._chosen or inspecting.live_panels(subjects.run_of(self._subject)))

    def refresh(self, roster: Roster, subject: Subject, spare_time: bool) -> None:
        """Do whatever is due. There is `spare_time` when training is held to a speed."""
        if self._curves_throttle.is_due(spare_time):
            with self._curves_throttle.timing():
                self.draw_curves(roster)
        if self._values_throttle.is_due(spare_time):
            self.draw_values(subject)
        if self._clip_throttle.is_due(spare_time) and time.perf_counter() > self._clip_ended + 2:
            with self._clip_throttle.timing():
                self.record(subjects.example(subject))
        if self._still_throttle.is_due(spare_time=False):
            self._update_still(roster)

    def tidy(self, roster: Roster, subject: Subject) -> bool:
        """Bring the slower pictures up to date by a slice. True if there is more to do."""
        if self._clip is None:
            self.draw_values(subject)
        more = self.record(subjects.example(subject))
        if not more:
            self._update_still(roster)
        return more

    def draw_curves(self, roster: Roster) -> None:
        self._subject = max(roster.agents, key=lambda subject: subject.steps)
        choices = dict.fromkeys(
            inspecting.curve_names(subjects.run_of(self._subject)) + self.panels
        )
        panels = self.panels
        series = [(subjects.key_of(subject), each) for subject, each in roster.series(panels)]
        self.curves.draw(series, panels, [*choices], self.cursor)

    def draw_values(self, subject: Subject) -> None:
        run = subjects.run_of(subject)
        if world := inspecting.gridworld_of(run):
            with self._values_throttle.timing():
                self.values.draw(world, *inspecting.grid_values(run))

    def display(self, widget: widgets.Widget, roster: Roster, words: str) -> None:
        self._still = Still(widget, self._png(roster), words)

    def _update_still(self, roster: Roster) -> None:
        with self._still_throttle.timing():
            if self._still:
                self._still.update(self._png(roster))

    def _png(self, roster: Roster) -> bytes:
        panels = self.panels
        series = [each for _, each in roster.series(panels)]
        return png_of(plot_series(series, panels, self._subject.title))

    def record(self, agent: Agent) -> bool:
        """Go on with the clip for a moment, and show it if that ends it. True if there is more."""
        if not self._can_play:
            return False
        self._clip = self._clip or evaluation.recording(Run.of(agent), True, None, None)  # type: ignore[assignment]
        clip: Any = self._clip
        deadline = time.perf_counter() + _SLICE_SECONDS
        cut_short = False
        try:
            with Run.of(agent).up_to_date():
                for playback in clip:
                    if len(playback.frames) >= _CLIP_FRAMES:
                        cut_short = True
                        break
                    self._playback = playback
                    if time.perf_counter() > deadline:
                        return True
        except Exception as error:  # a task that cannot be drawn can still be trained
            self._can_play = False
            self.caption.value = remark(f"Nothing to watch. {error}")
        else:
            self._show_clip(self._playback, agent.steps, cut_short)
        self.drop_clip()
        self._clip_ended = time.perf_counter()
        return False

    def _show_clip(self, playback: Playback, step: int, cut_short: bool) -> None:
        self.policy.value = playback.gif
        self.policy.layout.display = None
        length = f"the first {playback.length}" if cut_short else playback.length
        self.caption.value = remark(
            f"Greedy, at step {step:,}: reward {playback.reward:.4g} in {length} steps"
        )

    def drop_clip(self) -> None:
        """Abandon the clip that is being recorded, if there is one."""
        clip = self._clip
        self._clip = None
        if clip is not None:
            clip.close()
