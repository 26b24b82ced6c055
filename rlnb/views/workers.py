"""What the asynchronous agents' workers and queues did."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rlnb.records.history import RECENT, History
from rlnb.records.progress import KEPT, MOVED, TAKEN_BACK
from rlnb.views.curve_data import Curve, title_of
from rlnb.views.curves import draw_curve, label_steps
from rlnb.views.figure import OwnAxes, axes_for, finish, style

_FROM_EPISODES = "reward", "length"
_FROM_UPDATES = "mean_reward", "mean_value", "value_loss", "policy_loss", "entropy", "weight_norm"


def plot_workers(history: History, title: str, ax: OwnAxes = None) -> Figure:
    """Eight panels, with a line for each worker: a rolling mean of five rows."""
    names = _FROM_EPISODES + _FROM_UPDATES
    episodes = history.episodes
    updates = history.workers
    axes = axes_for(len(names), title, ax)
    for name, panel in zip(names, axes, strict=True):
        style(panel, title_of(name))
        label_steps(panel)
        frame = episodes if name in _FROM_EPISODES else updates
        if name not in frame or frame.empty:
            continue
        for worker in sorted(frame["worker"].unique()):
            rows = frame[frame["worker"] == worker]
            smooth = rows[name].rolling(5, min_periods=1).mean()
            label = f"worker {worker}" if panel is axes[0] and worker < 8 else None
            curve = Curve.of(rows["step"], smooth).thinned()
            draw_curve(panel, curve, f"C{worker}", linewidth=1, label=label)
    return finish(axes)


# By title: the columns drawn in each panel, with their labels.
_THROUGHPUT = {
    "Predictions a second": {"predictions_per_second": ""},
    "Trainings a second": {"trainings_per_second": ""},
    "Policy lag: updates between acting and learning": {"policy_lag": ""},
    f"Reward, mean of the last {RECENT} episodes": {"score": ""},
    "Waiting in the queues": {"prediction_queue": "states", "training_queue": "rollouts"},
    "Threads": {"n_workers": "workers", "n_predictors": "predictors", "n_trainers": "trainers"},
}
_MARKS = {
    MOVED: ("o", "0.4", "move tried"),
    KEPT: ("^", "C2", "kept"),
    TAKEN_BACK: ("v", "C3", "taken back"),
}


def plot_throughput(history: History, title: str, ax: OwnAxes = None) -> Figure:
    """Four panels against time, or six if the loop has queues."""
    frame = history.throughput
    panels = list(_THROUGHPUT.items())[: 6 if "training_queue" in frame else 4]
    axes = axes_for(len(panels), title, ax)
    for (name, columns), panel in zip(panels, axes, strict=True):
        style(panel, name, "seconds of training")
        if not frame.empty:
            drawstyle = "steps-pre" if name == "Threads" else "default"
            for column, label in columns.items():
                curve = Curve.of(frame["seconds"], frame[column]).thinned()
                draw_curve(panel, curve, None, drawstyle=drawstyle, label=label or None)
        if "score" not in columns:
            panel.set_ylim(bottom=0)
        if name == "Threads":
            panel.yaxis.set_major_locator(MaxNLocator(integer=True))
    _mark_adjustments(axes[1], frame)
    return finish(axes)


def _mark_adjustments(ax: Axes, frame: pd.DataFrame) -> None:
    for code, (marker, colour, label) in _MARKS.items():
        rows = frame[frame.get("adjustment", np.zeros(len(frame))) == code]
        if len(rows):
            ax.plot(
                rows["seconds"], rows["trainings_per_second"], marker, color=colour, label=label
            )
