"""A picture with a slider. Every frame is drawn beforehand, so it answers with no kernel."""

import html
import itertools
import json
import numbers
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlnb.backend.checks import COUNT, check_argument
from rlnb.views import markup
from rlnb.views.figure import png_of, with_palette

MOST_VALUES = 200
MOST_PANELS = 4


@dataclass(frozen=True, repr=False)
class Slider:
    """What `rlnb.slider` returns. A notebook shows it if it is a cell's last line."""

    label: str
    captions: list[str]
    frames: list[bytes]  # a PNG for each caption
    start: int

    def __repr__(self) -> str:
        return f"A picture for {self.captions[self.start]}, with a slider of {self.label}."

    def _repr_png_(self) -> bytes:
        return self.frames[self.start]

    def _repr_html_(self) -> str:
        frames = [markup.encoded(frame) for frame in self.frames]
        data = vars(self) | {"frames": frames}
        argument = json.dumps(data, separators=(",", ":")).replace("<", r"\u003c")
        script = Path(__file__).with_name("slider.js").read_text(encoding="utf-8")
        name = f"rlnb-{secrets.token_hex(6)}"
        # Where scripts do not run, this sentence stays in the slider's place.
        caption = self.captions[self.start]
        waiting = markup.remark(f"Here {caption}. Run this cell to get a slider.")
        source = f"data:image/png;base64,{frames[self.start]}"
        image = f'<img style="max-width:100%" src="{source}" alt="{html.escape(caption)}">'
        call = f'<script data-slider>({script})("{name}", {argument})</script>'
        return f'<div class="{name}">{waiting}{image}</div>{call}'


def slider(
    draw: Callable[..., object],
    label: str,
    values: Iterable[object],
    *,
    start: object = None,
    panels: int = 1,
) -> Slider:
    """A picture with a slider that goes through `values`, and that is named `label`.

    `draw(ax, value)` draws one value's picture on Matplotlib's axes. With several `panels`, it gets
    a list of axes. All the pictures get the same limits, so that only the data moves.
    The slider starts at the value `start`, or else in the middle.
    """
    if not callable(draw):
        raise TypeError(f"draw must be a function of (ax, value), with no call; got {draw!r:.60}.")
    if not isinstance(label, str) or isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError('Give a label and then its values, as in slider(draw, "γ", [0.5, 0.9]).')
    values = list(itertools.islice(values, MOST_VALUES + 1))
    if not 2 <= len(values) <= MOST_VALUES:
        raise ValueError(f"A slider needs from 2 to {MOST_VALUES} values, as each is a picture.")
    if check_argument("panels", panels, COUNT) > MOST_PANELS:
        raise ValueError(f"A slider has room for {MOST_PANELS} panels, not {panels}.")
    names = [_written(value) for value in values]
    if start is not None and _written(start) not in names:
        raise ValueError(f"start={start!r} is not one of the values: {', '.join(names)}.")

    pictures = [_new_panels(panels) for _ in values]
    for axes, value in zip(pictures, values, strict=True):
        draw(axes[0] if panels == 1 else axes, value)
        if not any(ax.has_data() or ax.texts for ax in axes):
            raise ValueError("draw drew nothing on its axes. Use ax.plot, say, and not plt.plot.")
    for same_panel in zip(*pictures, strict=True):
        _share_limits(same_panel)

    frames = [with_palette(png_of(axes[0].figure)) for axes in pictures]  # type: ignore[arg-type]
    first = len(values) // 2 if start is None else names.index(_written(start))
    return Slider(label, [f"{label} = {name}" for name in names], frames, first)


def _written(value: object) -> str:
    """A float gets six digits, which hide the rounding errors of `np.linspace`."""
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return f"{float(value):.6g}"
    return str(value)


def _new_panels(count: int) -> list[Axes]:
    """The margins are fixed, as an automatic layout would jump from frame to frame."""
    width, height = min(3.4 + 3.2 * count, 10), 2.9
    figure = Figure(figsize=(width, height), dpi=90)
    margins = {"left": 0.8 / width, "right": 1 - 0.2 / width, "bottom": 0.18, "top": 0.88}
    return list(figure.subplots(1, count, squeeze=False, gridspec_kw=margins | {"wspace": 0.3})[0])


def _share_limits(axes: tuple[Axes, ...]) -> None:
    """Give them all the range that holds every one's. An axis that runs backwards still does."""
    for get, put in (Axes.get_xlim, Axes.set_xlim), (Axes.get_ylim, Axes.set_ylim):
        limits = np.array([get(ax) for ax in axes])
        widest = limits.min(), limits.max()
        for ax, (first, last) in zip(axes, limits, strict=True):
            put(ax, widest if first < last else widest[::-1])
