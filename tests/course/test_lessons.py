"""The lessons, in a real kernel."""

import ast
import re
import runpy
import sys
from pathlib import Path

import nbformat
import pytest
from forked_kernel import ForkedKernel
from jupyter_client.provisioning import local_provisioner
from nbclient import NotebookClient

HERE = Path(__file__).parent
answered = runpy.run_path(str(HERE.parents[1] / "docs/store_outputs.py"))["answered"]
INDEX, *LESSONS, GLOSSARY = sorted((HERE.parents[1] / "notebooks").glob("*.ipynb"))
each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)

SHORTEN = f"import sys; sys.path += [{str(HERE.parent)!r}]; __import__('short_budget').shorten()"


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return [o for o in outputs(notebook) if "image/png" in o.get("data", {})]


def test_the_index_lists_every_lesson_in_order():
    links = re.findall(r"\]\((.*?)\)", nbformat.read(INDEX, as_version=4).cells[0].source)
    assert links == [path.name for path in [GLOSSARY, *LESSONS]]


def prose_of(path):
    return "\n".join(x.source for x in nbformat.read(path, 4).cells if x.cell_type == "markdown")


def test_the_glossary_has_each_term_where_it_is_defined():
    entries = re.findall(r"\| \*\*(.*?)\*\* \|.*\]\((.*?)\) \|", prose_of(GLOSSARY))
    defined = [
        (term.lower(), path.name)
        for path in LESSONS
        for term in re.findall(r"\*\*(?!You will|Predict|\d)(\w.*?)\*\*", prose_of(path))
    ]
    assert sorted((term.lower(), path) for term, path in entries) == sorted(defined)


@each_lesson
def test_only_the_cells_that_wait_for_an_answer_depend_on_it(path):
    """So that the lesson runs to its end for a student who is stuck."""
    cells = [x.source for x in nbformat.read(path, 4).cells if x.cell_type == "code"]
    waiting = set(re.findall(r"rlnb\.mark\((\w+)\)", "\n".join(cells)))
    for node in (node for cell in cells for node in ast.parse(cell).body):
        names = [x for x in ast.walk(node) if isinstance(x, ast.Name)]
        sets = {x.id for x in names if isinstance(x.ctx, ast.Store)}
        own = {x.arg for x in ast.walk(node) if isinstance(x, ast.arg)}
        needs = waiting & {x.id for x in names} - sets - own
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            waiting |= {node.name} if needs else set()
        elif ast.unparse(node).startswith("if rlnb.all_right("):
            waiting |= sets
        elif not ast.unparse(node).startswith("rlnb.mark("):
            assert not needs, ast.unparse(node)
            waiting -= sets


@each_lesson
def test_a_lesson_has_every_part_and_is_stored_as_run(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert path.stat().st_size < 5e5
    prose, headings = prose_of(path), ["The problem", "Your turn", "Summary", "Quiz", "Read on"]
    for part in "**You will be able to**", "**Predict", "$$", *(f"## {x}" for x in headings):
        assert part in prose
    questions = prose.split("## Quiz")[1].split("\n**")[1:]
    assert [(x.count("✓"), x.count("✗")) for x in questions] == [(1, 2)] * 3
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert not [o for o in outputs(notebook) if "widget-view" in str(o.get("data", {}).keys())]


@pytest.mark.e2e
@each_lesson
@pytest.mark.parametrize("budget", ["short", pytest.param("full", marks=pytest.mark.long)])
def test_a_lesson_runs_quietly_on_another_seed(path, budget, tmp_path, monkeypatch):
    """In full, what it says of its results must hold too."""
    notebook = answered(path)
    stored = len(pictures(notebook))
    (first,) = (cell for cell in notebook.cells if "\nSEED = 0 " in cell.source)
    first.source = first.source.replace("\nSEED = 0 ", "\nSEED = 1000 ")
    if budget == "full":
        claims = f"__import__('runpy').run_path({str(HERE / 'claims.py')!r})"
        notebook.cells.append(
            nbformat.v4.new_code_cell(f"{claims}['check']({path.stem!r}, vars())")
        )
    else:
        if sys.platform == "linux":
            monkeypatch.setattr(local_provisioner, "launch_kernel", ForkedKernel)
        notebook.cells.insert(0, nbformat.v4.new_code_cell(SHORTEN))
        for cell in notebook.cells:  # some have a loop of their own
            cell.source = cell.source.replace("STEPS = 20_000", "STEPS = 500")
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    assert len(pictures(notebook)) == stored > 0
    assert "This cell waits for" not in str(outputs(notebook))
    assert [o.text for o in outputs(notebook) if o.get("name") == "stderr"] == []
