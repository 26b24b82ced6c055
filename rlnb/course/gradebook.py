"""Marks a class's folder, and writes a table of points and each student's feedback."""

import csv
import io
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from rlnb.course import marking
from rlnb.course.exercises import UNANSWERED, Mark, Record
from rlnb.course.submissions import Student, Submission, find_submissions
from rlnb.course.supervising import Limits
from rlnb.records.files import as_cell, atomic_write
from rlnb.runtime.cores import usable_cores


def mark_class(teacher: Path, folder: Path, out: Path, whole: bool, limits: Limits) -> str:
    """Returns a sentence on what it did."""
    if out.exists() and (out.is_file() or any(out.iterdir())):  # it may hold marks changed by hand
        raise ValueError(f"{out} is in use: choose another --out, or move that one.")
    submissions, strays = find_submissions(folder, but=teacher)
    if not submissions:
        raise ValueError(f"{folder} holds no notebook. If it holds a zip file, unpack that.")
    try:
        cells = marking.code_cells(marking.read_notebook(teacher))
        if re.search(r"(?m)^rlnb\.load_exercises\(", "\n".join(cells)):
            raise ValueError("it is the students' copy. Give the one that has the answers.")
        records = marking.teachers_records(cells, whole, limits)
    except ValueError as error:
        raise ValueError(f"{teacher}: {error}") from None
    for name, record in records.items():  # far less than a cell's, if nothing has to train
        records[name] = {"seconds": 300 if {"check", "score"} & {*record} else 20} | record
    (out / "feedback").mkdir(parents=True)

    rows: list[list[object]] = [["student", "id", "total", *records, "notes", "feedback"]]
    pool, files = ThreadPoolExecutor(usable_cores()), set[str]()
    try:
        results = pool.map(lambda x: _marked(x, records, whole, limits), submissions.values())
        shown = tqdm(results, total=len(submissions), unit="student", disable=None)
        for student, (marks, notes) in zip(submissions, shown, strict=True):
            points = _points(marks, records)
            file = _file_name(student, files)
            _write(out / file, _feedback(student, marks, notes, records))
            rows.append([*student, sum(points), *points, " ".join(notes), file])
    finally:
        pool.shutdown(cancel_futures=True)
    csv.writer(table := io.StringIO()).writerows(map(as_cell, row) for row in rows)
    _write(out / "points.csv", "\ufeff" + table.getvalue())  # without it, Excel garbles accents
    done = f"Marked {len(submissions)} students. See {out / 'points.csv'} and {out / 'feedback'}."
    return done + f"\nThese files are not notebooks, and name no student: {strays}" * bool(strays)


def _marked(
    submission: Submission, records: dict[str, Record], whole: bool, limits: Limits
) -> tuple[list[Mark], list[str]]:
    """Of several notebooks that were handed in together, the best counts."""
    results, notes = {}, list(submission.notes)
    for path in submission.notebooks:
        try:
            cells = marking.code_cells(marking.read_notebook(path))
            if not any(marking.about(name, "\n".join(cells)) for name in records):
                raise ValueError("it holds none of these exercises.")
            results[path] = marking.mark_cells(cells, records, whole, limits)
        except (ValueError, OSError) as error:
            notes.append(f"{path.name}: {error}")
    if not results:
        return [Mark(name, UNANSWERED) for name in records], notes
    best = max(results, key=lambda path: sum(_points(results[path], records)))
    notes += [f"The best of {len(results)} notebooks: {best.name}."] * (len(results) > 1)
    if others := [x.exercise for x in results[best][len(records) :]]:
        notes.append(f"Not in the teacher's copy: {', '.join(others)}.")
    return results[best][: len(records)], notes


def _points(marks: list[Mark], records: dict[str, Record]) -> list[float]:
    return [_worth(records[x.exercise]) * bool(x) for x in marks if x.exercise in records]


def _worth(record: Record) -> float:
    points = record.get("points", 1)
    return int(points) if points == int(points) else points


def _feedback(
    student: Student, marks: list[Mark], notes: list[str], records: dict[str, Record]
) -> str:
    points, most = _points(marks, records), [*map(_worth, records.values())]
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
