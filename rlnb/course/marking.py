"""Marks a student's notebook without a browser, by running it from the top in a new kernel."""

import json
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError

from rlnb.course.exercises import UNANSWERED, WRONG, Mark, exercises
from rlnb.course.slicing import needed_code

_RECORDING = "__import__('importlib').import_module('rlnb.course.recording')"  # sets no name
_SYNTAX_ERRORS = "SyntaxError", "IndentationError", "TabError"


def mark_notebook(path: Path, whole: bool = False, seconds: int = 120) -> list[Mark]:
    """The last mark that each exercise gets. Stored outputs are ignored, and the file is kept."""
    sources = _code_cells(path)
    code = "\n".join(sources)
    lessons = {x["lesson"] for name, x in exercises().items() if _about(name, code)}
    if not (names := [name for name, x in exercises().items() if x["lesson"] in lessons]):
        raise ValueError("it holds no exercise of any lesson.")

    # An answer whose `rlnb.mark` line is gone is marked at the end.
    unmarked = [x for x in names if not re.search(rf"(?m)^[^#\n]*\bmark\(\s*{x}\b", code)]
    asks = [f"{_RECORDING}.mark_if_unmarked({x!r}, globals())  # mark({x})" for x in unmarked]
    sources = sources if whole else needed_code(sources, names)
    shown, cells, died = _run(sources + asks, seconds)
    marks = [_verdict(name, shown.get(name), cells, died) for name in names]
    if any(x.ename == "KeyboardInterrupt" for cell in cells for x in _errors(cell)):
        # The student may have waited for that cell, and so have seen another mark.
        note = f"\nA cell was interrupted after {seconds} s. --timeout allows it more."
        return [x if x else replace(x, hint=x.hint + note) for x in marks]
    return marks


def _about(name: str, source: str) -> bool:
    return bool(re.search(rf"(\bdef |\bclass |\bmark\()\s*{name}\b", source))


def _code_cells(path: Path) -> list[str]:
    try:
        notebook = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
        return [str(cell.source) for cell in notebook.cells if cell.cell_type == "code"]
    except OSError:
        raise
    except Exception as error:  # nbformat has many ways to fail
        raise ValueError(f"it is not a notebook ({str(error)[:80]}).") from None


def _run(sources: list[str], seconds: int) -> tuple[dict[str, Mark], list[Any], bool]:
    """The marks that were given, the cells with their outputs, and whether the kernel died."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as aside:
        record = Path(aside, "marks.json")
        record.write_text("{}")
        sources = [f"{_RECORDING}.start({str(record)!r})", *sources]
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
        client = NotebookClient(
            notebook,
            timeout_func=lambda cell: None if cell is notebook.cells[0] else seconds,
            interrupt_on_timeout=True,
            allow_errors=True,
        )
        try:
            client.execute(cwd=folder)
            died = False
        except DeadKernelError:
            died = True
        marks = json.loads(record.read_text(encoding="utf-8"))
    if failed := _errors(notebook.cells[0]):  # or every answer would seem to be missing
        raise ValueError(f"Jupyter's python3 kernel lacks this rlnb ({failed[0].evalue}).")
    return {name: Mark(**mark) for name, mark in marks.items()}, notebook.cells, died


def _errors(cell: Any) -> list[Any]:
    return [output for output in cell.outputs if output.output_type == "error"]


def _verdict(name: str, shown: Mark | None, cells: list[Any], died: bool) -> Mark:
    """The mark that was shown, or else the error that the student saw in its place."""
    if shown is not None and shown.result != UNANSWERED:
        return shown
    for error in (x for cell in cells if _about(name, cell.source) for x in _errors(cell)):
        if error.ename == "KeyboardInterrupt" and shown is None:
            return Mark(name, WRONG, "It took too long.")
        if error.ename in _SYNTAX_ERRORS or shown is None:
            words = re.sub(r"\(\S+, (line \d+)\)$", r"(\1)", error.evalue)  # the file is made up
            return Mark(name, WRONG, f"Its cell stops with {error.ename}: {words}")
    if shown is not None:
        return shown
    if died:
        return Mark(name, WRONG, "The notebook ended its kernel.")
    return Mark(name, UNANSWERED, "It is not defined.")
