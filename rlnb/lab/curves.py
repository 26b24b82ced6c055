"""The dashboard's curves: which are chosen, their numbers for the page, and a still picture."""

import weakref
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rlnb.lab import differences, subjects
from rlnb.lab.channel import encoded
from rlnb.lab.roster import Roster
from rlnb.lab.subjects import Subject
from rlnb.training import inspecting
from rlnb.training.run import Run
from rlnb.views.curve_data import Curve, Series, short_title_of
from rlnb.views.curves import plot_series
from rlnb.views.figure import png_of
from rlnb.views.history_curves import group_curves, latest_marks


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
            for line, curves in zip(roster.lines(subject), self._of(subject, panels), strict=True):
                numbers = [[_packed(row) for row in curves[name].rows()] for name in panels]
                lines.append(line._asdict() | about | {"curves": numbers})
        return {
            "panels": panels,
            "titles": {name: short_title_of(name) for name in choices},
            "lines": lines,
            "lastStep": max(subject.steps for subject in (*roster.earlier, *roster.agents)),
            "unit": "updates" if run.agent.learns_offline else "steps",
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
        return png_of(plot_series(series, panels, subject.title))

    def _named_series(self, roster: Roster, index: int, panels: list[str]) -> list[Series]:
        subject = roster.agents[index]
        name = roster.name(subject)
        if words := differences.in_words(differences.differing([roster.agents[0], subject]), 1):
            name += f" ({words})"
        # A change is marked once: on the parent and not its fork, and on the first line only.
        inherited = roster.entries[subject].inherited if index else 0
        marks = latest_marks(subjects.first_history(subject), subject.steps, skip=inherited)
        series: list[Series] = []
        for line, curves in zip(roster.lines(subject), self._of(subject, panels), strict=True):
            label = f"{name}, {line.label}" if line.label else name
            series.append(
                Series(label, line.colour, curves, [] if series else marks, subject.steps)
            )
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


def furthest(roster: Roster) -> Subject:
    """The agent that has trained longest, and so has reported the most figures."""
    return max(roster.agents, key=lambda subject: subject.steps)


def _packed(numbers: np.ndarray) -> str:
    """As bytes, which are exact, and quicker to write and read than JSON's digits."""
    return encoded(numbers.astype("<f8").tobytes())
