"""Who is on a dashboard, what each is called, and how to bring back one that has left."""

from collections.abc import Sequence

from rlnb.lab import subjects
from rlnb.lab.subjects import Subject
from rlnb.views.curve_data import Series
from rlnb.views.history_curves import group_curves, latest_marks, setting_in_words

_KEPT = 3  # of those that have left
_DIFFERENCES = 3  # that a legend lists
_GREY = "0.75"


class Roster:
    """`agents` are those that train, and `earlier` the last few that were reset or dropped."""

    def __init__(self, first: Subject) -> None:
        self.agents: list[Subject] = [first]
        self.earlier: list[Subject] = []
        self._numbers = {first: 0}
        self._inherited = {first: 0}  # how many of its changes of settings are its parent's
        self._undo: list[tuple[Subject, Subject]] = []  # each, and what it was

    def name(self, subject: Subject) -> str:
        if subject not in self.agents:
            return "earlier"
        number = self._numbers[subject]
        return f"fork {number}" if number else "original"

    def add(self, fork: Subject, inherited: int) -> None:
        """Add a fork, of whose changes of settings the first `inherited` were its parent's."""
        self._numbers[fork] = 1 + max(self._numbers.values())
        self._inherited[fork] = inherited
        self.agents.append(fork)

    def reset(self, subject: Subject) -> None:
        self._retire(subject, subjects.become(subject))
        self._inherited[subject] = 0

    def drop(self, subject: Subject) -> None:
        if len(self.agents) == 1:
            raise ValueError("The last agent cannot be dropped.")
        self.agents.remove(subject)
        self._retire(subject, subject)

    @property
    def can_undo(self) -> bool:
        return bool(self._undo)

    def undo(self) -> Subject:
        """Take back the last reset or drop. What was learned since a reset goes to `earlier`."""
        if not self._undo:
            raise ValueError("There is no reset or drop to undo.")
        subject, old = self._undo[-1]
        since = None if subject is old else subjects.become(subject, old)
        self._undo.pop()
        self.earlier.remove(old)
        if since is not None and since.steps:
            self.earlier.append(since)
        if subject not in self.agents:
            self.agents.append(subject)
        return subject

    def _retire(self, subject: Subject, old: Subject) -> None:
        self.earlier[:] = [*self.earlier, old][-_KEPT:]
        self._undo = [x for x in (*self._undo, (subject, old)) if x[1] in self.earlier]
        for table in self._numbers, self._inherited:  # so that the others' memory can be freed
            kept = *self.agents, *(x for x, _ in self._undo)
            for gone in [x for x in table if x not in kept]:
                del table[gone]

    def series(self, panels: Sequence[str]) -> list[tuple[Subject, Series]]:
        """What to draw in these panels: a series for each agent, or each group of a population.

        The earlier ones are grey, and come first so as to lie behind the others.
        """
        found = []
        for i, old in enumerate(self.earlier):
            name = "earlier" if i == 0 else ""  # one line of the legend stands for them all
            for histories in subjects.groups(old).values():
                curves = group_curves(histories, panels)
                found.append((old, Series(name, _GREY, curves, steps=old.steps)))
        for subject in self.agents:
            found += [(subject, each) for each in self._series_of(subject, panels)]
        return found

    def _series_of(self, subject: Subject, panels: Sequence[str]) -> list[Series]:
        groups = subjects.groups(subject)
        steps = subject.steps
        # A change is marked once: on the parent and not its fork, and on the first group only.
        inherited = 0 if subject is self.agents[0] else self._inherited[subject]
        found = []
        for i, (label, histories) in enumerate(groups.items()):
            name = self._description(subject)
            if label:
                name += f", {label}"
            colour = f"C{self._numbers[subject] * len(groups) + i}"
            marks = latest_marks(histories[0], steps, skip=inherited) if i == 0 else []
            found.append(Series(name, colour, group_curves(histories, panels), marks, steps))
        return found

    def _description(self, subject: Subject) -> str:
        """Its name, and the settings in which it now differs from the first."""
        config = subjects.config_of(subject)
        ours, first = config.to_dict(), subjects.config_of(self.agents[0]).to_dict()
        shared = config.declared_with("shared")  # the others differ in every fork
        telling = shared.keys() - config.with_role("source").keys()
        names = [k for k in ours if k in telling and ours[k] != first.get(k, ours[k])]
        words = [setting_in_words(name, ours[name]) for name in names[:_DIFFERENCES]]
        if subjects.run_of(subject).task.recipe != subjects.run_of(self.agents[0]).task.recipe:
            words.append("another task")
        if len(names) > _DIFFERENCES:
            words.append("…")
        if not words:
            return self.name(subject)
        return f"{self.name(subject)} ({', '.join(words)})"
