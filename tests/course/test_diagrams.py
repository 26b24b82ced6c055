"""The lessons' diagrams, and their sources in docs/diagrams/."""

import ast
import base64
import importlib
import io
import re
from pathlib import Path

import nbformat
import pytest
from PIL import Image

from rlnb.course.stripping import students_copy

ROOT = Path(__file__).parents[2]
LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))[1:-1]
each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


@pytest.fixture
def drawing(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs")
    return importlib.import_module("draw_diagrams")


def attached(notebook):
    return {name: x for cell in notebook.cells for name, x in cell.get("attachments", {}).items()}


@each_lesson
def test_each_diagram_is_described_attached_and_made_from_its_source_as_it_is_now(path, drawing):
    notebook = nbformat.read(path, 4)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "markdown"):
        shown = drawing.SHOWN.findall(cell.source)
        assert len(shown) == len(re.findall(r"!\[|<img", cell.source))
        assert {f"{name}.png" for _, name in shown} == set(cell.get("attachments", {}))
        assert all(len(words.split()) >= 10 and "$" not in words for words, _ in shown)

    source = ast.parse(drawing.source_of(path).read_text())
    names = {x.name for x in source.body if isinstance(x, ast.FunctionDef) and x.name[0] != "_"}
    assert {f"{name}.png" for name in names} == set(attached(notebook)) != set()
    for data in attached(notebook).values():
        image = Image.open(io.BytesIO(base64.b64decode(data["image/png"])))
        assert image.info["Source"] == drawing.digest(path), "run `make diagrams`"
        assert not image.has_transparency_data  # or a dark theme would hide the ink


@each_lesson
def test_a_handout_keeps_the_diagrams(path):
    notebook = nbformat.read(path, 4)
    assert attached(students_copy(notebook)) == attached(notebook)


@pytest.mark.quick_cases("03_values_and_bellman")
@each_lesson
def test_the_sources_draw_the_diagrams_with_no_text_out_of_place(path, drawing):
    for name, data in attached(nbformat.read(path, 4)).items():
        fresh = Image.open(io.BytesIO(drawing.drawn(path, name.removesuffix(".png"))))
        assert fresh.size == Image.open(io.BytesIO(base64.b64decode(data["image/png"]))).size


def test_text_out_of_place_is_noticed(drawing):
    canvas = importlib.import_module("diagrams.canvas").Canvas(height=20)
    canvas.box(10, 5, 4, 4, "far too long")
    canvas.text(87, 5, "off the edge")
    canvas.text(40, 15, "one")
    canvas.text(41, 15, "two")
    canvas.box(60, 15, 10, 4, "fine")
    assert sorted(canvas.faults()) == [
        "'far too long' does not fit",
        "'off the edge' does not fit",
        "'one' lies on 'two'",
    ]
