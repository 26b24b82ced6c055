"""Who is on a dashboard, what each is called, and how to bring back one that has left."""

from typing import Any

from rlnb.lab import subjects
from rlnb.lab.subjects import Subject
from rlnb.views.live import Series, setting_in_words

_KEPT, _DIFFERENCES = 3, 3


class Roster:
    def __init__(self, first: Subject) -> None:
        self.agents: list[Any] = [first]
        self.earlier: list[Any] = []
        self._numbers, self._inherited = {first: 0}, {first: 0}
        self._undo: list[tuple[Subject, Subject]] = []  # each, and what it was

    def name(self, subject: Subject) -> str:
        if subject not in self.agents:
            return "earlier"
        return f"fork {number}" if (number := self._numbers[subject]) else "original"

    def add(self, fork: Subject, inherited: int) -> None:
        """`inherited` is how many of its changes of settings were made before it was forked."""
        self._numbers[fork], self._inherited[fork] = 1 + max(self._numbers.values()), inherited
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
        self.earlier += [since] if since and since.steps else []
        self.agents += [subject] * (subject not in self.agents)
        return subject

    def _retire(self, subject: Subject, old: Subject) -> None:
        self.earlier[:] = [*self.earlier, old][-_KEPT:]
        self._undo = [x for x in (*self._undo, (subject, old)) if x[1] in self.earlier]
        for table in self._numbers, self._inherited:  # so that the others' memory can be freed
            kept = *self.agents, *(x for x, _ in self._undo)
            for gone in [x for x in table if x not in kept]:
                del table[gone]

    def series(self) -> list[tuple[Subject, Series]]:
        """The grey ones come first, to lie behind the others."""
        found = [
            (old, Series("earlier" * (not i), "0.75", histories, old.steps, 2**62))
            for i, old in enumerate(self.earlier)
            for histories in subjects.groups(old).values()
        ]
        for subject in self.agents:
            groups = subjects.groups(subject)
            inherited = 0 if subject is self.agents[0] else self._inherited[subject]
            for i, (label, histories) in enumerate(groups.items()):
                name = ", ".join(filter(None, [self._description(subject), label]))
                colour = f"C{self._numbers[subject] * len(groups) + i}"
                marked = 2**62 if i else inherited
                found.append((subject, Series(name, colour, histories, subject.steps, marked)))
        return found

    def _description(self, subject: Subject) -> str:
        """Its name, and the settings in which it now differs from the first."""
        ours, first = subject.config.to_dict(), self.agents[0].config.to_dict()
        shared = subject.config.declared_with("shared")  # the others differ in every fork
        telling = shared.keys() - subject.config.with_role("source").keys()
        names = [k for k in ours if k in telling and ours[k] != first[k]]
        words = [setting_in_words(name, ours[name]) for name in names[:_DIFFERENCES]]
        if subjects.run_of(subject).task.recipe != subjects.run_of(self.agents[0]).task.recipe:
            words.append("another task")
        listed = ", ".join(words + ["…"] * (len(names) > _DIFFERENCES))
        return self.name(subject) + f" ({listed})" * bool(words)
