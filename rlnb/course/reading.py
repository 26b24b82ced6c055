"""Reads a notebook: its code, the marks that its outputs show, and the files that it names."""

import re
from pathlib import Path
from typing import NamedTuple

import nbformat

LARGEST_NOTEBOOK = 200_000_000  # bytes
_SHOWN_MARK = re.compile(r"[✓✗·] (\w+): (right|wrong|unanswered)\.")


class StoredMark(NamedTuple):
    result: str
    output: str  # the text that it was found in, with its hint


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


def about(name: str, source: str) -> bool:
    """Whether this code defines or marks that exercise."""
    return bool(re.search(rf"(\bdef |\bclass |\bmark\()\s*{name}\b", source))


def stored_marks(notebook: nbformat.NotebookNode) -> dict[str, StoredMark]:
    """The last mark of each exercise that the student saw. It never earns a point."""
    found = {}
    for cell in notebook.cells:
        for output in cell.get("outputs") or ():
            text = str(output.get("text") or output.get("data", {}).get("text/plain", ""))
            for name, result in _SHOWN_MARK.findall(text):
                found[name] = StoredMark(result, text)
    return found


def files_beside(path: Path, code: str) -> list[Path]:
    """The files and folders next to a notebook that its code names, or that its modules name.

    The rest are left, as the notebook may be in a folder of any size, such as Downloads.
    """
    waiting = {x for x in path.parent.iterdir() if x.name != path.name and x.exists()}
    found: list[Path] = []
    while named := [x for x in waiting if _is_named(x, code)]:
        waiting.difference_update(named)
        found += named
        for module in (x for x in named if x.suffix == ".py" and x.is_file()):
            code += "\n" + module.read_text(encoding="utf-8", errors="replace")
    return sorted(found)


def _is_named(path: Path, code: str) -> bool:
    if path.is_dir():  # in an import, or in a path
        name = re.escape(path.name)
        return bool(re.search(rf"(\b(import|from|cd) +|['\"/]){name}\b", code))
    name = path.stem if path.suffix == ".py" else path.name
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", code))
