"""Makes the students' copy of a teacher's notebook, after checking that it will work."""

import re
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell

from rlnb.course.declaring import stored
from rlnb.course.exercises import Record, is_own
from rlnb.course.marking import read_assignment
from rlnb.course.nbgrader_source import nbgrader_source
from rlnb.course.reading import code_cells, read_notebook
from rlnb.course.regions import is_answer_cell, solved_cells
from rlnb.course.stripping import students_copy
from rlnb.course.supervising import Limits
from rlnb.course.verdicts import run_from_the_top
from rlnb.records.files import atomic_write


def make_handout(teacher: Path, out: Path, nbgrader: bool, whole: bool, limits: Limits) -> str:
    """It marks both copies first: the teacher's must earn every point, and the students' none."""
    if out.exists():
        raise ValueError(f"{out} exists already: choose another name, or move that one.")
    try:
        notebook = read_notebook(teacher)
        students = students_copy(notebook)
        records = read_assignment(notebook, whole, limits).records
        _verify_answers(notebook, students, records, whole, limits)
        _verify_blanks(students, records, whole, limits)
        result = nbgrader_source(notebook, records) if nbgrader else students
    except ValueError as error:
        raise ValueError(f"{teacher}: {error}") from None
    if own := _own(records):
        result.cells.insert(0, new_code_cell(_first_cell(own), id="rlnb-exercises"))
        result.cells[0].metadata.update(jupyter={"source_hidden": True}, editable=False)
    result.nbformat_minor = max(5, result.nbformat_minor)  # new cells have ids, so all must
    for number, cell in enumerate(result.cells):
        cell.setdefault("id", f"cell-{number}")
    out.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(out) as file:
        file.write(nbformat.writes(result).encode())
    points = sum(record.get("points", 1) for record in records.values())
    return f"Wrote {out}. Its exercises are {', '.join(records)}, and a full mark is {points:g}."


def _own(records: dict[str, Record]) -> dict[str, Record]:
    return {name: record for name, record in records.items() if is_own(name, record)}


def _first_cell(records: dict[str, Record]) -> str:
    comment = "# Run this cell first. It lets rlnb.mark check your answers."
    return f"{comment}\nimport rlnb\n\nrlnb.load_exercises({stored(records)!r})"


def _verify_answers(
    teacher: nbformat.NotebookNode,
    students: nbformat.NotebookNode,
    records: dict[str, Record],
    whole: bool,
    limits: Limits,
) -> None:
    """The teacher's answers must be right with only the code that the students get."""
    if re.search(r"(?m)^[^#\n]*(?<!def )\bexercise\(", "\n".join(code_cells(students))):
        raise ValueError(
            "students would see an rlnb.exercise(...). Put each, with its cases and mistakes, "
            "between ### BEGIN HIDDEN TESTS and ### END HIDDEN TESTS."
        )
    solved = solved_cells(teacher)
    marks, _ = run_from_the_top(solved, _own(records), whole, limits)
    if not all(marks.values()) and not whole:  # what was skipped may be needed
        marks, _ = run_from_the_top(solved, _own(records), True, limits)
    for name, mark in marks.items():
        if not mark:
            raise ValueError(f"without the hidden parts, {name} fails. {mark.hint}")


def _verify_blanks(
    students: nbformat.NotebookNode, records: dict[str, Record], whole: bool, limits: Limits
) -> None:
    """The students' copy must earn nothing, and must run once its blanks are filled in."""
    cells = code_cells(students)
    has_answer_cells = any(is_answer_cell(cell) for cell in students.cells)
    marks, _ = run_from_the_top(cells, records, whole, limits)
    for name, mark in marks.items():
        if mark:
            raise ValueError(
                f"students would get {name} already right. Put its answer between "
                "### BEGIN SOLUTION and ### END SOLUTION."
            )
        # In an answer cell, students may have to write the definition too.
        errors = "Syntax|Indentation" if has_answer_cells else "Name|Syntax|Indentation"
        if re.match(rf"Its cell stops with ({errors})Error", mark.hint):
            raise ValueError(f"in the students' copy, {name} cannot run. {mark.hint}")
