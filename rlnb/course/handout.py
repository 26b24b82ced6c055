"""Makes the students' copy of a teacher's notebook. The marks for what to remove are nbgrader's."""

import copy
import re
from pathlib import Path
from urllib.parse import unquote

import nbformat
from nbformat.v4 import new_code_cell

from rlnb.course import marking
from rlnb.course.declaring import stored
from rlnb.course.exercises import Record, exercises
from rlnb.course.supervising import Limits
from rlnb.records.files import atomic_write

_MARKER = re.compile(r"(\s*)\W*(BEGIN|END)\s+(SOLUTION|HIDDEN\s+TESTS?)\W*$", re.IGNORECASE)
_MISTYPED = re.compile(r"\b(BEGIN|END)[\s_-]*(SOL|HID)|(?i:[#*-]\s*(begin|end)[\s_-]*(sol|hid))")
_BLANKS = {"code": "...  # your code here", "markdown": "*Your answer here.*"}


def make_handout(teacher: Path, out: Path, nbgrader: bool, whole: bool, limits: Limits) -> str:
    """It marks both copies first: the teacher's must earn every point, and the students' none."""
    if out.exists():
        raise ValueError(f"{out} exists already: choose another name, or move that one.")
    try:
        notebook = marking.read_notebook(teacher)
        students = _without(notebook, "SOLUTION", "HIDDEN")
        records = marking.teachers_records(marking.code_cells(notebook), whole, limits)
        _verify(notebook, students, records, whole, limits)
    except ValueError as error:
        raise ValueError(f"{teacher}: {error}") from None
    result = _for_nbgrader(notebook, records) if nbgrader else students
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
    return {name: x for name, x in records.items() if x is not exercises().get(name)}


def _first_cell(records: dict[str, Record]) -> str:
    comment = "# Run this cell first. It lets rlnb.mark check your answers."
    return f"{comment}\nimport rlnb\n\nrlnb.load_exercises({stored(records)!r})"


def _without(notebook: nbformat.NotebookNode, *kinds: str) -> nbformat.NotebookNode:
    """Outputs and widgets go too, as they may show an answer."""
    notebook = copy.deepcopy(notebook)
    notebook.metadata.pop("widgets", None)
    cells = []
    for number, cell in enumerate(notebook.cells, 1):
        try:
            left = _stripped(cell.source, kinds, _BLANKS.get(cell.cell_type, ""))
        except ValueError as error:
            raise ValueError(f"its cell {number} {error}") from None
        for name in [x for x in cell.get("attachments", ()) if x not in unquote(left)]:
            del cell.attachments[name]  # a picture in an answer
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
        cells += [cell] * bool(left.strip() or not cell.source.strip())
        cell.source = left
    notebook.cells = cells
    return notebook


def _stripped(source: str, kinds: tuple[str, ...], blank: str) -> str:
    lines, inside = [], None
    for line in source.split("\n"):
        if not (marker := _MARKER.match(line)):
            if _MISTYPED.search(line):  # it would leak an answer
                raise ValueError(
                    f"has {line.strip()!r}, which is not a marker on a line of its own."
                )
            lines += [line] * (inside not in kinds)
            continue
        begins, kind = marker[2].upper() == "BEGIN", marker[3].upper().split()[0]
        if inside != (None if begins else kind):
            raise ValueError(f"has {line.strip()!r} out of turn. Each BEGIN needs its own END.")
        inside = kind if begins else None
        if kind not in kinds:
            lines.append(f"{marker[1]}### {marker[2].upper()} {kind}")
        elif begins and kind == "SOLUTION":
            lines.append(marker[1] + blank)
    if inside:
        raise ValueError(f"has a BEGIN {inside} with no END.")
    text = "\n".join(lines)
    return source if text == source else re.sub(r"\n{4,}", "\n\n\n", text).strip("\n")


def _verify(
    teacher: nbformat.NotebookNode,
    students: nbformat.NotebookNode,
    records: dict[str, Record],
    whole: bool,
    limits: Limits,
) -> None:
    if re.search(r"(?m)^[^#\n]*(?<!def )\bexercise\(", "\n".join(marking.code_cells(students))):
        raise ValueError(
            "students would see an rlnb.exercise(...). Put each, with its cases and mistakes, "
            "between ### BEGIN HIDDEN TESTS and ### END HIDDEN TESTS."
        )
    solved = marking.code_cells(_without(teacher, "HIDDEN"))  # as a student would have it
    for mark in marking.mark_cells(solved, _own(records), whole, limits):
        if mark.exercise in records and not mark and mark.result != marking.UNKNOWN:
            raise ValueError(f"without the hidden parts, {mark.exercise} fails. {mark.hint}")
    for mark in marking.mark_cells(marking.code_cells(students), records, whole, limits):
        if mark:
            raise ValueError(
                f"students would get {mark.exercise} already right. Put its answer between "
                "### BEGIN SOLUTION and ### END SOLUTION."
            )
        if re.match(r"Its cell stops with (Name|Syntax|Indentation)Error", mark.hint):
            raise ValueError(f"in the students' copy, {mark.exercise} cannot run. {mark.hint}")


def _for_nbgrader(
    teacher: nbformat.NotebookNode, records: dict[str, Record]
) -> nbformat.NotebookNode:
    """A source notebook for nbgrader: the answers stay, and each exercise gets a graded cell.

    nbgrader runs hidden tests after the student's code, where `rlnb.exercise` would take the
    student's answer for the reference. So the numbers take its place.
    """
    notebook, own = _without(teacher, "HIDDEN"), _own(records)

    def tag(cell: nbformat.NotebookNode, name: str, **facts: object) -> None:
        usual = {"grade": False, "solution": False, "locked": False, "task": False}
        cell.metadata["nbgrader"] = usual | {"grade_id": name, "schema_version": 3} | facts

    for number, cell in enumerate(notebook.cells):
        if "### BEGIN SOLUTION" in cell.source and "nbgrader" not in cell.metadata:
            by_hand = {"grade": True, "points": 0} if cell.cell_type == "markdown" else {}
            tag(cell, f"answer-{number}", solution=True, **by_hand)
    for name, record in records.items():
        test = f"assert (found := rlnb.mark({name})), found"
        lines = ["import rlnb", "", test]
        if "cases" in own.get(name, {}):
            loading = f"rlnb.load_exercises({stored({name: record}, hidden=True)!r})"
            lines += ["### BEGIN HIDDEN TESTS", loading, test, "### END HIDDEN TESTS"]
        elif name in own:  # the student could have changed the first cell
            lines.insert(2, f"rlnb.load_exercises({stored({name: record})!r})")
        notebook.cells.append(cell := new_code_cell("\n".join(lines)))
        tag(cell, f"test-{name}", grade=True, locked=True, points=record.get("points", 1))
    return notebook
