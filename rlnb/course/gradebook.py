"""Marks a class's folder, and writes a table of points and each student's feedback."""

import csv
import filecmp
import io
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from rlnb.backend.cores import usable_cores
from rlnb.course.exercises import UNANSWERED, Mark, Record, seconds_allowed
from rlnb.course.marking import Assignment, Result, mark_work, read_assignment
from rlnb.course.platforms import Student
from rlnb.course.reading import about, code_cells, read_notebook
from rlnb.course.submissions import Submission, find_submissions
from rlnb.course.supervising import Limits
from rlnb.records.files import as_cell, atomic_write


def mark_class(
    teacher: Path, folder: Path, out: Path, whole: bool, limits: Limits, layout: str | None = None
) -> str:
    """Returns a few sentences on what it did."""
    if out.exists() and (out.is_file() or any(out.iterdir())):  # it may hold marks changed by hand
        raise ValueError(f"{out} is in use: choose another --out, or move that one.")
    assignment = _assignment(teacher, whole, limits)
    records = assignment.records
    submissions, strays = find_submissions(folder, [teacher, out, *limits.files], records, layout)
    if not submissions:
        raise ValueError(f"{folder} holds no notebook. If it holds a zip file, unpack that.")
    (out / "feedback").mkdir(parents=True)

    rows: list[list[object]] = [["student", "id", "total", *records, "notes", "feedback"]]
    files: set[str] = set()
    noted = 0
    pool = ThreadPoolExecutor(usable_cores())
    try:
        results = pool.map(lambda x: _marked(x, assignment, whole, limits), submissions.values())
        shown = tqdm(results, total=len(submissions), unit="student", disable=None)
        for student, (marks, notes) in zip(submissions, shown, strict=True):
            points = _points(marks, records)
            file = _file_name(student, files)
            _write(out / file, _feedback(student, marks, notes, records))
            rows.append([*student, sum(points), *points, " ".join(notes), file])
            noted += bool(notes)
    finally:
        pool.shutdown(cancel_futures=True)
    table = io.StringIO()
    csv.writer(table).writerows(map(as_cell, row) for row in rows)
    _write(out / "points.csv", "\ufeff" + table.getvalue())  # without it, Excel garbles accents

    said = [f"Marked {len(submissions)} students. See {out / 'points.csv'} and {out / 'feedback'}."]
    if noted:
        said.append(f"Read the notes column, which is filled in for {noted} of them.")
    if strays:
        said.append(f"These files are not notebooks, and name no student: {strays}")
    return "\n".join(said)


def _assignment(teacher: Path, whole: bool, limits: Limits) -> Assignment:
    try:
        notebook = read_notebook(teacher)
        if re.search(r"(?m)^rlnb\.load_exercises\(", "\n".join(code_cells(notebook))):
            raise ValueError("it is the students' copy. Give the one that has the answers.")
        assignment = read_assignment(notebook, whole, limits)
    except ValueError as error:
        raise ValueError(f"{teacher}: {error}") from None
    records = {name: x | {"seconds": seconds_allowed(x)} for name, x in assignment.records.items()}
    return assignment._replace(records=records)


def _marked(
    submission: Submission, assignment: Assignment, whole: bool, limits: Limits
) -> tuple[list[Mark], list[str]]:
    """One student's marks, and the notes on them."""
    notes = list(submission.notes)
    results: dict[Path, Result] = {}
    limits = limits._replace(own_files=tuple(submission.files.items()))
    for name, path in submission.files.items():
        if path not in submission.notebooks:
            continue
        try:
            notebook = read_notebook(path)
            code = "\n".join(code_cells(notebook))
            if not any(about(exercise, code) for exercise in assignment.records):
                raise ValueError("it holds none of these exercises.")
            notes += _replaced_files(submission, name.parent, limits)
            results[name] = mark_work(
                notebook, assignment, whole, limits._replace(folder=name.parent)
            )
        except (ValueError, OSError) as error:
            notes.append(f"{path.name}: {error}")
    if not results:
        return [Mark(name, UNANSWERED) for name in assignment.records], notes
    marks, more_notes = _best(results, assignment.records)
    return marks, list(dict.fromkeys(notes + more_notes))


def _best(results: dict[Path, Result], records: dict[str, Record]) -> tuple[list[Mark], list[str]]:
    """The best notebook counts. What it leaves unanswered may be answered in another."""
    totals = {name: sum(_points([*x.marks.values()], records)) for name, x in results.items()}
    best = max(totals, key=lambda name: totals[name])
    notes = []
    if len(results) > 1:
        each = ", ".join(f"{name} has {total:g}" for name, total in totals.items())
        notes.append(f"The best of {len(results)} notebooks: {best}. Alone, {each}.")

    marks = []
    for exercise in records:
        source = best
        if results[best].marks[exercise].result == UNANSWERED:
            answered = [x for x in results if results[x].marks[exercise].result != UNANSWERED]
            source = max(answered, key=lambda x: bool(results[x].marks[exercise]), default=best)
        if source != best:
            notes.append(f"{exercise}: It is taken from {source}.")
        marks.append(results[source].marks[exercise])
        notes += [f"{name}: {note}" for name, note in results[source].notes if name == exercise]
    notes += [note for name, note in results[best].notes if not name]
    if results[best].unknown:
        notes.append(f"Not in the teacher's copy: {', '.join(results[best].unknown)}.")
    return marks, notes


def _replaced_files(submission: Submission, folder: Path, limits: Limits) -> list[str]:
    """A note for each file of the teacher's of which the student handed in a changed copy."""
    notes = []
    for given in limits.files:
        for path in sorted(given.rglob("*")) if given.is_dir() else [given]:
            name = path.relative_to(given.parent)
            own = submission.files.get(folder / name)
            if own and not filecmp.cmp(own, path, shallow=False):
                notes.append(f"It ran with the student's own {name}, which differs from yours.")
    return notes


def _points(marks: list[Mark], records: dict[str, Record]) -> list[float]:
    return [_worth(records[mark.exercise]) if mark else 0 for mark in marks]


def _worth(record: Record) -> float:
    points = record.get("points", 1)
    return int(points) if points == int(points) else points


def _feedback(
    student: Student, marks: list[Mark], notes: list[str], records: dict[str, Record]
) -> str:
    points = _points(marks, records)
    most = [_worth(record) for record in records.values()]
    parts = [f"{student.name}: {sum(points):g} of {sum(most):g} points", *notes]
    for mark, got, worth in zip(marks, points, most, strict=True):
        parts.append(f"{mark.exercise}: {mark.result}, {got:g} of {worth:g}\n{mark.hint}".strip())
    return "\n\n".join(parts) + "\n"


def _file_name(student: Student, taken: set[str]) -> str:
    """One that any system allows, and that no other student has, even in another letter case."""
    name = re.sub(r"[^\w-]+", "_", " ".join(student).strip())[:60]
    while name.lower() in taken:
        name += "_"
    taken.add(name.lower())
    return f"feedback/{name}.txt"


def _write(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="replace"))
