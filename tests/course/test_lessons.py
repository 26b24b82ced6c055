"""The lessons, in a real kernel."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

HERE = Path(__file__).parent
INDEX, *LESSONS = sorted((HERE.parents[1] / "notebooks").glob("*.ipynb"))
each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)

# Cuts each `learn` of a lesson to a thirtieth, or to 1,000 steps, and a study to 2 networks.
SHORT_BUDGET = """
from rlnb.run import training as _training

def _learn(run, steps, episodes, *rest, _original=_training.learn):
    if episodes is None and type(run.task.tensor_env).__name__ != "Probes":
        steps = steps or run.settings.budget
        steps = max(steps // 30, min(steps, 1000))
    _original(run, steps, episodes, *rest)

_training.learn = _learn
if STUDY:
    from rlnb import rat as _rat
    _rat.train = lambda _, *rest, _original=_rat.train, **keywords: _original(2, *rest, **keywords)
"""


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return [o for o in outputs(notebook) if "image/png" in o.get("data", {})]


def test_the_index_lists_every_lesson_in_order():
    links = re.findall(r"\]\((.*?)\)", nbformat.read(INDEX, as_version=4).cells[0].source)
    assert links == [path.name for path in LESSONS]


@each_lesson
def test_a_lesson_has_every_part_and_is_stored_as_run(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert path.stat().st_size < 1e6
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    for part in "**You will learn**", "**Predict", "$", "## Exercises":
        assert part in prose
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert not [o for o in outputs(notebook) if "widget-view" in str(o.get("data", {}).keys())]


@each_lesson
@pytest.mark.parametrize("budget", ["short", pytest.param("full", marks=pytest.mark.long)])
def test_a_lesson_runs_quietly_on_another_seed(path, budget, tmp_path):
    """In full, what it says of its results must hold too."""
    notebook = nbformat.read(path, as_version=4)
    stored = len(pictures(notebook))
    (first,) = (cell for cell in notebook.cells if "\nSEED = 0 " in cell.source)
    first.source = first.source.replace("\nSEED = 0 ", "\nSEED = 1000 ")
    if budget == "full":
        claims = f"__import__('runpy').run_path({str(HERE / 'claims.py')!r})"
        notebook.cells.append(
            nbformat.v4.new_code_cell(f"{claims}['check']({path.stem!r}, vars())")
        )
    else:
        short = f"STUDY = {'rat' in path.stem.split('_')}{SHORT_BUDGET}"
        notebook.cells.insert(0, nbformat.v4.new_code_cell(short))
        for cell in notebook.cells:  # lesson 4 has a loop of its own, and lesson 10 workers
            cell.source = cell.source.replace('"budget": 30_000', '"budget": 1000')
            cell.source = cell.source.replace("STEPS, started = 20_000", "STEPS, started = 500")
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    assert len(pictures(notebook)) == stored > 0
    assert [o.text for o in outputs(notebook) if o.get("name") == "stderr"] == []
