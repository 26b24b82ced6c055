"""Runs the lessons named, and stores their outputs for readers who have no kernel."""

import ast
import base64
import re
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from rlnb.views.figure import with_palette

SOLUTIONS = Path(__file__).parents[1] / "solutions"


def answered(path: Path) -> nbformat.NotebookNode:
    """The lesson, with a cell after each exercise that holds its solution."""
    notebook, source = nbformat.read(path, 4), (SOLUTIONS / f"{path.stem}.py").read_text("utf-8")
    answers = {getattr(node, "name", ""): ast.unparse(node) for node in ast.parse(source).body}
    cells = []
    for cell in notebook.cells:
        cells.append(cell)
        for name in re.findall(r"(?m)^rlnb\.mark\((\w+)\)", cell.source):
            cells.append(nbformat.v4.new_code_cell(answers[name], id=f"solution-{name}"))
    notebook.cells = cells
    return notebook


def smaller(png: str) -> str:
    return base64.b64encode(with_palette(base64.b64decode(png))).decode()


def tidy(cell: nbformat.NotebookNode) -> None:
    """A stored widget is dead, and stored scripts are not trusted."""
    widget = "application/vnd.jupyter.widget-view+json"
    cell.outputs = [output for output in cell.outputs if widget not in output.get("data", {})]
    for data in (output.get("data", {}) for output in cell.outputs):
        if "-still" in data.get("text/html", "")[:200]:
            del data["text/html"]  # which holds the picture once more
        if "image/png" in data:
            data["image/png"] = smaller(data["image/png"])
        # A slider keeps its script, with which it works on the site. Its frames are small already.
        if "text/html" in data and "<script data-slider>" not in data["text/html"]:
            html = re.sub(r"(?s)<script>.*?</script>", "", data["text/html"])
            picture = r'(?<=image/png;base64,)[^"]+'
            data["text/html"] = re.sub(picture, lambda found: smaller(found[0]), html)


def store(notebook: nbformat.NotebookNode, path: Path) -> None:
    notebook.cells = [cell for cell in notebook.cells if not cell.id.startswith("solution-")]
    seconds = []
    for count, cell in enumerate((x for x in notebook.cells if x.cell_type == "code"), 1):
        times = cell.metadata.pop("execution")
        start, end = (datetime.fromisoformat(times[f"iopub.status.{x}"]) for x in ("busy", "idle"))
        seconds.append((end - start).total_seconds())
        tidy(cell)
        for numbered in (x for x in [cell, *cell.outputs] if "execution_count" in x):
            numbered.execution_count = count
    print(f"{path.name}: {sum(seconds):.0f} s, and {max(seconds):.0f} s for its slowest cell")
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in (x for x in map(Path, sys.argv[1:]) if (SOLUTIONS / f"{x.stem}.py").exists()):
        notebook = answered(path)
        with tempfile.TemporaryDirectory() as folder:  # for the files that a lesson saves
            NotebookClient(notebook, store_widget_state=False).execute(cwd=folder)
        store(notebook, path)
