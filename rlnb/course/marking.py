"""Marks a notebook without a browser, and looks again at each zero that may not be deserved."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from nbformat import NotebookNode

from rlnb.course.exercises import RIGHT, UNANSWERED, WRONG, Mark, Record, exercises
from rlnb.course.hidden_runs import SOMETHING_MISSING, failed_tests
from rlnb.course.hidden_tests import Tests, hidden_tests
from rlnb.course.lessons import LESSONS
from rlnb.course.reading import (
    StoredMark,
    about,
    code_cells,
    files_beside,
    read_notebook,
    stored_marks,
)
from rlnb.course.regions import solved_cells
from rlnb.course.slicing import needed_code, single_statements
from rlnb.course.supervising import FATAL, Limits, Outcome, run_cells
from rlnb.course.verdicts import (
    NOT_DEFINED,
    SYNTAX_ERRORS,
    code_up_to,
    corrected_below,
    run_forgivingly,
    run_from_the_top,
)

UNKNOWN = "unknown"
_NOT_AN_EXERCISE = "It is not one of these exercises. If it is a teacher's, mark with their copy."
_AN_ERROR = re.compile(r"(?m)\b(?:raised|stops with) (\w.*)|\b([A-Z]\w+Error\b.*)")
_CORRECTED = "It counts as right: it is wrong where it is marked, and corrected below that."


class Assignment(NamedTuple):
    """What a notebook is marked against."""

    records: dict[str, Record]
    cells: list[str]  # the teacher's code
    tests: Tests


class Result(NamedTuple):
    marks: dict[str, Mark]
    notes: list[tuple[str, str]]  # for the teacher: the exercise, if any, and a sentence
    unknown: list[str]  # other names that the notebook marks


def mark_notebook(
    path: Path,
    whole: bool = False,
    seconds: float = 120,
    gigabytes: float = 3,
    files: tuple[Path, ...] = (),
) -> list[Mark]:
    """The mark of each exercise of the notebook's lessons. Any note is at the end of its hint."""
    notebook = read_notebook(path)
    cells = code_cells(notebook)
    records = lesson_records(cells)
    lessons = {LESSONS / f"{record['lesson']}.ipynb" for record in records.values()}
    given = [cell for x in lessons if x.exists() for cell in code_cells(read_notebook(x))]
    beside = tuple((Path(x.name), x) for x in files_beside(path, "\n".join(cells)))
    limits = Limits(seconds, gigabytes, files, beside)

    assignment = Assignment(records, given, Tests([], {}, ()))
    marks, notes, unknown = mark_work(notebook, assignment, whole, limits)
    for name, note in notes:
        marks[name] = replace(marks[name], hint=f"{marks[name].hint}\nNote: {note}".strip())
    if not marks and not unknown:
        raise ValueError("it holds no exercise of any lesson.")
    return [*marks.values(), *(Mark(name, UNKNOWN, _NOT_AN_EXERCISE) for name in unknown)]


def lesson_records(cells: list[str]) -> dict[str, Record]:
    """Those of each lesson of which the cells have an exercise."""
    code = "\n".join(cells)
    lessons = {record["lesson"] for name, record in exercises().items() if about(name, code)}
    return {name: record for name, record in exercises().items() if record["lesson"] in lessons}


def read_assignment(teacher: NotebookNode, whole: bool, limits: Limits) -> Assignment:
    """The exercises that a teacher's notebook declares, and those of the lessons that it marks."""
    cells = code_cells(teacher)
    running = cells if whole else needed_code(cells, ())
    outcome = run_cells(running, {}, limits)
    errors = outcome.errors
    declared = outcome.declared
    if (errors or outcome.used_files) and _skipped(cells, running):
        outcome = run_cells(cells, {}, limits)  # what was skipped may write a file that is read
        errors = {cell: x for cell, x in outcome.errors.items() if cell in errors}
        declared = declared | outcome.declared
    for number, (error, words) in errors.items():
        mend = " It runs in an empty folder: see --file." if "NotFound" in error else ""
        raise ValueError(f"its code cell {number + 1} stops with {error}: {words}{mend}")

    known = exercises() | declared
    for name in outcome.unknown:
        if name not in known:
            raise ValueError(f"it marks {name}, but no rlnb.exercise({name}, ...) declares that.")
    names = [*outcome.unknown, *declared]
    if not names:
        raise ValueError("it holds no exercise. Declare each with rlnb.exercise.")
    tests = hidden_tests(teacher, names)
    up_to_marks = dict.fromkeys(names)  # unknown, as nothing was judged
    for test, error in failed_tests(tests, solved_cells(teacher), up_to_marks, whole, limits):
        raise ValueError(
            f"its own answers fail the test in its cell {test.cell}, with {error}. A test shares "
            "no variable or class with an answer, so it must pass what it needs as arguments."
        )
    return Assignment({name: known[name] for name in names}, cells, tests)


