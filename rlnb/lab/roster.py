"""Who is on a dashboard, who is shown, and how to bring back one that has left."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from string import ascii_lowercase
from typing import NamedTuple

from rlnb.lab import subjects
from rlnb.lab.subjects import Subject
from rlnb.views.curve_data import Mark

_KEPT = 3  # of those that have left, and of the steps that can be undone
_GREY = "#9a9a9a"
# Each stands out from white and from black.
_COLOURS = (
    "#3b8ad9",  # blue
    "#e0720b",  # orange
    "#2aa05a",  # green
    "#a66fd9",  # purple
    "#e5565f",  # red
    "#159faf",  # teal
    "#a38f14",  # olive
    "#dc5cb0",  # pink
    "#b07d5c",  # brown
    "#7d84e8",  # indigo
)


class Line(NamedTuple):
    """What is drawn in one colour: an agent, or a group of a population's members."""

    tag: str  # such as "2", or "2b" for a group; it tells lines apart without their colours
    colour: str
    pattern: int = 0  # 0 is solid. Lines that have to share a colour have different dashes.


@dataclass
class Entry:
    """What a dashboard knows of an agent that the agent's own history does not."""

    number: int
    lines: list[Line]
    origin: Mark | None = None  # where it was forked or reset
    inherited: int = 0  # how many of its changes of settings were its parent's
    pauses: list[Mark] = field(default_factory=list)
    captions: dict[int, str] = field(default_factory=dict)  # better words, by a change's index


class _Departure(NamedTuple):
    """All that a reset or a drop has changed."""

    subject: Subject
    old: Subject  # what it was, which for a drop is itself
    entry: Entry
    place: int  # among the agents
    pushed_out: list[Subject]  # of `earlier`


class Roster:
    """`agents` are those that train, and `earlier` the last few that were reset or dropped.

    The others are compared with the first. `past` is a copy of an agent at an earlier step.
    """

    def __init__(self, first: Subject) -> None:
        self.agents: list[Subject] = [first]
        self.earlier: list[Subject] = []
        self.selected = first
        self.past: Subject | None = None
        self.past_of = first
        self.entries: dict[Subject, Entry] = {}
        self._departures: list[_Departure] = []
        self._forks = 0
        self.entries[first] = Entry(0, self._new_lines(first, 0))

    @property
    def shown(self) -> Subject:
        """The one that is on the screen, and that the buttons act on."""
        return self.selected if self.past is None else self.past

    @property
    def owner(self) -> Subject:
        """The one whose present or past is on the screen."""
        return self.selected if self.past is None else self.past_of

    def name(self, subject: Subject) -> str:
        if subject not in self.entries:
            return "earlier"
        number = self.entries[subject].number
        return f"fork {number}" if number else "original"

    def lines(self, subject: Subject) -> list[Line]:
        if subject in self.entries:
            return self.entries[subject].lines
        return [Line("", _GREY) for _ in subjects.groups(subject)]

    def find(self, key: str) -> Subject | None:
        """The one that the page calls `key`, unless it has gone since."""
        return next((x for x in (*self.agents, *self.earlier) if subjects.key_of(x) == key), None)

    # ---- Coming and going ----

    def add(self, fork: Subject, parent: Subject, inherited: int) -> None:
        """Add a fork, of whose changes of settings the first `inherited` were its parent's."""
        self._forks += 1
        origin = Mark(fork.steps, f"forked from {self.name(parent)}")
        entry = Entry(self._forks, self._new_lines(fork, self._forks), origin, inherited)
        if parent in self.entries:
            entry.captions = {
                i: x for i, x in self.entries[parent].captions.items() if i < inherited
            }
        self.entries[fork] = entry
        self.agents.append(fork)

    def reset(self, subject: Subject) -> None:
        self._note_departure(subject, subjects.become(subject))
        entry = self.entries[subject]
        self.entries[subject] = Entry(entry.number, entry.lines, Mark(0, "reset"))

    def drop(self, subject: Subject) -> None:
        if len(self.agents) == 1:
            raise ValueError("The last agent cannot be dropped.")
        self._note_departure(subject, subject)
        self.agents.remove(subject)
        del self.entries[subject]

    @property
    def undoable(self) -> str:
        """What `undo` would take back, in words. It is empty if there is nothing."""
        if not self._departures:
            return ""
        last = self._departures[-1]
        name = f"fork {last.entry.number}" if last.entry.number else "the original"
        return f"the {'drop' if last.subject is last.old else 'reset'} of {name}"

    def undo(self) -> Subject:
        """Take back the last reset or drop. What was learned since a reset goes to `earlier`."""
        if not self._departures:
            raise ValueError("There is no reset or drop to undo.")
        subject, old, entry, place, pushed_out = self._departures[-1]
        since = None if subject is old else subjects.become(subject, old)
        self._departures.pop()
        self.entries[subject] = entry
        self.earlier[:] = [*pushed_out, *(x for x in self.earlier if x is not old)]
        if since is None:
            self.agents.insert(place, subject)
        elif since.steps:
            self.earlier.append(since)
        return subject

    def _note_departure(self, subject: Subject, old: Subject) -> None:
        self.earlier.append(old)
        pushed_out = self.earlier[:-_KEPT]
        del self.earlier[:-_KEPT]
        place = self.agents.index(subject)
        self._departures.append(_Departure(subject, old, self.entries[subject], place, pushed_out))
        del self._departures[:-_KEPT]

    def _new_lines(self, subject: Subject, number: int) -> list[Line]:
        """An agent gets the least used colour. Groups have theirs in every fork, to be compared."""
        entries = [*self.entries.values(), *(x.entry for x in self._departures)]  # undo's too
        taken = [line for entry in entries for line in entry.lines]
        uses = Counter(line.colour for line in taken)
        n_groups = len(subjects.groups(subject))
        lines: list[Line] = []
        for i in range(n_groups):
            if n_groups == 1:
                tag, colour = str(number), min(_COLOURS, key=uses.__getitem__)
            else:
                tag, colour = f"{number}{_letters(i)}", _COLOURS[i % len(_COLOURS)]
            patterns = {line.pattern for line in (*taken, *lines) if line.colour == colour}
            lines.append(Line(tag, colour, next(x for x in count() if x not in patterns)))
        return lines


def _letters(index: int) -> str:
    """a to z, and then aa, ab and so on."""
    rounds, place = divmod(index, len(ascii_lowercase))
    return (_letters(rounds - 1) if rounds else "") + ascii_lowercase[place]
