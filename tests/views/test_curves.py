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
    assert [as_shown(*ax.texts) for ax in untrained.axes] == [["nothing yet"]] * 4
    assert not any(len(line.get_xdata()) for ax in untrained.axes for line in ax.lines)
    assert train(agent, 100).plot("grad_norm", ax=figure.subplots()) is figure
    (line,) = figure.axes[0].lines
    np.testing.assert_array_equal(line.get_xydata(), agent.history.updates[["step", "grad_norm"]])
    with pytest.raises(ValueError, match="no curve 'los'"):
        agent.plot("los")


@pytest.mark.thorough
def test_steps_that_no_environment_took_are_called_offline(tmp_path):
    def label(agent):
        (only,) = {ax.get_xlabel() for ax in agent.plot().axes}
        return only

    agent = train(small_dqn(), 100)
    assert label(agent) == "environment steps"
    train(agent, 40, offline=True).save(tmp_path / "agent.rlnb")
    for same in agent, agent.fork(), rlnb.load(tmp_path / "agent.rlnb"):
        assert label(same) == "steps, of which 40 offline"
    assert label(agent.rewind(60)) == "environment steps"

    student = small_dqn()
    for _ in range(30):
        student.memory.add(np.zeros(4), 0, 1, np.zeros(4))
    assert label(train(student, 40, offline=True)) == "offline steps"


@pytest.mark.filterwarnings("ignore:Too few seeds")
def test_two_forks_shared_past_is_one_curve(tmp_path):
    rewards = np.random.default_rng(0).normal(size=(2, 2000))
    rewards[1, :1000] = rewards[0, :1000]
    agents = {}
    for name, reward, episodes in ("long", rewards[0], 2000), ("short", rewards[1], 1357):
        agents[name] = agent = small_dqn()
        steps = 10 * np.arange(1, episodes + 1)
        rows = {"step": steps, "reward": reward[:episodes], "length": 10}
        agent.history.tables["episodes"].extend(rows)
        agent._run.clock.steps.assign(steps[-1])
        agent.history.to_csv(tmp_path / name)

    for runs in agents, {name: tmp_path / name for name in agents}:
        lines = rlnb.compare(runs, score="training").plot("reward").axes[0].lines
        long, short = (line.get_xydata() for line in lines)
        shared = long[long[:, 0] < 9700]
        assert len(shared) > 25
        np.testing.assert_array_equal(short[: len(shared)], shared)
        assert short[-1, 0] == pytest.approx(13_570, abs=200)


@pytest.mark.thorough
def test_a_population_marks_a_change_once():
    population = rlnb.population(rlnb.QLearning, "rlnb/Cliff-v0", 2, gamma=[0.9, 0.8, 0.7])
    train(population, 200).set(epsilon=0.25)
    reward = train(population, 200).plot().axes[0]
    assert as_shown(*reward.texts) == ["epsilon=0.25"]
    assert [line.get_linestyle() for line in reward.lines] == ["-", "-", "-", ":"]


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
