"""What a task is, so that scores from different tasks are never ranked together.

A task is its classes' code, its wrappers, its time limit and the contents of its parameters. The
state of its episode and its random generators are no part of it. An identity is plain data, and is
the same in another process. `identify.py` makes one. Nothing here loads TensorFlow.
"""

import itertools
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import Any, Self

from rlnb.records.families import WEIGHT

Parts = Mapping[str, str]  # by a path such as "Shop.prices.milk": a number, or else a digest
DIGEST_MARK = "#"  # starts a digest
# These end a digest that may change with the version of Python, or with a library's release.
CODE_MARK = "+code"
LIBRARY_MARK = "+library"
_PYTHON = "{}.{}".format(*sys.version_info)
_RELEASES = " ".join(map(metadata.version, ("rlnb", "gymnasium", "numpy", "pandas", "scipy")))


class DifferentTasks(ValueError):
    """Scores that were to be ranked together come from more than one task."""


@dataclass(frozen=True)
class TaskIdentity:
    """Two identities are of one task if they have no `differences`.

    `state` has the paths that playing is known to change. `rewards` is a digest of those in a few
    seeded random steps, if they repeat. A file may give the `name` alone.
    """

    name: str
    parts: Parts = field(default_factory=dict)
    state: frozenset[str] = frozenset()
    rewards: str | None = None
    python: str = _PYTHON
    releases: str = _RELEASES

    def differences(self, other: "TaskIdentity", state: Collection[str] = ()) -> list[str]:
        """A phrase for each. What is `state` in either task is state in both."""
        if not self.parts or not other.parts:
            return [] if self.name == other.name else [f"{self.name} is not {other.name}"]
        paths = changed_paths(self.parts, other.parts, {*self.state, *other.state, *state})
        paths = [path for path in paths if self._can_compare(other, path)]
        if paths:
            return [_in_words(path, self.parts.get(path), other.parts.get(path)) for path in paths]
        if self.rewards and other.rewards and self.rewards != other.rewards:
            return ["the same actions earn other rewards"]
        return []

    def _can_compare(self, other: "TaskIdentity", path: str) -> bool:
        """An upgrade changes byte code, and the attributes that a library's objects have."""
        values = self.parts.get(path, LIBRARY_MARK) + other.parts.get(path, LIBRARY_MARK)
        if CODE_MARK in values and self.python != other.python:
            return False
        return LIBRARY_MARK not in values or self.releases == other.releases

    def paying(self, weights: Mapping[str, float]) -> Self:
        """The task whose reward is the sum of these terms, each times its weight."""
        parts = {WEIGHT + name: repr(weight + 0.0) for name, weight in weights.items()}
        return replace(self, parts={**self.parts, **parts}) if parts else self

    def unweighted(self) -> Self:
        """The task without the weights that `paying` has added."""
        parts = {path: x for path, x in self.parts.items() if not path.startswith(WEIGHT)}
        return replace(self, parts=parts)

    def to_data(self) -> dict[str, Any]:
        """For JSON."""
        return vars(self) | {"parts": dict(self.parts), "state": sorted(self.state)}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        fields: dict[str, Any] = {**data, "state": frozenset(data["state"])}
        return cls(**fields)


def is_under(path: str, roots: Collection[str]) -> bool:
    """Whether it is one of these paths, or leads into one of them."""
    leading = itertools.accumulate(path.split("."), lambda start, name: f"{start}.{name}")
    return any(start in roots for start in leading)


def changed_paths(old: Parts, new: Parts, ignored: Collection[str] = ()) -> list[str]:
    changed = (path for path in {**old, **new} if old.get(path) != new.get(path))
    return [path for path in changed if not is_under(path, ignored)]


def _in_words(path: str, ours: str | None, theirs: str | None) -> str:
    if any(value and value.startswith(DIGEST_MARK) for value in (ours, theirs)):
        return f"{path} differs"
    return f"{path} is {ours or 'not set'} in one and {theirs or 'not set'} in the other"


def first_difference(tasks: Iterable[tuple[str, TaskIdentity | None]]) -> str:
    """A sentence on two of these labelled tasks that differ, or else nothing. None is unknown."""
    distinct: list[tuple[str, TaskIdentity]] = []
    for label, task in tasks:
        if task is not None and all(task != known for _, known in distinct):
            distinct.append((label, task))
    state = {path for _, task in distinct for path in task.state}
    for (label, task), (other_label, other) in itertools.combinations(distinct, 2):
        if differences := task.differences(other, state):
            whose = f"the runs of {label}" if label == other_label else f"{label} and {other_label}"
            return f"{whose} are on different tasks: {differences[0]}."
    return ""


def require_one_task(tasks: Iterable[tuple[str, TaskIdentity | None]], mend: str) -> None:
    if difference := first_difference(tasks):
        raise DifferentTasks(f"These scores cannot be ranked together, as {difference} {mend}")
