"""Marks a student's notebook without a browser, by running its exercises afresh in a kernel."""

import ast
import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError

from rlnb.course.exercises import UNANSWERED, WRONG, Mark, exercises

HEADING = "## Exercises"
_ASK = """
from IPython.display import display as _display
from rlnb.course.exercises import mark as _mark
if {name!r} in globals():
    _display({{"application/json": vars(_mark({name}))}}, raw=True)
"""


def mark_notebook(path: Path, whole: bool = False, seconds: int = 120) -> list[Mark]:
    """A mark for each exercise of the lesson. Stored outputs are ignored, and the file is kept."""
    cells = _cells(path)
    code = "\n".join(source for kind, source in cells if kind == "code")
    named = set(re.findall(r"(?:\bdef |\bclass |\bmark\()\s*(\w+)", code)) & exercises().keys()
    lessons = {exercises()[name]["lesson"] for name in named}
    if not (names := [name for name, x in exercises().items() if x["lesson"] in lessons]):
        raise ValueError("it holds no exercise of any lesson.")

    starts = [i for i, (kind, x) in enumerate(cells) if kind == "markdown" and HEADING in x]
    first = 0 if whole or not starts else starts[0]
    sources = [line for kind, x in cells[:first] if kind == "code" for line in _imports(x)]
    sources += [x for kind, x in cells[first:] if kind == "code"]
    asks = [nbformat.v4.new_code_cell(_ASK.format(name=name)) for name in names]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources), *asks])
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            notebook,
            timeout=seconds,
            interrupt_on_timeout=True,
            allow_errors=True,
            resources={"metadata": {"path": folder}},
        )
        try:
            client.execute()
        except DeadKernelError:
            return [Mark(name, WRONG, "The notebook ended its kernel.") for name in names]
    return [
        _read(name, cell) for name, cell in zip(names, notebook.cells[-len(names) :], strict=True)
    ]


def _cells(path: Path) -> list[tuple[str, str]]:
    try:
        notebook = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
        return [(cell.cell_type, str(cell.source)) for cell in notebook.cells]
    except OSError:
        raise
    except Exception as error:  # nbformat has many ways to fail
        raise ValueError(f"it is not a notebook ({str(error)[:80]}).") from None


def _imports(source: str) -> Iterator[str]:
    with contextlib.suppress(SyntaxError):
        for statement in ast.parse(re.sub(r"(?m)^[%!].*", "", source)).body:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                yield ast.unparse(statement)


def _read(name: str, cell: Any) -> Mark:
    for output in cell.outputs:
        if "application/json" in output.get("data", {}):
            return Mark(**output.data["application/json"])
        if output.output_type == "error":
            slow = output.ename == "KeyboardInterrupt"
            return Mark(name, WRONG, "It took too long." if slow else output.evalue)
    return Mark(name, UNANSWERED, "It is not defined, or its cell does not run.")
