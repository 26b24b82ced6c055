"""Marks a student's notebook without a browser, by running it from the top in a new process."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import nbformat

from rlnb.course.exercises import UNANSWERED, WRONG, Mark, Record, exercises
from rlnb.course.slicing import needed_code
from rlnb.course.supervising import FATAL, Limits, Outcome, run_cells

UNKNOWN = "unknown"
LARGEST_NOTEBOOK = 200_000_000  # bytes
_ASK = "__import__('sys').modules['rlnb.course.notebook_process'].mark_at_the_end"  # sets no name
_SYNTAX_ERRORS = "SyntaxError", "IndentationError", "TabError"


def read_notebook(path: Path) -> nbformat.NotebookNode:
    if path.stat().st_size > LARGEST_NOTEBOOK:
        raise ValueError(f"it is over {LARGEST_NOTEBOOK // 10**6} MB. Clear its outputs.")
    try:
        return nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
    except OSError:
        raise
    except Exception as error:  # nbformat has many ways to fail
        raise ValueError(f"it is not a notebook ({str(error)[:80] or repr(error)}).") from None


def code_cells(notebook: nbformat.NotebookNode) -> list[str]:
    return [str(x.get("source", "")) for x in notebook.cells if x.get("cell_type") == "code"]


def mark_notebook(path: Path, whole: bool = False, seconds: float = 120, *more: Any) -> list[Mark]:
    """The last mark of each exercise of the notebook's lessons. Stored outputs are ignored."""
    cells = code_cells(read_notebook(path))
    marks = mark_cells(cells, lesson_records(cells), whole, Limits(seconds, *more))
    if not marks:
        raise ValueError("it holds no exercise of any lesson.")
    return marks


def lesson_records(cells: list[str]) -> dict[str, Record]:
    """Those of each lesson of which the cells have an exercise."""
    found = [x for name, x in exercises().items() if about(name, "\n".join(cells))]
    # A copy of a lesson from the shorter, earlier course owes only the exercises that it had.
    key = "was" if all("was" in x for x in found) else "lesson"
    return {name: x for name, x in exercises().items() if x.get(key) in {y[key] for y in found}}


def teachers_records(cells: list[str], whole: bool, limits: Limits) -> dict[str, Record]:
    """The exercises that a teacher's notebook declares, and those of the lessons that it marks."""
    outcome = run_cells(cells if whole else needed_code(cells, ()), {}, limits)
    for number, (error, words) in outcome.errors.items():
        mend = " It runs in an empty folder: see --file." * (error == "FileNotFoundError")
        raise ValueError(f"its code cell {number + 1} stops with {error}: {words}{mend}")
    known = exercises() | outcome.declared
    for name in (name for name in outcome.unknown if name not in known):
        raise ValueError(f"it marks {name}, but no rlnb.exercise({name}, ...) declares that.")
    if not (names := [*outcome.unknown, *outcome.declared]):
        raise ValueError("it holds no exercise. Declare each with rlnb.exercise.")
    return {name: known[name] for name in names}


def mark_cells(
    cells: list[str], records: dict[str, Record], whole: bool, limits: Limits
) -> list[Mark]:
    """A mark for each record, and then one for each other name that the cells mark."""
    code, cells = "\n".join(cells), list(cells if whole else needed_code(cells, records))
    for name in records:
        lost = not re.search(rf"(?m)^[^#\n]*\bmark\(\s*{name}\s*\)", code)
        cells.append(f"{_ASK}({name!r}, globals(), {lost})  # mark({name})")
    outcome = run_cells(cells, records, limits)
    marks = [_verdict(name, outcome, cells) for name in records]
    for number, (error, words) in sorted(outcome.errors.items())[:1]:  # often a failed import
        cause = f"\nBefore that, code cell {number + 1} stopped with {error}: {words}"
        for i, x in enumerate(marks):
            if "' is not defined" in x.hint and not about(x.exercise, cells[number]):
                marks[i] = replace(x, hint=x.hint + cause)
    if outcome.interrupted:  # the student may have waited for that cell, and seen another mark
        note = f"\nA cell was interrupted after {limits.seconds:g} s. --timeout allows it more."
        marks = [x if x else replace(x, hint=x.hint + note) for x in marks]
    hint = "It is not one of these exercises. If it is a teacher's, mark with their copy."
    return marks + [Mark(name, UNKNOWN, hint) for name in outcome.unknown]


def about(name: str, source: str) -> bool:
    return bool(re.search(rf"(\bdef |\bclass |\bmark\()\s*{name}\b", source))


def _verdict(name: str, outcome: Outcome, cells: list[str]) -> Mark:
    """The mark that was shown, or else the error that the student saw in its place."""
    shown = outcome.marks.get(name)
    if shown is not None and shown.result != UNANSWERED:
        return shown
    for error, words in (x for i, x in sorted(outcome.errors.items()) if about(name, cells[i])):
        if error in (FATAL, "KeyboardInterrupt") and shown is None:
            return Mark(name, WRONG, words if error == FATAL else "It took too long.")
        if error in _SYNTAX_ERRORS or shown is None:
            words = re.sub(r"\(\S+, (line \d+)\)$", r"(\1)", words)  # the file is made up
            return Mark(name, WRONG, f"Its cell stops with {error}: {words}")
    if shown is not None:
        return shown
    for words in (words for error, words in outcome.errors.values() if error == FATAL):
        return Mark(name, WRONG, words)
    return Mark(name, UNANSWERED, "It is not defined.")
