"""Expands a grid of settings into its combinations, for sweeps and populations alike."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rlnb.records.runs import plain_value

Grid = Mapping[str, Iterable[Any]]  # as the user writes it: by setting, the values to try
Choices = dict[str, list[Any]]  # the same, once it has been checked
Combination = dict[str, Any]  # one value for each setting of a grid
# Takes a setting's name and a value. Returns the value to train with, or raises if it is wrong.
CheckValue = Callable[[str, Any], Any]


def as_grid(grid: object) -> Grid:
    """The `grid` argument of a call. None is a grid with no settings, and so one combination."""
    if grid is None:
        return {}
    if not isinstance(grid, Mapping):
        raise TypeError(f"grid must be a dict such as {{'gamma': [0.9, 0.99]}}; got {grid!r}.")
    return grid


def refuse_overlap(varied: Iterable[str], fixed: Mapping[str, object]) -> None:
    """Raise if a setting that varies has also been given one value for all runs."""
    for name in varied:
        if name in fixed:
            raise ValueError(f"{name} is given twice, so is both varied and fixed: leave one out.")


def checked_choices(grid: Grid, check: CheckValue) -> Choices:
    """Each setting's values as a list, after `check`. Their labels must tell them apart."""
    choices = {}
    for name, values in grid.items():
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise TypeError(f"The values to try for {name} must be a list; got {values!r}.")
        choices[name] = [check(name, value) for value in values]
        labels = [plain_value(value) for value in choices[name]]
        if not labels or len(set(labels)) < len(labels):
            raise ValueError(f"{name} needs one or more values that differ in name; got {labels}.")
    return choices


def count_combinations(choices: Choices) -> int:
    """How many combinations there are, without making them."""
    return math.prod(len(values) for values in choices.values())


def combinations(choices: Choices) -> list[Combination]:
    """Every way to take one value for each setting. The last setting changes fastest."""
    rows = itertools.product(*choices.values())
    return [dict(zip(choices, row, strict=True)) for row in rows]


def plain_values(combination: Combination) -> dict[str, Any]:
    """A combination as numbers and text, from which its label and its stored name are made."""
    return {name: plain_value(value) for name, value in combination.items()}
