"""`LivePlot`: draws any named numbers as they come, from a loop of the user's or from Keras."""

import math
import threading
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from rlnb.backend.checks import COUNT, Named, check_argument, flag, text
from rlnb.backend.frameworks import keras, tf
from rlnb.records.table import Table
from rlnb.views.curve_data import MOST_POINTS, Curve
from rlnb.views.curves import draw_curve, label_steps, log_scale_if_spiky
from rlnb.views.figure import (
    OwnAxes,
    axes_for,
    finish,
    in_legend,
    legend_above,
    plain,
    png_of,
    style,
)
from rlnb.views.progress import LiveCurves, Monitor, choose_monitor, in_notebook, ipython_shell

_MOST_PANELS = 12  # unless the user lists more
_MOST_MARKERS = 30  # a curve with more points is only a line
_LONGEST_NAME = 40  # in a panel's title
_CELL_ENDS = "post_execute"  # IPython's name for that event
_WINDOWS = Named(COUNT, "{'reward': 20}, or one whole number for all")


class LivePlot(keras.callbacks.Callback):
    """Curves of the numbers that you `add`. It is also a callback for Keras's `fit`.

    In a notebook it redraws one picture in place, and in a terminal it shows the latest numbers.

    Args:
        panels: The names to draw, with a list for those that share a panel. With none, each name
            gets its own.
        title: Written above the panels.
        xlabel: What the steps count. Left out, it is "steps", or for Keras "epochs".
        smooth: Over how many points to take a running mean: one number, or a dict by name.
        display: With False it shows nothing, and only keeps the numbers.
    """

    def __init__(
        self,
        *panels: str | Sequence[str],
        title: str = "",
        xlabel: str | None = None,
        smooth: int | Mapping[str, int] = 1,
        display: bool = True,
    ) -> None:
        super().__init__()
        self._panels = [_names_in(panel) for panel in panels]
        self._title = check_argument("title", title, text)
        self._xlabel = xlabel if xlabel is None else check_argument("xlabel", xlabel, text)
        self._display = check_argument("display", display, flag)
        self._windows: dict[str, int] = {}
        self._usual_window = 1
        if isinstance(smooth, Mapping):
            self._windows = dict(check_argument("smooth", smooth, _WINDOWS))
        else:
            self._usual_window = check_argument("smooth", smooth, COUNT)

        self._lock = threading.RLock()  # one thread may add while another draws
        self._tables: dict[str, Table] = {}  # one for each name, as they come at their own rates
        self._latest: dict[str, float] = {}
        self._step = 0.0
        self._counts_steps = True  # until the user gives one
        self._epochs = 0
        self._monitor: Monitor | None = None

    def add(
        self,
        numbers: Mapping[str, ArrayLike] | None = None,
        /,
        *,
        step: ArrayLike | None = None,
        **named: ArrayLike,
    ) -> None:
        """Add a point to each named curve, as in `add(loss=0.3, step=100)`, or from a dict.

        A value is a number or a tensor. A list or an array adds a point for each of its numbers.
        Without `step`, the calls are counted; or, once a step has been given, that one is used.
        """
        self._keep(numbers, step, named)
        self._show()

    def on_epoch_end(self, epoch: int, logs: Mapping[str, ArrayLike] | None = None) -> None:
        """Keras calls this with the loss and the metrics. A second `fit` extends the curves."""
        self._keep(logs, None, {})
        self._epochs += 1
        keras_has_a_bar = bool(self.params and self.params.get("verbose"))
        if in_notebook() or not keras_has_a_bar:
            self._show()

    def to_frame(self) -> pd.DataFrame:
        """Every number, with a column for `step` and for each name. NaN fills the gaps."""
        columns = {}
        with self._lock:
            for name, table in self._tables.items():
                points = pd.DataFrame(table.arrays())
                points["repeat"] = points.groupby("step").cumcount()  # a step may have several
                columns[name] = points.set_index(["step", "repeat"])["value"]
        if not columns:
            return pd.DataFrame({"step": []})
        frame = pd.concat(columns, axis=1).sort_index()
        frame = frame.reset_index("step").reset_index(drop=True)
        return frame if (frame["step"] % 1).any() else frame.astype({"step": "int64"})

    def plot(self, *, ax: OwnAxes = None) -> Figure:
        """The curves so far, as a Matplotlib figure. `ax` takes one axes for each panel."""
        with self._lock:
            names = list(self._tables)
            panels = self._panels or [[name] for name in names[:_MOST_PANELS]] or [[]]
            title = self._title or f"{self._step:,.10g} {self._unit}"
            if not self._panels and len(names) > _MOST_PANELS:
                title += f" (the first {_MOST_PANELS} of {len(names)} names)"
            axes = axes_for(len(panels), title, ax)
            for panel, shown in zip(axes, panels, strict=True):
                self._draw(panel, shown)
        return finish(axes)

    def close(self) -> None:
        """Draw the last numbers now, as the end of a cell does. `add` then starts a new picture."""
        monitor, self._monitor = self._monitor, None
        if isinstance(monitor, LiveCurves):
            ipython_shell().events.unregister(_CELL_ENDS, self.close)
        if monitor is not None:
            monitor.close(int(self._step))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<LivePlot at step {self._step:,.10g}: {self._status() or 'nothing yet'}>"

    def _repr_png_(self) -> bytes:
        return png_of(self.plot())

    # ---- Keeping the numbers ----

    def _keep(
        self,
        numbers: Mapping[str, ArrayLike] | None,
        step: ArrayLike | None,
        named: Mapping[str, ArrayLike],
    ) -> None:
        """Keep all of them or, if one is refused, none."""
        if not isinstance(numbers, Mapping | None):
            raise TypeError(f"add takes names, as in add(loss=0.3, step=100); got {numbers!r}.")
        given = {**(numbers or {}), **named}
        if "step" in given and step is not None:
            raise ValueError("The step is given twice: as step=, and in the dict.")
        step = given.pop("step", step)
        at = None if step is None else _one_step(step)
        values = {check_argument("A name", k, text): _flat(k, x) for k, x in given.items()}
        with self._lock:
            if at is not None:
                self._step = at
                self._counts_steps = False
            elif self._counts_steps:
                self._step += 1
            for name, points in values.items():
                if name not in self._tables:
                    self._tables[name] = Table(["step", "value"])
                if len(points):
                    steps = np.full(len(points), self._step)
                    self._tables[name].extend({"step": steps, "value": points})
                    self._latest[name] = points[-1]

    # ---- Showing them ----

    def _show(self) -> None:
        # From another thread, output would land in whichever cell happens to be running.
        in_background = threading.current_thread() is not threading.main_thread()
        if not self._display or (in_background and in_notebook()):
            return
        if self._monitor is None:
            self._monitor = choose_monitor(None, self._unit, self._status, self.plot)
            if isinstance(self._monitor, LiveCurves):
                ipython_shell().events.register(_CELL_ENDS, self.close)
        self._monitor.update(int(self._step))

    @property
    def _unit(self) -> str:
        only_epochs = self._counts_steps and 0 < self._epochs == self._step
        return self._xlabel or ("epochs" if only_epochs else "steps")

    def _status(self) -> str:
        return ", ".join(f"{name} {value:.4g}" for name, value in list(self._latest.items()))

    def _draw(self, ax: Axes, names: Sequence[str]) -> None:
        """One panel. Its title or legend has the latest numbers, so that a NaN is seen."""
        style(ax, self._label(names[0]) if len(names) == 1 else "", plain(self._unit))
        label_steps(ax)
        drawn = [np.empty(0)]
        for i, name in enumerate(names):
            colour = f"C{i}"
            window = self._windows.get(name, self._usual_window)
            curve = self._curve(name, least=window)
            if window > 1:
                single = self._curve(name, most=1)
                draw_curve(ax, single, colour, linestyle="None", marker=".", alpha=0.25, ms=3)
            label = in_legend(self._label(name)) if len(names) > 1 else None
            marker = "o" if len(curve) <= _MOST_MARKERS and window == 1 else ""
            draw_curve(ax, curve, colour, linewidth=1.2, marker=marker, ms=3, label=label)
            drawn.append(curve.values)
        log_scale_if_spiky(ax, np.concatenate(drawn))
        legend_above(ax)

    def _curve(self, name: str, **window: int) -> Curve:
        """At most `MOST_POINTS`, however many it has. `Table.outline` takes `window`."""
        if name not in self._tables:
            return Curve.of()
        points = self._tables[name].outline(MOST_POINTS, **window)
        return Curve(points["step"], points["value"]).finite()

    def _label(self, name: str) -> str:
        short = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
        return f"{short}: {self._latest[name]:.4g}" if name in self._latest else short


def _names_in(panel: str | Sequence[str]) -> list[str]:
    names = list(panel) if isinstance(panel, list | tuple) else [panel]
    return [check_argument("A panel's name", name, text) for name in names]


def _flat(name: str, value: ArrayLike) -> np.ndarray:
    """The numbers in a value, as floats."""
    if tf.is_symbolic_tensor(value):
        raise TypeError(
            f"{name} has no value yet, as this code is inside tf.function. Return it from there, "
            "and add it outside."
        )
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "OSUc":  # None, text and complex numbers are not points
            return array.astype(float).ravel()
    except (TypeError, ValueError):
        pass
    raise TypeError(f"{name} must be a number, or a list or tensor of them; got {value!r:.100}.")


def _one_step(step: ArrayLike) -> float:
    numbers = _flat("step", step)
    if len(numbers) != 1 or not math.isfinite(numbers[0]):
        raise ValueError(f"step must be one finite number; got {step!r:.100}.")
    return float(numbers[0])
