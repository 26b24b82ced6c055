"""Draws the diagrams of the lessons named, and attaches each to the cell that shows it.

`![What it shows](attachment:robot.png)` in lesson 3 is `robot()` of `diagrams/lesson_03.py`.
An attachment travels with any copy of its notebook. It is a PNG, as JupyterLab refuses an SVG.
"""

import base64
import hashlib
import importlib
import re
import sys
from pathlib import Path

import nbformat

SOURCES = Path(__file__).with_name("diagrams")
SHOWN = re.compile(r"!\[([^\]]*)\]\(attachment:(\w+)\.png\)")


def source_of(lesson: Path) -> Path:
    return SOURCES / f"lesson_{lesson.stem.split('_')[0]}.py"


def digest(lesson: Path) -> str:
    code = (SOURCES / "canvas.py").read_bytes() + source_of(lesson).read_bytes()
    return hashlib.sha256(code).hexdigest()[:16]


def drawn(lesson: Path, name: str) -> bytes:
    canvas = getattr(importlib.import_module(f"diagrams.{source_of(lesson).stem}"), name)()
    if faults := canvas.faults():
        raise ValueError(f"In {name} of {lesson.name}, {'; '.join(faults)}.")
    return bytes(canvas.png(digest(lesson)))


def attach(lesson: Path) -> None:
    notebook = nbformat.read(lesson, 4)
    for cell in notebook.cells:
        cell.pop("attachments", None)
        for _, name in SHOWN.findall(cell.source):
            png = base64.b64encode(drawn(lesson, name)).decode()
            cell.setdefault("attachments", {})[f"{name}.png"] = {"image/png": png}
    nbformat.write(notebook, lesson)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        attach(path)
