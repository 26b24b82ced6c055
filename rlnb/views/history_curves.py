"""Reads curves and marks from the history of a run."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rlnb.envs.names import REGRET
from rlnb.records.history import CLEARED, RECENT, History
from rlnb.records.table import Columns
from rlnb.views.curve_data import Curve, Mark, median_of

TOTAL_REGRET = "total_regret"
_POINTS_OF_A_LINE = 400
_POINTS_OF_A_BAND = 150
_LATEST_MARKS = 6
_LATEST_CHANGES = 200  # that are searched for those marks
_DRAGS_IN_A_RUN = 30  # changes of one setting within a thirtieth of a run count as one drag


class HistoryCurves:
    """The curves of one history by name, each with about `points` points at most.

    A name is a column of the episodes, the updates, the health or the evaluations, and is looked
    for in that order. "evaluation/name" is a column of the evaluations, and "evaluation" is their
    reward.
    """

    def __init__(self, history: History, points: int) -> None:
        self._history = history
        self._points = points
        self._episodes = history.outline("episodes", points, least=RECENT)
        self._updates = history.outline("updates", points)
        self._health = history.outline("health", points)
        self._evaluations = history.outline("evaluations", points)

    def curve(self, name: str) -> Curve:
        """The curve of that name, or an empty one. That of episodes is their rolling mean."""
        for table in self._episodes, self._updates, self._health:
            if name in table:
                return Curve(table["step"], table[name])
        return self._total_regret() if self.is_total_regret(name) else self.evaluated(name)

    def _total_regret(self) -> Curve:
        """The sum of the episodes' regrets so far."""
        with self._history.lock:
            episodes = self._history.tables["episodes"].arrays()
        totals = np.nancumsum(episodes[REGRET])
        rows = np.linspace(0, len(totals) - 1, min(len(totals), self._points)).astype(int)
        return Curve(episodes["step"][rows], totals[rows])

    def evaluated(self, name: str) -> Curve:
        """What the evaluations found of a number. The reward has a band of one deviation."""
        table = self._evaluations
        column = "reward" if name == "evaluation" else name.removeprefix("evaluation/")
        if column not in table:
            return Curve.of()
        values = table[column]
        if column == "reward":
            return Curve(table["step"], values, (values - table["std"], values + table["std"]))
        return Curve(table["step"], values)

    def single_episodes(self, name: str) -> Curve:
        """A number of evenly spaced training episodes, with no averaging."""
        return Curve(self._single_episodes["step"], self._single_episodes[name])

    def is_of_episodes(self, name: str) -> bool:
        return name in self._episodes

    def is_of_updates(self, name: str) -> bool:
        return name in self._updates and not self.is_of_episodes(name)

    def is_total_regret(self, name: str) -> bool:
        return name == TOTAL_REGRET and REGRET in self._episodes

    def is_of_health(self, name: str) -> bool:
        return name in self._health

    @property
    def last_step(self) -> float:
        """The step of the newest episode or update."""
        return max([0, *self._episodes["step"][-1:], *self._updates["step"][-1:]])

    @cached_property
    def _single_episodes(self) -> Columns:
        return self._history.outline("episodes", self._points, most=1)


def group_curves(histories: Sequence[History], names: Sequence[str]) -> dict[str, Curve]:
    """By name, a line for one history, or for several their median with its band."""
    if len(histories) == 1:
        return _lines(histories[0], names, _POINTS_OF_A_LINE)
    runs = [_lines(history, names, _POINTS_OF_A_BAND) for history in histories]
    return {name: median_of([run[name] for run in runs], _POINTS_OF_A_BAND) for name in names}


def _lines(history: History, names: Sequence[str], points: int) -> dict[str, Curve]:
    curves = HistoryCurves(history, points)
    return {name: curves.curve(name).without_band().finite() for name in names}


def marks_by_step(history: History) -> list[Mark]:
    """A mark for each step at which settings were changed, with a line of text for each change."""
    lines: dict[int, list[str]] = {}
    with history.lock:
        for change in history.change_rows:
            name, value = change["setting"], change["new"]
            words = setting_in_words(name, value) if name == CLEARED else f"{name}={value}"
            lines.setdefault(change["step"], []).append(words)
    return [Mark(step, "\n".join(words)) for step, words in lines.items()]


def latest_marks(history: History, steps: int, skip: int = 0) -> list[Mark]:
    """A mark for each of the last few changes in a run of `steps`, after its first `skip`.

    A slider that is dragged makes many changes, of which only the last is marked.
    """
    kept: list[tuple[str, Mark]] = []
    for change in history.change_rows[skip:][-_LATEST_CHANGES:]:
        step = change["step"]
        setting = change["setting"]
        kept = [
            (other, mark)
            for other, mark in kept
            if other != setting or step - mark.step > steps / _DRAGS_IN_A_RUN
        ]
        kept.append((setting, Mark(step, setting_in_words(setting, change["new"]))))
    return [mark for _, mark in kept[-_LATEST_MARKS:]]


def setting_in_words(name: str, value: object) -> str:
    """A setting and its value, short enough for a legend or a mark."""
    if name == "env" and str(value).startswith("rlnb.Gridworld("):
        return "new map"
    if name == CLEARED:
        return "memory cleared"
    return f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value!s:.30}"
