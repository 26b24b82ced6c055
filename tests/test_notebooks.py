"""The lessons, and what `learn` shows, in a real kernel."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

LESSONS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))

# Cuts each `learn` of a lesson to a tenth, or to 3,000 steps, and a study to 2 networks.
SHORT_BUDGET = """
from rlnb.agents.agent import Agent as _Agent

def _learn(self, steps=None, *, _original=_Agent.learn, **keywords):
    if "episodes" not in keywords and type(self._task.tensor_env).__name__ != "Probes":
        steps = steps or self.config.budget
        steps = max(steps // 10, min(steps, 3000))
    return _original(self, steps, **keywords)

_Agent.learn = _learn
if STUDY:
    from rlnb import rat as _rat
    _rat.train = lambda _, *rest, _original=_rat.train, **keywords: _original(2, *rest, **keywords)
"""


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return [o for o in outputs(notebook) if "image/png" in o.get("data", {})]


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_runs_quietly_and_is_stored_with_its_pictures(path, tmp_path, request):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert path.stat().st_size < 1e6
    stored = len(pictures(notebook))
    if not request.config.getoption("full"):
        notebook.cells.insert(
            0, nbformat.v4.new_code_cell(f"STUDY = {'rat' in path.stem.split('_')}{SHORT_BUDGET}")
        )
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert len(pictures(notebook)) == stored > 0
    assert [o.text for o in outputs(notebook) if o.get("name") == "stderr"] == []


LIVE = """
import gc, sys, threading, time, matplotlib.figure, rlnb
from rlnb.views.progress import LiveCurves

draws, draw = [], LiveCurves.close
LiveCurves.close = lambda *arguments: (draw(*arguments), draws.append(time.perf_counter()))
def cell():
    agent = rlnb.DQN("CartPole-v1", seed=0, callback_every=10_000)
    return agent.learn(40_000, callback=lambda agent: print("at", agent.steps))
agent = cell()
---
assert min(b - a for a, b in zip(draws, draws[1:-1])) >= 0.3 if len(draws) > 2 else draws
def counts():
    gc.collect()
    kinds = [type(x) for x in gc.get_objects()]
    return threading.active_count(), kinds.count(rlnb.DQN), kinds.count(type(figure))
figure = agent.plot()
before = counts()
for _ in range(20):
    agent = rlnb.DQN("CartPole-v1", seed=0).learn(8)
assert counts() == before, (counts(), before)
---
thread = threading.Thread(target=agent.learn, args=(5000,))
thread.start()
thread.join()
"""


def test_live_curves_in_a_kernel(tmp_path):
    cells = [nbformat.v4.new_code_cell(source) for source in LIVE.split("---")]
    notebook = nbformat.v4.new_notebook(cells=cells)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    picture, *printed = notebook.cells[0].outputs
    assert "image/png" in picture.data
    assert "40,000 steps" in picture.data["text/plain"]  # the one picture was redrawn in place
    assert "".join(o.text for o in printed) == "".join(f"at {k}0000\n" for k in (1, 2, 3, 4))
    assert notebook.cells[2].outputs == []  # a background thread writes into no cell
