"""Runs the lessons named, and stores their outputs for readers who have no kernel."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def store_outputs(path: Path) -> None:
    notebook, here = nbformat.read(path, as_version=4), {"metadata": {"path": path.parent}}
    NotebookClient(
        notebook, resources=here, record_timing=False, store_widget_state=False
    ).execute()
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        # A stored widget is dead, and would hide the picture that stands in for it.
        output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        store_outputs(Path(name))
