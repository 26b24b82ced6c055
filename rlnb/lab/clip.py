"""A short animation of the policy, which is recorded in slices so that training hardly waits."""

import time
from collections.abc import Generator

from rlnb.core.agent import Agent
from rlnb.lab.channel import Channel
from rlnb.training import evaluation
from rlnb.training.run import Run
from rlnb.views.markup import encoded
from rlnb.views.playback import Playback

_FRAMES = 60  # a few seconds
_SLICE_SECONDS = 0.02


class Clip:
    def __init__(self, channel: Channel) -> None:
        self.ended = 0.0  # when the last recording did
        self._channel = channel
        self._recording: Generator[Playback, None, None] | None = None
        self._can_play = True
        self.start_again()

    @property
    def is_under_way(self) -> bool:
        return self._recording is not None

    def record(self, agent: Agent) -> bool:
        """Record for a moment, and show the clip if that ends it. True if there is more."""
        if not self._can_play:
            return False
        run = Run.of(agent)
        self._recording = self._recording or evaluation.recording(run, True, None, None)
        deadline = time.perf_counter() + _SLICE_SECONDS
        cut_short = False
        try:
            with run.up_to_date():
                for playback in self._recording:
                    self._playback = playback
                    if len(playback.frames) >= _FRAMES:
                        cut_short = True
                        break
                    if time.perf_counter() > deadline:
                        return True
        except Exception as error:  # a task that cannot be drawn can still be trained
            self._can_play = False
            self._show(None, f"Nothing to watch. {error}")
        else:
            self._show_playback(agent.steps, cut_short)
        self.abandon()
        self.ended = time.perf_counter()
        return False

    def abandon(self) -> None:
        """Give up the recording that is under way, if there is one."""
        recording = self._recording
        self._recording = None
        if recording is not None:
            recording.close()

    def start_again(self) -> None:
        """Take away the last clip, as it is not of the agent that is now on the screen."""
        self.abandon()
        self._can_play = True  # as it may be in another task
        self._show(None, "Recording the policy…")
        self.is_missing = True

    def _show_playback(self, step: int, cut_short: bool) -> None:
        playback = self._playback
        length = f"the first {playback.length}" if cut_short else playback.length
        caption = f"Greedy, at step {step:,}: reward {playback.reward:.4g} in {length} steps"
        self._show(encoded(playback.gif), caption)

    def _show(self, gif: str | None, caption: str) -> None:
        self.is_missing = False
        self._channel.show("clip", {"gif": gif, "caption": caption})
