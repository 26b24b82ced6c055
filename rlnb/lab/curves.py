"""The dashboard's curves: which are chosen, their numbers for the page, and a still picture."""

import weakref
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rlnb.lab import differences, subjects
from rlnb.lab.roster import Roster
from rlnb.lab.subjects import Subject
from rlnb.training import inspecting
from rlnb.training.run import Run
from rlnb.views.curve_data import Curve, Series, short_title_of
from rlnb.views.curves import plot_series
from rlnb.views.figure import png_of
from rlnb.views.history_curves import group_curves, latest_marks
from rlnb.views.markup import encoded


class _Read(NamedTuple):
    """For each of a subject's lines, its curves by name; and the state that they were read in."""

    state: tuple[object, ...]
    lines: list[dict[str, Curve]]


class Curves:
    """The curves of a roster's agents, in some panels."""

    def __init__(self, first: Subject, panels: Sequence[str] | None) -> None:
        self._read: weakref.WeakKeyDictionary[Subject, _Read] = weakref.WeakKeyDictionary()
        self.choose(first, panels)

    def choose(self, subject: Subject, panels: Sequence[str] | None) -> None:
        """Choose the curves by name, or with None leave the choice to the algorithm."""
        if panels is not None and (isinstance(panels, str) or not panels):
            raise ValueError(f"panels must be a list of names, such as ['loss']; got {panels!r}.")
        run = subjects.run_of(subject)
        known = inspecting.curve_names(run)
        unknown = [name for name in panels or () if name not in known]
        # Until the algorithm has reported its figures, any name may turn out to be one of them.
        if unknown and len(run.history.figure_names()) > 1:
            raise ValueError(f"There is no curve {unknown[0]!r}; there are {known}.")
        self._chosen = panels

    def description(self, roster: Roster) -> dict[str, object]:
        """What the page draws. The earlier agents come first, so as to lie behind the others."""
        run = subjects.run_of(furthest(roster))
        panels = self._panels(run)
        choices = dict.fromkeys(inspecting.curve_names(run) + panels)
        lines = []
        for subject in *roster.earlier, *roster.agents:
            about = {"agent": subjects.key_of(subject), "name": roster.name(subject)}
            described = described_lines(roster, subject)
            for line, curves in zip(described, self._of(subject, panels), strict=True):
                numbers = [[_packed(row) for row in curves[name].rows()] for name in panels]
                lines.append(line | about | {"curves": numbers})
        return {
            "panels": panels,
            "titles": {name: _title(name, run) for name in choices},
            "lines": lines,
            "lastStep": max(subject.steps for subject in (*roster.earlier, *roster.agents)),
            "unit": _unit(run),
        }

    def png(self, roster: Roster) -> bytes:
        """The picture that a saved notebook shows."""
        subject = furthest(roster)
        panels = self._panels(subjects.run_of(subject))
        series: list[Series] = []
        for old in roster.earlier:
            name = "" if series else "earlier"  # one line of the legend stands for them all
            for line, curves in zip(roster.lines(old), self._of(old, panels), strict=True):
                series.append(Series(name, line.colour, curves, steps=old.steps))
        for index in range(len(roster.agents)):
            series += self._named_series(roster, index, panels)
        unit = _unit(subjects.run_of(subject))
        return png_of(plot_series(series, panels, subject.title, unit=unit))

    def _named_series(self, roster: Roster, index: int, panels: list[str]) -> list[Series]:
        subject = roster.agents[index]
        name = roster.name(subject)
        if words := differences.from_the_first(roster, subject):
            name += f" ({words})"
        # A change is marked once: on the parent and not its fork, and on the first line only.
        inherited = roster.entries[subject].inherited if index else 0
        marks = latest_marks(subjects.first_history(subject), subject.steps, skip=inherited)
        labels = differences.group_labels(subject)
        everything = zip(roster.lines(subject), labels, self._of(subject, panels), strict=True)
        series = []
        for line, label, curves in everything:
            words = f"{name}, {label}" if label else name
            series.append(Series(words, line.colour, curves, marks, subject.steps, line.pattern))
            marks = []
        return series

    def _panels(self, run: Run) -> list[str]:
        # An algorithm that names no panels has some once it has reported its first figures.
        return list(self._chosen or inspecting.live_panels(run))

    def _of(self, subject: Subject, panels: list[str]) -> list[dict[str, Curve]]:
        """Reading a history is most of the cost, so it is done again only if that has moved on."""
        groups = subjects.groups(subject).values()
        state = panels, subject.steps, [history for group in groups for history in group]
        if subject not in self._read or self._read[subject].state != state:
            self._read[subject] = _Read(state, [group_curves(group, panels) for group in groups])
        return self._read[subject].lines


def described_lines(roster: Roster, subject: Subject) -> list[dict[str, object]]:
    """Each has the step from which it is the agent's own, and no longer its parent's."""
    origin = roster.entries[subject].origin if subject in roster.entries else None
    about = {"ownFrom": origin.step if origin else 0}
    lines = zip(roster.lines(subject), differences.group_labels(subject), strict=True)
    return [line._asdict() | about | {"label": label} for line, label in lines]


def _unit(run: Run) -> str:
    """What the axis counts. `learn(offline=True)` counts steps that no environment took."""
    if run.agent.learns_offline:
        return "updates"
    if not run.history.offline_steps:
        return "steps"
    return "offline steps" if run.history.offline_steps >= run.steps else "steps, some offline"


def _title(name: str, run: Run) -> str:
    is_of_episodes = name in ("reward", "length", *run.history.tracked_names())
    return f"{short_title_of(name)}, rolling mean" if is_of_episodes else short_title_of(name)


def furthest(roster: Roster) -> Subject:
    """The agent that has trained longest, and so has reported the most figures."""
    return max(roster.agents, key=lambda subject: subject.steps)


def _packed(numbers: np.ndarray) -> str:
    """As bytes, which are exact, and quicker to write and read than JSON's digits."""
    return encoded(numbers.astype("<f8").tobytes())
