"""What `learn` shows, in a real kernel."""

import nbformat
import pytest
from nbclient import NotebookClient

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

LOADING = """
import sys, rlnb
assert "tensorflow" not in sys.modules
---
assert "rlnb.algorithms.dqn" in sys.modules
import keras
"""


@pytest.mark.e2e
def test_live_curves_in_a_kernel(tmp_path):
    cells = [nbformat.v4.new_code_cell(source) for source in LIVE.split("---")]
    notebook = nbformat.v4.new_notebook(cells=cells)
    client, shown = NotebookClient(notebook, timeout=600), []
    client.process_message = lambda message, *rest, process=client.process_message: (
        shown.append(message["content"].get("data", {}).get("text/plain")),
        process(message, *rest),
    )[1]
    client.execute(cwd=tmp_path)
    assert next(filter(None, shown)).startswith("Compiling")

    picture, *printed = notebook.cells[0].outputs
    assert "image/png" in picture.data
    assert "40,000 steps" in picture.data["text/plain"]  # the one picture was redrawn in place
    assert "".join(o.text for o in printed) == "".join(f"at {k}0000\n" for k in (1, 2, 3, 4))
    assert notebook.cells[2].outputs == []  # a background thread writes into no cell


@pytest.mark.thorough
def test_tensorflow_is_loaded_behind_the_import():
    cells = [nbformat.v4.new_code_cell(source) for source in LOADING.split("---")]
    notebook = NotebookClient(nbformat.v4.new_notebook(cells=cells), timeout=600).execute()
    assert [cell.outputs for cell in notebook.cells] == [[], []]
