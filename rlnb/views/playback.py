"""An episode as an animation that plays inline, with no screen, kernel or video codec."""

import base64
import contextlib
import html
import io
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

_MAX_FRAMES, _WIDTH = 300, 360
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


class Playback:
    """One episode. `frames` has a picture for every `stride` steps; `save` writes a GIF."""

    def __init__(self, fps: float) -> None:
        self.frames: list[np.ndarray] = []
        self.stride = max(1, int(_FASTEST_FRAME * fps))
        self.reward, self.length, self.cut = 0.0, 0, False
        self._seconds_per_frame = self.stride / fps

    def _capture(self, render: Callable[[], np.ndarray]) -> None:
        """Take this step's picture if one is due. A long episode is thinned, so plays faster."""
        if len(self.frames) == _MAX_FRAMES:
            self.frames, self.stride = self.frames[::2], self.stride * 2
        if self.length % self.stride == 0:
            image = Image.fromarray(np.asarray(render(), np.uint8)).convert("RGB")
            scale = _WIDTH / max(image.size)
            size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
            method = Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BOX
            self.frames.append(np.asarray(image.resize(size, method)))

    @cached_property
    def _gif(self) -> bytes:
        images = [Image.fromarray(frame) for frame in self.frames]
        # One palette for all frames, so that the GIF stores only what changes between them.
        sample = np.concatenate(self.frames[:: max(1, len(self.frames) // 8)])
        palette = Image.fromarray(sample).quantize(64)
        first, *rest = (
            image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images
        )
        buffer, duration = io.BytesIO(), 1000 * min(self._seconds_per_frame, 0.5)
        first.save(buffer, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)
        return buffer.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        if Path(path).suffix.lower() != ".gif":
            raise ValueError(f"A playback is saved as a GIF: name the file *.gif, not {path}.")
        Path(path).write_bytes(self._gif)

    def __repr__(self) -> str:
        cut = ", cut off because it did not end" if self.cut else ""
        return f"An episode of {self.length:,} steps with reward {self.reward:.5g}{cut}"

    def _repr_html_(self) -> str:
        caption, data = html.escape(repr(self)), base64.b64encode(self._gif).decode()
        return f'<img src="data:image/gif;base64,{data}" alt="{caption}"><br>{caption}'

    def _repr_png_(self) -> bytes:
        """A still, for viewers that show no HTML."""
        buffer = io.BytesIO()
        Image.fromarray(self.frames[len(self.frames) // 2]).save(buffer, "PNG")
        return buffer.getvalue()
