"""Takes answers out of a notebook: from its text, outputs, metadata and attachments."""

import copy
import re
from urllib.parse import unquote

from nbformat import NotebookNode

from rlnb.course.leaks import refuse_leaks
from rlnb.course.regions import SOLUTION, VISIBLE, Region, regions_of

# Extensions keep outputs, earlier versions and comments in metadata. So only these keys stay,
# which say how a notebook is run and shown.
_NOTEBOOK_KEYS = {"kernelspec", "language_info", "title", "authors", "accelerator", "rise"}
_CELL_KEYS = {
    *("tags", "editable", "deletable", "jupyter", "collapsed", "scrolled", "slideshow"),
    *("format", "raw_mimetype", "cellView", "nbgrader"),
}
_NBGRADER_KEYS = {"grade", "solution", "task", "locked", "points", "grade_id", "schema_version"}
_BLANKS = {"code": "...  # your code here", "markdown": "*Your answer here.*"}


def without_outputs(notebook: NotebookNode) -> NotebookNode:
    """A copy, with no outputs and only harmless metadata."""
    notebook = copy.deepcopy(notebook)
    _keep_only(_NOTEBOOK_KEYS, notebook.metadata)
    for cell in notebook.cells:
        _keep_only(_CELL_KEYS, cell.metadata)
        _keep_only(_NBGRADER_KEYS, cell.metadata.get("nbgrader", {}))
        if cell.cell_type == "code":
            cell.outputs = []
            cell.execution_count = None
    return notebook


def students_copy(teacher: NotebookNode) -> NotebookNode:
    """Each solution becomes a blank. Hidden tests and mark schemes go, and leave no empty cell."""
    notebook = without_outputs(teacher)
    cells = []
    for number, cell in enumerate(notebook.cells, 1):
        regions = regions_of(cell, number)
        refuse_leaks(cell, regions, number)
        drop_unseen_attachments(cell, regions)
        if any(x.kind != VISIBLE for x in regions):
            cell.source = _blanked(regions, _BLANKS.get(cell.cell_type, ""))
            if not cell.source.strip():
                continue
        cells.append(cell)
    notebook.cells = cells
    return notebook


def drop_unseen_attachments(cell: NotebookNode, regions: list[Region]) -> None:
    """Keep only the pictures that the students' part of the cell shows."""
    visible = unquote("\n".join(x.text for x in regions if x.kind == VISIBLE))
    for name in list(cell.get("attachments", ())):
        if not re.search(
            rf"attachment:{re.escape(unquote(name))}(?=[)>\"']|\s+[\"')]|\n|$)", visible
        ):
            del cell.attachments[name]


def _keep_only(keys: set[str], metadata: dict[str, object]) -> None:
    for key in metadata.keys() - keys:
        del metadata[key]


def _blanked(regions: list[Region], blank: str) -> str:
    lines = []
    for region in regions:
        if region.kind == VISIBLE:
            lines += region.lines
        elif region.kind == SOLUTION:
            lines.append(region.indent + blank)
    return re.sub(r"\n{4,}", "\n\n\n", "\n".join(lines)).strip("\n")
