"""Runs in the kernel of a notebook that is being marked, and writes down each mark that it gets."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import rlnb
from rlnb.course import exercises

_marks: dict[str, dict[str, str]] = {}


def start(path: str) -> None:
    """A file outlasts the kernel, and gets the marks that a cell does not display."""
    original = exercises.mark

    def mark(answer: Callable[..., Any]) -> exercises.Mark:
        found = original(answer)
        _marks[found.exercise] = vars(found)
        Path(path).write_text(json.dumps(_marks), encoding="utf-8")
        return found

    exercises.mark = mark  # which is where `rlnb.mark` looks


def mark_if_unmarked(name: str, defined: dict[str, Any]) -> None:
    if name in defined and name not in _marks:
        rlnb.mark(defined[name])
