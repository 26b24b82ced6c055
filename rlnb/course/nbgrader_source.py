"""Turns a teacher's notebook into a source notebook for nbgrader, which removes the answers."""

import math
from urllib.parse import quote

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from rlnb.course.declaring import stored
from rlnb.course.exercises import Record, is_own, seconds_allowed
from rlnb.course.graded_cells import SECONDS_A_CELL
from rlnb.course.hidden_tests import HiddenCode, definitions, hidden_tests
from rlnb.course.regions import (
    HIDDEN,
    SCHEME,
    SOLUTION,
    VISIBLE,
    Region,
    has_role,
    joined,
    regions_of,
)
from rlnb.course.stripping import drop_unseen_attachments, without_outputs


def nbgrader_source(teacher: NotebookNode, records: dict[str, Record]) -> NotebookNode:
    """The answers, tests and mark schemes stay, and each exercise gets a graded cell at the end."""
    notebook = without_outputs(teacher)
    tests = hidden_tests(teacher, list(records)).hidden
    cells = []
    for number, cell in enumerate(notebook.cells, 1):
        cells += _converted(cell, number, _in_place(tests, number))
    for name, record in records.items():
        own_tests = [x.code for x in tests if x.exercise == name]
        cells += _marking_cells(name, record, own_tests)
    notebook.cells = cells
    return notebook


def _in_place(tests: list[HiddenCode], number: int) -> HiddenCode | None:
    """An exercise's test moves to its mark, but a later test may use what it defines."""
    test = next((x for x in tests if x.cell == number), None)
    if test is None or test.exercise is None:
        return test
    helpers = definitions(test.code)
    if helpers and test is not tests[-1]:
        return test._replace(code=helpers, whole_cell=False)
    return None


def _converted(cell: NotebookNode, number: int, test: HiddenCode | None) -> list[NotebookNode]:
    """nbgrader allows each kind of region in only one kind of cell, so a cell may become three."""
    regions = [_with_pictures_inline(x, cell) for x in regions_of(cell, number)]
    drop_unseen_attachments(cell, regions)
    if cell.cell_type != "code":  # hidden text is no test, but a note for the marker
        regions = [x._replace(kind=SCHEME) if x.kind == HIDDEN else x for x in regions]
    staying = (VISIBLE, SOLUTION, SCHEME) if has_role(cell, "task") else (VISIBLE, SOLUTION)
    if any(x.kind != VISIBLE for x in regions):
        cell.source = joined([x for x in regions if x.kind in staying]).strip("\n")

    if test and test.whole_cell:
        cell.source = test.code
        if not has_role(cell, "grade"):
            _tag(cell, f"hidden-{number}", grade=True, locked=True, points=0)
    elif any(x.kind == SOLUTION for x in regions) and not has_role(cell, "solution"):
        by_hand = {"grade": True, "points": 0} if cell.cell_type == "markdown" else {}
        if not has_role(cell, "grade") and not has_role(cell, "task"):
            _tag(cell, f"answer-{number - 1}", solution=True, **by_hand)
    emptied = not cell.source.strip() and len(regions) > 1
    cells = [] if emptied else [cell]

    if test and not test.whole_cell:
        cells.append(new_code_cell(joined([Region(HIDDEN, [test.code])])))
        _tag(cells[-1], f"hidden-{number}", grade=True, locked=True, points=0)
    if schemes := [x for x in regions if x.kind == SCHEME and SCHEME not in staying]:
        cells.append(new_markdown_cell(joined(schemes)))
        _tag(cells[-1], f"scheme-{number}", task=True, locked=True, points=0)
    return cells


def _with_pictures_inline(region: Region, cell: NotebookNode) -> Region:
    """nbgrader removes an answer's text but not its attachments, so they move into the text."""
    if region.kind == VISIBLE:
        return region
    lines = region.lines
    attachments = cell.get("attachments", {})
    for name in sorted(attachments, key=len, reverse=True):  # one name may begin another
        for media_type, content in attachments[name].items():
            address = f"data:{media_type};base64,{''.join(content.split())}"
            for spelling in name, quote(name):
                lines = [x.replace(f"attachment:{spelling}", address) for x in lines]
    return region._replace(lines=lines)


def _marking_cells(name: str, record: Record, own_tests: list[str]) -> list[NotebookNode]:
    """The graded cell of one exercise, after any cells that give it the time that it needs."""
    loading = ["import rlnb"]
    if is_own(name, record):  # again, as the student could have changed the first cell
        line = f"rlnb.load_exercises({stored({name: record}, hidden=True)!r})"
        loading.append(joined([Region(HIDDEN, [line])]) if "cases" in record else line)

    cells = []
    seconds = seconds_allowed(record)
    if seconds <= SECONDS_A_CELL:
        lines = loading
        result = f"rlnb.mark({name})"
    else:
        start = [
            "# nbgrader stops a cell after 30 s, so the next cells wait for this mark in turn.",
            *loading,
            "from rlnb.course.graded_cells import BackgroundMark",
            "",
            f"marking_{name} = BackgroundMark({name}, seconds={seconds:g})",
        ]
        cells.append(new_code_cell("\n".join(start)))
        _tag(cells[-1], f"start-{name}", grade=True, locked=True, points=0)
        for turn in range(math.ceil(seconds / SECONDS_A_CELL)):
            cells.append(new_code_cell(f"marking_{name}.wait()"))
            cells[-1].metadata["jupyter"] = {"source_hidden": True}
            _tag(cells[-1], f"wait-{name}-{turn}", locked=True)
        lines = []
        result = f"marking_{name}.result()"

    # The cell ends in an assert, as nbgrader would read a last value as its points.
    lines += [
        "from rlnb.course.graded_cells import stderr_to_stdout",
        "",
        "stderr_to_stdout()",
        f"rlnb_mark = {result}",
    ]
    if own_tests:
        lines.append(joined([Region(HIDDEN, own_tests)]))
    lines.append("assert rlnb_mark, rlnb_mark")
    cells.append(new_code_cell("\n".join(lines)))
    _tag(cells[-1], f"test-{name}", grade=True, locked=True, points=record.get("points", 1))
    return cells


def _tag(cell: NotebookNode, name: str, **facts: object) -> None:
    usual = {"grade": False, "solution": False, "locked": False, "task": False}
    cell.metadata["nbgrader"] = usual | {"grade_id": name, "schema_version": 3} | facts
