"""The dashboard's pictures, each redrawn only as often as its share of the time allows."""

import contextlib
import time
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import ipywidgets as widgets

from rlnb.core.agent import Agent
from rlnb.run import inspecting, playing
from rlnb.run.run import Run
from rlnb.views.live import LiveFigure, Series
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
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        fit = {"max_width": "100%", "object_fit": "contain"}
        self.curves = widgets.Image(layout=fit | {"width": "960px"}).add_class("rlnb-curves")
        self.values = widgets.Image(layout=fit | {"width": "864px", "display": "none"})
        self.policy = widgets.Image(format="gif", layout=fit | {"display": "none"})
        self.caption = widgets.HTML(remark("The policy will play here once training starts."))
        self._panels: list[str] = []
        self._shares = Share(0.04, 0.35), Share(0.02, 0), Share(0.015, 1)
        self._clip: Generator[Playback, None, None] | None = None
        self._clip_ended, self._can_play = 0.0, True

    def refresh(self, runs: Sequence[Series], agent: Agent, spare_time: bool) -> None:
        """Do whatever is due. There is `spare_time` when training is held to a speed."""
        curves, clip, values = self._shares
        if curves.is_due(spare_time):
            with curves.taken():
                self.draw_curves(runs)
        elif values.is_due(spare_time) and inspecting.gridworld_of(Run.of(agent)):
            self.draw_values(agent)
        elif clip.is_due(spare_time) and time.perf_counter() > self._clip_ended + 2:
            with clip.taken():
                self.record(agent)

    def draw_curves(self, runs: Sequence[Series]) -> None:
        # An algorithm that names no panels has some once it has reported its first figures.
        first, *rest = (name for name in self._agent.panels if name != "epsilon")
        own = inspecting.own_numbers(Run.of(self._agent))
        panels = [*dict.fromkeys([first, *own, *rest])][: 4 if own else 3]
        if len(panels) >= len(self._panels) and panels != self._panels:
            self._panels, self._figure = panels, LiveFigure(panels)
        self.curves.value = self._figure.png(runs)

    def draw_values(self, agent: Agent) -> None:
        if inspecting.gridworld_of(Run.of(agent)):
            with self._shares[2].taken():
                self.values.value = agent.plot_values()._repr_png_()  # type: ignore[attr-defined]
            self.values.layout.display = None

    def record(self, agent: Agent) -> bool:
        """Go on with the clip for a moment, and show it if that ends it. True if there is more."""
        if not self._can_play:
            return False
        self._clip = self._clip or playing.recording(Run.of(agent), True, None, None)  # type: ignore[assignment]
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

    @property
    def is_recording(self) -> bool:
        return self._clip is not None

    def drop_clip(self) -> None:
        clip, self._clip = self._clip, None
        if clip is not None:
            clip.close()
