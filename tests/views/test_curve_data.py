"""Curves as plain numbers, with no agent, and the same numbers wherever they are drawn."""

import numpy as np
import pytest

from rlnb.records.history import History
from rlnb.views.curve_data import Curve, Mark, Series, median_of
from rlnb.views.curves import plot_history, plot_series
from rlnb.views.history_curves import group_curves, latest_marks, marks_by_step


def test_any_named_numbers_are_drawn():
    cost = Curve.of([10, 50], [3, 4], [2, 3], [5, 6])
    series = Series("mine", "C2", {"cost": cost}, [Mark(20, "<b>")])

    drawn, empty = plot_series([series], ["cost", "other"], "").axes
    line, mark = drawn.lines
    assert line.get_xydata().tolist() == [[10, 3], [50, 4]]
    assert list(mark.get_xdata()) == [20, 20]
    assert set(drawn.collections[0].get_paths()[0].vertices[:, 1]) == {2, 3, 5, 6}
    assert drawn.get_xlim() == (0, 51)
    assert not len(empty.lines[0].get_xdata())


def test_a_history_gives_the_same_curves_to_plot_and_to_the_dashboard():
    history = History()
    history.tables["episodes"].extend({"step": [5, 9], "reward": [1, 3], "length": [5, 4]})
    history.tables["updates"].extend({"step": [4, 8], "loss": [0.5, 0.25]})
    history.record_evaluation(step=8, reward=7, std=1, length=3, episodes=2)
    panels = ["reward", "loss", "evaluation"]
    expected = [[[5, 9], [1, 2]], [[4, 8], [0.5, 0.25]], [[8], [7]]]

    assert [x.rows().tolist() for x in group_curves([history], panels).values()] == expected
    reward, loss, evaluation = plot_history(history, panels).axes
    lines = reward.lines[1], loss.lines[0], evaluation.lines[0]
    assert [line.get_xydata().T.tolist() for line in lines] == expected


def test_a_median_starts_when_half_have_begun_and_keeps_those_that_stopped():
    one = Curve.of([0, 10], [0, 10])
    assert not len(median_of([one, Curve.of(), Curve.of()], points=3))
    median = median_of([one, Curve.of([0, 20], [0, 40]), Curve.of([0, 20], [0, 0])], points=3)
    assert median.rows().tolist() == [[0, 10, 20], [0, 10, 10], [0, 5, 5], [0, 15, 25]]


def test_thinning_takes_means_and_finite_drops_the_gaps():
    curve = Curve.of(range(5), [0, 2, 4, 6, 9])
    assert curve.thinned(3).rows().tolist() == [[0.5, 2.5, 4], [1, 5, 9]]
    assert Curve.of([1, 2, 3], [np.nan, 5, np.inf]).finite().rows().tolist() == [[2], [5]]


def test_marks_join_the_changes_of_a_step_or_keep_the_last_of_a_drag():
    history = History()
    for step, setting, new in (10, "gamma", 0.5), (10, "epsilon", 0.2), (12, "gamma", 0.6):
        history.record_change(step, setting, 0, new)
    assert marks_by_step(history) == [(10, "gamma=0.5\nepsilon=0.2"), (12, "gamma=0.6")]
    assert latest_marks(history, steps=300) == [(10, "epsilon=0.2"), (12, "gamma=0.6")]
    assert latest_marks(history, steps=300, skip=2) == [(12, "gamma=0.6")]


@pytest.mark.parametrize("values", [[0.1, 0.2], [5, 7]])
def test_a_figure_called_epsilon_is_in_view_whether_or_not_it_is_a_chance(values):
    history = History()
    history.tables["updates"].extend({"step": [1, 2], "epsilon": values})
    low, high = plot_history(history, ["epsilon"]).axes[0].get_ylim()
    assert low < min(values) < max(values) < high
    assert ((low, high) == (-0.03, 1.03)) == (max(values) <= 1)
