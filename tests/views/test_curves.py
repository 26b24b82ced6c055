import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import as_shown, small_dqn, train
from matplotlib.figure import Figure

import rlnb
from rlnb.records.table import Table


def test_the_panels_show_the_history(tmp_path):
    agent = train(small_dqn(), 400)
    figure = agent.plot()
    reward, *others = figure.axes
    np.testing.assert_array_equal(reward.lines[0].get_ydata(), agent.history.episodes.reward)
    for panel, column in zip(others, ["loss", "mean_q", "epsilon"], strict=True):
        np.testing.assert_array_equal(
            panel.lines[0].get_xydata(), agent.history.updates[["step", column]]
        )
    figure.save(tmp_path / "curves.png")
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert not plt.get_fignums()


def test_plotting_on_given_axes_and_before_training():
    agent, figure = small_dqn(), Figure()
    untrained = agent.plot()
    assert untrained._repr_png_()
    assert as_shown(*untrained.axes[0].texts) == ["nothing yet"]
    assert not any(len(line.get_xdata()) for ax in untrained.axes for line in ax.lines)
    assert train(agent, 100).plot("grad_norm", ax=figure.subplots()) is figure
    (line,) = figure.axes[0].lines
    np.testing.assert_array_equal(line.get_xydata(), agent.history.updates[["step", "grad_norm"]])
    with pytest.raises(ValueError, match="no curve 'los'"):
        agent.plot("los")


def test_a_long_run_is_drawn_with_few_points():
    agent = small_dqn()
    agent.history.tables["episodes"].extend({"step": np.arange(10**6), "reward": 1, "length": 1})
    assert max(len(line.get_xdata()) for line in agent.plot().axes[0].lines) <= 1000


def test_users_text_stays_text():
    agent = train(small_dqn(cls=type("$x^$", (rlnb.DQN,), {})), 100)
    agent.set(save_dir="<b>$x^$")
    figure = agent.plot()
    assert figure._repr_png_()  # as mathematics, it would not parse
    assert as_shown(*figure.texts)[0].startswith("$x^$")
    (change,) = figure.axes[0].texts
    assert (as_shown(change), change.xy[0]) == (["save_dir=<b>$x^$"], 100)
    assert "&lt;b&gt;$x^$" in agent.config._repr_html_()


def test_a_long_history_stays_whole_and_is_outlined_without_a_copy():
    table = Table(["step", "reward"])
    for start in range(0, 10**6, 1000):
        steps = np.arange(start, start + 1000)
        table.extend({"step": steps, "reward": steps % 2})
    tracemalloc.start()
    outline = table.outline(100)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3e6  # of 16 MB
    assert outline["step"].tolist() == list(range(9999, 10**6, 10_000))
    assert set(outline["reward"]) == {0.5}
    table.extend({"step": 10**6, "late": 7})
    whole = table.arrays()
    np.testing.assert_array_equal(whole["step"], np.arange(10**6 + 1))
    np.testing.assert_array_equal(whole["late"][-2:], [np.nan, 7])


def test_an_outline_of_a_short_table_is_its_rolling_mean():
    table = Table(["step", "reward"])
    table.extend({"step": [10, 20, 30, 40], "reward": [1, 3, 5, 9]})
    assert table.outline(10, least=2)["reward"].tolist() == [1, 2, 4, 7]
    assert table.outline(2)["reward"].tolist() == [2, 7]
    assert table.outline(2, most=1)["reward"].tolist() == [3, 9]
    assert table.outline(2)["step"].tolist() == [20, 40]
