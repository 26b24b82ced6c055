"""Sweeps and populations read a grid of settings in one way."""

import numpy as np
import pytest

import rlnb
from rlnb.populations.grid import checked_choices, combinations, count_combinations

TASK = "rlnb/Gridworld-v0"


def test_any_iterable_gives_values_and_the_last_setting_changes_fastest():
    grid = {"a": np.array([1, 2]), "b": (x for x in "xy"), "c": range(1)}
    choices = checked_choices(grid, lambda name, value: value)
    rows = [tuple(each.values()) for each in combinations(choices)]
    assert rows == [(1, "x", 0), (1, "y", 0), (2, "x", 0), (2, "y", 0)]
    assert count_combinations(choices) == 4
    assert combinations({}) == [{}]


@pytest.mark.parametrize("make", [rlnb.sweep, rlnb.population])
@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"grid": [("gamma", [0.9])]}, TypeError, "grid must be a dict"),
        ({"grid": {"gamma": 0.9}}, TypeError, "must be a list"),
        ({"grid": {"optimizer": "sgd"}}, TypeError, "must be a list"),
        ({"grid": {"gamma": []}}, ValueError, "one or more values"),
        ({"grid": {"gamma": [0.9, 0.9]}}, ValueError, "values that differ"),
        ({"grid": {"gamma": [0.9, 2]}}, ValueError, "gamma must be"),
        ({"grid": {"gamma": [0.9]}, "gamma": 0.5}, ValueError, "gamma is given twice"),
        ({"grid": {"seed": [1, 2]}}, (TypeError, ValueError), "seeds="),
    ],
)
def test_both_refuse_the_same_mistakes(make, keywords, error, message):
    with pytest.raises(error, match=message):
        make(rlnb.QLearning, TASK, **keywords)


def test_a_population_is_labelled_as_written_with_the_grid_before_the_lists():
    crowd = rlnb.population(rlnb.QLearning, TASK, 1, epsilon=[0.1, 0.2], grid={"gamma": [1]})
    assert crowd.labels == ["gamma=1, epsilon=0.1", "gamma=1, epsilon=0.2"]
    assert [member.config.epsilon for member in crowd] == [0.1, 0.2]