def mark_work(
    notebook: NotebookNode, assignment: Assignment, whole: bool, limits: Limits
) -> Result:
    """Runs the notebook from the top, and then again in other ways for the marks in doubt."""
    cells = code_cells(notebook)
    stored = stored_marks(notebook)
    marks, outcome = run_from_the_top(cells, assignment.records, whole, limits)
    first = dict(marks)
    runs = dict.fromkeys(marks, outcome)  # the one that gave each mark

    def look_again(names: list[str], whole: bool) -> None:
        records = {name: assignment.records[name] for name in names}
        new_marks, run = run_forgivingly(cells, records, whole, limits)
        for name, mark in new_marks.items():
            if mark or (_error_in(marks[name]) and not _error_in(mark)):
                marks[name] = mark
                runs[name] = run

    zeros = [name for name, mark in marks.items() if not mark and name not in outcome.cut_short]
    if stumbled := [name for name in zeros if outcome.errors or _error_in(marks[name])]:
        look_again(stumbled, whole)
    notes = [(name, _forgiven(first[name], outcome)) for name in stumbled if marks[name]]

    if zeros and not whole:
        skipped = _skipped(cells, needed_code(cells, assignment.records))
        # The teacher's own code is safe to skip, unless it could reach an answer through a file.
        unsafe = outcome.used_files or not skipped <= set(single_statements(assignment.cells))
        doubted = [name for name in zeros if _in_doubt(marks[name], stored.get(name), unsafe)]
        if skipped and doubted:
            look_again(doubted, whole=True)

    for name, mark in marks.items():
        notes += [(name, note) for note in _notes(mark, stored.get(name), outcome)]
        if corrected_below(first[name], outcome):
            notes.append((name, _CORRECTED))

    up_to_marks = {name: code_up_to(mark, runs[name]) for name, mark in marks.items() if mark}
    for test, error in failed_tests(assignment.tests, cells, up_to_marks, whole, limits):
        note = f"It fails the test in the teacher's cell {test.cell}, with {error}."
        notes.append((test.exercise or "", note))
        if test.exercise:
            marks[test.exercise] = Mark(test.exercise, WRONG, "It fails a hidden test.")
    return Result(marks, notes, outcome.unknown)


def _skipped(cells: list[str], running: list[str]) -> set[str]:
    return set(single_statements(cells)) - set(single_statements(running))


def _error_in(mark: Mark) -> str:
    """The error that kept the answer from giving a result, if there was one."""
    found = _AN_ERROR.search(mark.hint)
    return (found[1] or found[2])[:200] if found else ""


def _in_doubt(mark: Mark, stored: StoredMark | None, unsafe: bool) -> bool:
    """Whether the code that was skipped could have cost this mark."""
    if mark or _error_in(mark).startswith(SYNTAX_ERRORS):
        return False
    if stored and repr(mark) in stored.output:  # the student's kernel gave just the same
        return False
    if stored and stored.result == RIGHT:
        return True
    return mark.result == WRONG and (unsafe or bool(SOMETHING_MISSING.search(mark.hint)))


def _first_error(outcome: Outcome) -> str:
    cell = min(outcome.errors)
    error, words = outcome.errors[cell]
    cause = words if error == FATAL else f"{error}: {words}"
    return f"code cell {cell + 1} stops ({_one_line(cause)})"


def _forgiven(first: Mark, outcome: Outcome) -> str:
    causes = [_first_error(outcome)] if outcome.errors else []
    if error := _error_in(first):
        causes.append(f"it meets an error ({error})")
    return f"It counts as right, though in one run from the top {', and '.join(causes)}."


def _notes(mark: Mark, stored: StoredMark | None, outcome: Outcome) -> list[str]:
    """Why a teacher should look at this mark. An answer that is merely wrong or blank has none."""
    notes = []
    if stored and stored.result != UNANSWERED and (stored.result == RIGHT) != bool(mark):
        notes.append(f"The notebook shows it as {stored.result}, but it is marked {mark.result}.")
    error = _error_in(mark)
    if mark.exercise in outcome.cut_short and not mark:
        notes.append(f"It did not finish. {_one_line(mark.hint)}")
    elif error:
        notes.append(f"It gets 0 for an error ({error}).")
    elif mark.hint.startswith(NOT_DEFINED):
        notes.append("The notebook does not define it.")
    explained = mark.exercise in outcome.cut_short or error.startswith(SYNTAX_ERRORS)
    if mark.result == WRONG and outcome.errors and not explained:
        notes.append(f"The cause may be that {_first_error(outcome)}.")
    if not mark and "No module named" in " ".join(notes):
        notes.append("Marking installs nothing: install that module, or give it with --file.")
    return notes


def _one_line(words: str) -> str:
    return " ".join(words.split())[:200]
