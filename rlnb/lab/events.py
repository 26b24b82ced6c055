"""The timeline's events: every change, edit of the task, fork and pause of a dashboard's agents."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from rlnb.lab import subjects
from rlnb.lab.roster import Roster
from rlnb.lab.subjects import Subject
from rlnb.records.history import CLEARED
from rlnb.views.history_curves import setting_in_words

_LONGEST_VALUE = 80  # characters


class Event(NamedTuple):
    step: int
    kind: Literal["change", "task", "fork", "pause"]
    words: str
    was: str  # the value before a change
    agent: str  # its key


def events_of(roster: Roster) -> list[Event]:
    """In the order of their steps. What a fork has from its parent is listed once."""
    events: list[Event] = []
    listed: set[tuple[int, int, str]] = set()
    for subject in roster.agents:
        entry = roster.entries[subject]
        key = subjects.key_of(subject)
        if entry.origin:
            events.append(Event(entry.origin.step, "fork", entry.origin.words, "", key))
        for i, change in enumerate(_changes(subject, entry.captions)):
            identity = i, change.step, change.words
            if i >= entry.inherited or identity not in listed:
                events.append(change)
            listed.add(identity)
        events += [Event(step, "pause", words, "", key) for step, words in entry.pauses]
    return sorted(events, key=lambda event: event.step)


def _changes(subject: Subject, captions: dict[int, str]) -> Iterator[Event]:
    key = subjects.key_of(subject)
    roles = subject.config.declared_with("role")
    for i, row in enumerate(subjects.change_rows(subject)):
        step, name = row["step"], row["setting"]
        if name == CLEARED:
            yield Event(step, "change", setting_in_words(name, None), "", key)
        elif name == "env":
            yield Event(
                step, "task", captions.get(i) or setting_in_words(name, row["new"]), "", key
            )
        else:  # a setting that is no longer there was a parameter of an earlier task
            kind: Literal["change", "task"] = (
                "task" if roles.get(name, "task") == "task" else "change"
            )
            yield Event(step, kind, f"{name}={_short(row['new'])}", _short(row["old"]), key)


def _short(value: object) -> str:
    text = str(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
