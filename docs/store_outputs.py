"""Runs the lessons named, and stores their outputs for readers who have no kernel."""

import re
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def drop_what_cannot_run(notebook: nbformat.NotebookNode) -> None:
    """A stored widget is dead, and stored scripts are not trusted."""
    widget = "application/vnd.jupyter.widget-view+json"
    for cell in (cell for cell in notebook.cells if "outputs" in cell):
        cell.outputs = [output for output in cell.outputs if widget not in output.get("data", {})]
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        if "-still" in (data := output.get("data", {})).get("text/html", "")[:200]:
            del data["text/html"]  # which holds the picture once more
        if "text/html" in data:
            data["text/html"] = re.sub(r"(?s)<script>.*?</script>", "", data["text/html"])


def store_outputs(path: Path) -> None:
    notebook, started = nbformat.read(path, as_version=4), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:  # for the files that a lesson saves
        client = NotebookClient(notebook, record_timing=False, store_widget_state=False)
        client.execute(cwd=folder)
    print(f"{path.name}: {time.perf_counter() - started:.0f} s", flush=True)
    drop_what_cannot_run(notebook)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        store_outputs(Path(name))
