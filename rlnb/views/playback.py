"""An episode as an animation that plays inline, with no screen, kernel or video codec."""

import contextlib
import html
import io
import json
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from rlnb.backend.read_only import read_only
from rlnb.records.files import atomic_write
from rlnb.records.steps import Steps
from rlnb.views import markup
from rlnb.views.figure import OwnAxes, axes_for, finish, in_legend, png_of, style
from rlnb.views.traces import plot_traces

_MAX_FRAMES = 300
_WIDTH = 360  # pixels along a frame's longer side
_WIDE = 512  # the same, for a frame that is twice as wide as it is high
_MOST_SCORES = 40  # that get a bar, or a name in a legend
_FASTEST_FRAME = 0.04  # seconds; browsers slow down GIFs that ask for much less


@contextlib.contextmanager
def no_screen() -> Iterator[None]:
    """Keep pygame, which draws Gymnasium's tasks, from looking for a screen or a sound card."""
    unset = [name for name in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER") if name not in os.environ]
    os.environ.update(dict.fromkeys(unset, "dummy"))
    try:
        yield
    finally:
        for name in unset:
            os.environ.pop(name, None)


class _Decision(NamedTuple):
    """What an agent did and thought at one step. What it cannot tell is None."""

    action: Any
    value: float | np.floating
    scores: np.ndarray | None
    state: np.ndarray | None
    scored: list[int]  # which of the scores belong to the action
    quantiles: np.ndarray | None


class Playback:
    """One episode. `frames` has a picture for every `stride` steps; `save` writes a GIF.

    The arrays have a row for every step. `scores` are Q or π for each choice of action,
    `quantiles` those of its return, and `states` the recurrent outputs. What it lacks is None.
    If the task draws nothing, there are no frames, and it shows itself as `plot_steps` does.
    """

    def __init__(self, fps: float, action_names: Sequence[str] | None) -> None:
        self.frames: list[np.ndarray] = []
        self.stride = max(1, int(_FASTEST_FRAME * fps))
        self.cut = False  # whether the episode was stopped because it did not end
        self.recorded: Steps | None = None
        self._seconds_per_frame = min(self.stride / fps, 0.5)
        self._scores_are = "Q"
        self._action_names = action_names
        self._rewards: list[float] = []
        self._decisions: list[_Decision] = []

    reward = property(lambda self: float(sum(self._rewards)))
    length = property(lambda self: len(self._rewards))
    rewards = property(lambda self: read_only(np.array(self._rewards)))
    actions = property(lambda self: self._column("action"))
    values = property(lambda self: self._column("value"))
    scores = property(lambda self: self._column("scores"))
    states = property(lambda self: self._column("state"))
    quantiles = property(lambda self: self._column("quantiles"))

    @property
    def steps(self) -> pd.DataFrame:
        """A row for each step, as `evaluate(record=True)` gives."""
        assert self.recorded is not None
        return self.recorded.table

    def plot_steps(self, *columns: str, ax: OwnAxes = None) -> Figure:
        """The observations, actions, rewards and values along time, or these columns of `steps`."""
        assert self.recorded is not None
        return plot_traces(self.recorded, columns, repr(self), ax)

    def plot(self, *, ax: OwnAxes = None) -> Figure:
        """The value, each action's score and the recurrent state, through the episode."""
        panels = 1 + (self.scores is not None) + (self.states is not None)
        axes = axes_for(panels, repr(self), ax)
        style(axes[0], "Value", "step")
        if np.isfinite(self.values).any():  # Imitation learns none
            axes[0].plot(self.values)
        if self.quantiles is not None:
            taken = self.quantiles[np.arange(len(self.values)), self._column("scored")[:, 0]]
            band = np.arange(len(taken)), taken.min(1), taken.max(1)
            axes[0].fill_between(*band, alpha=0.2, label="lowest to highest quantile")
        if self.scores is not None:
            style(axes[1], f"{self._scores_are} for each action", "step")
            named = self._has_bars
            for name, scores in zip(self._names(), self.scores.T, strict=True):
                axes[1].plot(scores, linewidth=1, label=in_legend(name) if named else "")
        if self.states is not None:
            style(axes[-1], "Recurrent state: a row for each unit", "step")
            limits: Any = {"vmin": -1, "vmax": 1, "interpolation": "nearest"}
            axes[-1].imshow(self.states.T, "RdBu_r", aspect="auto", **limits)
            axes[-1].grid(False)
        return finish(axes)

    def _column(self, field: str) -> Any:
        """One field of the decisions as an array with a row for each step, or else None."""
        column = [getattr(decision, field) for decision in self._decisions]
        return None if column[0] is None else read_only(np.array(column))

    @property
    def _has_bars(self) -> bool:
        return self.scores is not None and self.scores.shape[1] <= _MOST_SCORES

    def _names(self) -> list[str]:
        return list(self._action_names or (f"action {a}" for a in range(self.scores.shape[1])))

    def add_step(
        self, action: Any, scored: list[int], appraisal: Any, quantiles: Any, states: list[Any]
    ) -> None:
        """Note what the agent did and thought. `scored` says which scores are the action's."""
        value, q, chances = appraisal
        self._scores_are = "Q" if chances is None else "π"
        scores = chances
        if chances is None and q is not None:
            scores = np.where(q > -1e29, q, -np.inf)  # a forbidden action's is hugely negative
        value = np.float32("nan") if value is None else value
        state = np.concatenate(states) if states else None
        self._decisions.append(_Decision(action, value, scores, state, scored, quantiles))

    def add_reward(self, reward: float) -> None:
        self._rewards.append(reward)

    def capture(self, render: Callable[[], np.ndarray | None], step: int | None = None) -> None:
        """Take a step's picture if one is due. A long episode is thinned, so plays faster."""
        step = self.length if step is None else step
        if step and not self.frames:  # the task draws nothing
            return
        if len(self.frames) == _MAX_FRAMES:
            self.frames = self.frames[::2]
            self.stride *= 2
        if step % self.stride:
            return
        if (frame := render()) is not None:
            self.frames.append(fitted(frame))
        elif self.frames:  # the last picture stays, so that each keeps to its step
            self.frames.append(self.frames[-1])

    def _images(self) -> list[Image.Image]:
        if not self.frames:
            raise ValueError(
                "This episode has no pictures to animate. To keep its curves, use "
                ".plot_steps().save('episode.png')."
            )
        # One palette for all frames, so that a GIF stores only what changes between them.
        sample = np.concatenate(self.frames[:: max(1, len(self.frames) // 8)])[::2, ::2]
        # Of the ways to choose the colours, this one keeps those of small things.
        palette = Image.fromarray(sample).quantize(128, Image.Quantize.MAXCOVERAGE)
        return [
            Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE)
            for frame in self.frames
        ]

    @property
    def gif(self) -> bytes:
        return self._animated(self._images())

    def _animated(self, images: list[Image.Image]) -> bytes:
        first, *rest = images
        buffer = io.BytesIO()
        duration = 1000 * self._seconds_per_frame
        first.save(buffer, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)
        return buffer.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        if not self.frames:
            raise ValueError(
                "The task draws nothing. To keep the curves: plot_steps().savefig(path)."
            )
        if Path(path).suffix.lower() != ".gif":
            raise ValueError(f"A playback is saved as a GIF: name the file *.gif, not {path}.")
        with atomic_write(path) as file:
            file.write(self.gif)

    def __repr__(self) -> str:
        cut = ", cut off because it did not end" if self.cut else ""
        return f"An episode of {self.length:,} steps with reward {self.reward:.5g}{cut}"

    def _repr_html_(self) -> str:
        if not self.frames:
            return markup.picture(self._repr_png_())
        images = self._images()
        shown = slice(0, len(self.frames) * self.stride, self.stride)  # the steps that have one

        def listed(values: np.ndarray | None) -> Any:
            return None if values is None else np.round(values[shown].astype(float), 3).tolist()

        data = {
            "frames": [markup.encoded(png(image)) for image in images],
            "stride": self.stride,
            "milliseconds": 1000 * self._seconds_per_frame,
            "scoresAre": self._scores_are,
            "names": self._names() if self._has_bars else None,
            "scores": listed(self.scores) if self._has_bars else None,
            "quantiles": listed(self.quantiles) if self._has_bars else None,
            "scored": listed(self._column("scored")),
            "totals": listed(self.rewards.cumsum() - self.rewards),
            "states": listed(None if self.states is None else self.states[:, :64]),
            "actions": listed(self.actions),
            "values": listed(self.values),
        }
        # The GIF is what a notebook shows if it does not run scripts.
        gif = markup.encoded(self._animated(images))
        caption = html.escape(repr(self))
        name = f"rlnb-{secrets.token_hex(6)}"
        script = Path(__file__).with_name("scrubber.js").read_text(encoding="utf-8")
        argument = json.dumps(data, separators=(",", ":")).replace("<", r"\u003c")
        return (
            f'<div class="{name}"><img src="data:image/gif;base64,{gif}" '
            f'alt="{caption}"></div>{caption}<script>({script})("{name}", {argument})</script>'
        )

    def _repr_png_(self) -> bytes:
        """A still, for viewers that show no HTML."""
        if not self.frames:
            return png_of(self.plot_steps())
        return png(self.frames[len(self.frames) // 2])


def drawn(frame: np.ndarray | None, task: str) -> np.ndarray:
    """The frame that a task has rendered, or an error if it gave none."""
    if frame is None:
        raise ValueError(
            f"{task} draws no pictures. To be watched, it needs a render() that returns an RGB "
            "array; in Gymnasium also render_mode='rgb_array'."
        )
    return frame


def fitted(frame: np.ndarray) -> np.ndarray:
    """The picture at the usual size. One that is twice as wide as it is high may be wider."""
    image = Image.fromarray(np.asarray(frame, np.uint8)).convert("RGB")
    scale = (_WIDE if image.width >= 2 * image.height else _WIDTH) / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    return np.asarray(
        image.resize(size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BOX)
    )


def png(image: Image.Image | np.ndarray) -> bytes:
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()
