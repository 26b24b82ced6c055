"""`rlnb.LivePlot`: what it keeps, what it draws, and what a notebook is sent."""

import itertools

import nbformat
import numpy as np
import pandas as pd
import pytest
from helpers import as_shown
from nbclient import NotebookClient

import rlnb
from rlnb.backend.frameworks import keras, tf


def titles(figure):
    return [ax.get_title("left") for ax in figure.axes]


def test_names_come_late_and_at_their_own_rates():
    plot = rlnb.LivePlot(display=False)
    plot.add(loss=tf.constant(4.0), reward=[])
    plot.add({"loss": np.float32(2)}, reward=np.array([7, 9]))
    plot.add(loss=np.nan, step=tf.Variable(10))
    plot.add(late=True)
    nan = np.nan
    expected = {
        "step": [1, 2, 2, 10],
        "loss": [4, 2, nan, nan],
        "reward": [nan, 7, 9, nan],
        "late": [nan, nan, nan, 1],
    }
    pd.testing.assert_frame_equal(plot.to_frame(), pd.DataFrame(expected))
    figure = plot.plot()
    assert titles(figure) == ["loss: nan", "reward: 9", "late: 1"]
    drawn = [ax.lines[0].get_xydata().tolist() for ax in figure.axes]
    assert drawn == [[[1, 4], [2, 2]], [[2, 7], [2, 9]], [[10, 1]]]


def test_panels_are_chosen_shared_and_smoothed():
    plot = rlnb.LivePlot(["a", "b"], "never", smooth={"a": 2}, display=False)
    assert plot.to_frame().empty
    for x in 1, 3, 9:
        plot.add(a=x, b=-x, unseen=0, never=[])
    shared, empty = plot.plot().axes
    assert [list(line.get_ydata()) for line in shared.lines] == [[1, 3, 9], [1, 2, 6], [-1, -3, -9]]
    assert as_shown(*shared.get_legend().texts) == ["a: 9", "b: -9"]
    assert as_shown(*empty.texts) == ["nothing yet"]
    assert plot.to_frame().count().to_dict() == {"step": 3, "a": 3, "b": 3, "unseen": 3, "never": 0}


def test_a_million_points_are_kept_and_few_are_drawn():
    plot = rlnb.LivePlot(display=False)
    for step in range(1000):
        plot.add(loss=np.full(1000, step), step=step)
    (line,) = plot.plot().axes[0].lines
    assert line.get_xydata().tolist() == [[step, step] for step in range(1000)]
    assert len(plot.to_frame()) == 10**6


def test_names_stay_text():
    names = ["$x^$", "<b>", "_hidden"]
    plot = rlnb.LivePlot("$x^$", names, title="$t^$", xlabel="$s^$", display=False)
    plot.add(dict.fromkeys(names, 1))
    figure = plot.plot()
    assert plot._repr_png_()  # as mathematics, it would not parse
    alone, shared = figure.axes
    assert titles(figure)[0] == "$x^$: 1"
    assert as_shown(*figure.texts, alone.xaxis.label) == ["$t^$", "$s^$"]
    assert as_shown(*shared.get_legend().texts) == [f"{name}: 1" for name in names]
    assert list(plot.to_frame()) == ["step", *names]


def test_a_refused_call_adds_nothing():
    plot = rlnb.LivePlot(display=False)
    for bad in None, "1.5", [[1], [2, 3]], 1j:
        with pytest.raises(TypeError, match="bad must be a number"):
            plot.add(good=1, bad=bad)
    with pytest.raises(TypeError, match="takes names"):
        plot.add(0.5)
    with pytest.raises(ValueError, match="step must be one finite number"):
        plot.add(good=1, step=np.nan)
    with pytest.raises(TypeError, match=r"inside tf\.function"):
        tf.function(lambda x: plot.add(good=x), autograph=False)(tf.constant(1.0))
    assert plot.to_frame().empty
    assert as_shown(*plot.plot().axes[0].texts) == ["nothing yet"]


def test_a_script_shows_the_latest_numbers(capsys):
    with rlnb.LivePlot() as plot:
        plot.add(loss=1.0, step=10)
        plot.add(loss=0.25, step=20)
    assert "20 steps" in (last := capsys.readouterr().err.split("\r")[-1])
    assert "loss 0.25" in last


def test_it_is_a_callback_for_fit():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse", run_eagerly=True)
    plot, x, losses = rlnb.LivePlot(display=False), np.ones((2, 1)), []
    for _ in range(2):
        losses += model.fit(x, x, epochs=2, verbose=0, callbacks=[plot]).history["loss"]
    assert plot.to_frame().to_dict("list") == {"step": [1, 2, 3, 4], "loss": losses}
    assert plot.plot().axes[0].get_xlabel() == "epochs"


CELLS = """
import gc, threading, time, matplotlib.figure, rlnb
plot, started, step = rlnb.LivePlot(), time.perf_counter(), 0
while time.perf_counter() < started + 2 or step < 1000:
    plot.add(loss=1 / (step := step + 1))
    if step in (10, 20):
        print("at", step)
plot.add(loss=0, step=123_456_789)
---
plot.add(loss=1, step=200_000_000)
plot.add(loss=1, step=300_000_000)
raise KeyboardInterrupt
---
def counts():
    gc.collect()
    kinds = [type(x) for x in gc.get_objects()]
    hooks = len(get_ipython().events.callbacks["post_execute"])
    figures = sum(issubclass(kind, matplotlib.figure.Figure) for kind in kinds)
    return threading.active_count(), kinds.count(rlnb.LivePlot), figures, hooks
before = counts()
---
thread = threading.Thread(target=lambda: plot.add(loss=2))
thread.start()
thread.join()
"""
AGAIN = "plot = rlnb.LivePlot()\nplot.add(loss=1)"


@pytest.mark.e2e
def test_in_a_kernel(tmp_path):
    sources = [*CELLS.split("---"), *[AGAIN] * 20, "assert counts() == before, (counts(), before)"]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)])
    notebook.cells[1].metadata.tags = ["raises-exception"]
    client, sent = NotebookClient(notebook, timeout=600), []

    def noting(message, cell, index, process=client.process_message):
        if index == 0 and "image/png" in message["content"].get("data", {}):
            sent.append(message["header"]["date"].timestamp())
        return process(message, cell, index)

    client.process_message = noting
    client.execute(cwd=tmp_path)
    assert all(b - a > 0.25 for a, b in itertools.pairwise(sent[:-1]))

    fast, interrupted, _, in_background, *_ = (cell.outputs for cell in notebook.cells)
    picture, *printed = fast
    assert "image/png" in picture.data
    assert picture.data["text/plain"] == "123,456,789 steps"  # the last number, with no `close`
    assert "".join(output.text for output in printed) == "at 10\nat 20\n"
    assert interrupted[0].data["text/plain"] == "300,000,000 steps"
    assert in_background == []
    nbformat.validate(notebook)
