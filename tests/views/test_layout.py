"""Where legends and the words of marks land, measured on the drawn figure."""

import numpy as np
import pytest
from helpers import as_shown
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from rlnb.records.history import History
from rlnb.views.curve_data import Curve, Mark, Series
from rlnb.views.curves import plot_history, plot_series
from rlnb.views.figure import axes_for, style


def drawn(figure):
    FigureCanvasAgg(figure).draw()
    return figure


def is_inside(artist, outer):
    return all(outer.bbox.contains(*corner) for corner in artist.get_window_extent().corners())


def highest(ax):
    """The top of the panel's data, in pixels."""
    return ax.transData.transform((0, ax.dataLim.y1))[1]


def test_a_runs_legend_is_above_its_curves_and_its_changes_are_inside_the_panel():
    history = History()
    rewards = np.random.default_rng(0).uniform(0, 500, 500)
    history.tables["episodes"].extend({"step": np.arange(500), "reward": rewards, "length": 1})
    history.record_evaluation(step=10, reward=500, std=50, length=3, episodes=2)
    history.record_change(0, "save_dir", None, "a/long/way/down/" * 9)
    for i in range(40):
        history.record_change(250, f"setting_{i}", 0, 1)
    history.record_change(600, "gamma", 0.9, 0.5)  # after the last episode

    reward = drawn(plot_history(history, ["reward", "loss", "length"])).axes[0]
    assert reward.get_legend().get_window_extent().y0 > highest(reward)
    assert is_inside(reward.get_legend(), reward)
    assert all(is_inside(words, reward) for words in reward.texts)
    first, many, last = as_shown(*reward.texts)
    assert (first[:11], first[-1], many[-4:], last) == ("save_dir=a/", "…", "more", "gamma=0.5")


@pytest.mark.parametrize("own_axes", [False, True])
def test_the_legend_of_several_runs_hides_nothing(own_axes):
    curves = {"reward": Curve.of([0, 60], [0, 500])}
    marks = [Mark(15, "learning_rate=0.001"), Mark(59, "epsilon=0.1")]
    series = [
        Series("original", "C0", curves),
        Series("fork 1 (learning_rate=0.001, epsilon=0.1)", "C1", curves, marks),
    ]
    ax = Figure((15, 3)).subplots(1, 3) if own_axes else None
    figure = drawn(plot_series(series, ["reward", "loss", "mean_q"], "", ax))
    reward = figure.axes[0]
    legend = reward.get_legend() if own_axes else figure.legends[0]
    assert as_shown(*legend.texts) == [each.name for each in series]
    assert is_inside(legend, figure)
    if own_axes:
        assert legend.get_window_extent().y0 > highest(reward)
    else:
        assert legend.get_window_extent().y1 < reward.xaxis.label.get_window_extent().y0
    assert as_shown(*reward.texts) == [mark.words for mark in marks]
    lowest = reward.transData.transform((0, 0))[1]
    assert all(words.get_window_extent().y1 < lowest for words in reward.texts)
    assert all(is_inside(words, reward) for words in reward.texts)


@pytest.mark.parametrize("values", [[0.693145, 0.69313], [1e-7, 4e-7]], ids=["flat", "tiny"])
def test_an_axis_gives_true_values_and_keeps_its_factor_off_the_title(values):
    (ax,) = axes_for(1, "", None)
    style(ax, "Entropy")
    ax.plot(values)
    ax.figure.draw_without_rendering()
    assert ax.yaxis.get_major_formatter().offset == 0
    factor = ax.yaxis.get_offset_text()
    assert not factor.get_window_extent().overlaps(ax._left_title.get_window_extent())
