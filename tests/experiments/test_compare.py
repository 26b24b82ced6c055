import html
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import as_shown, train
from scipy import stats

import rlnb
from rlnb.experiments.sweep import Sweep
from rlnb.maths.intervals import bootstrap, chance_of_improvement
from rlnb.records.episode_files import read_episodes
from rlnb.records.runs import RunRecord

MONITOR = (
    '#{"t_start": 100.5, "env_id": "X-v0"}\nr,l,t\n-1.5,1200,0.25\n1234.25,30,1.5\n7.0,8,2.75\n'
)
EPISODES = [[1200, -1.5], [1230, 1234.25], [1238, 7]]
pytestmark = pytest.mark.filterwarnings("ignore:Too few seeds")


def made_up(groups, names=("x",)):
    runs = [
        RunRecord(dict(zip(names, key, strict=True)), seed, reward=x, curve=([0, 10], [0, x]))
        if x is not None
        else RunRecord(dict(zip(names, key, strict=True)), seed, "diverged", "NaN")
        for key, scores in groups.items()
        for seed, x in enumerate(scores)
    ]
    return Sweep({"agent": "A", "env": "E", "varied": list(names)}, runs)


def test_the_figures_by_hand():
    result = made_up({(1,): [0, 1, 2, 3, 4, 5, 6, 100], (2,): [3, 3, 3, None], (3,): [5]})
    summary = result.summary
    assert summary[["runs", "unfinished", "mean", "iqm"]].values.tolist() == [
        [8, 0, 15.125, 3.5],
        [4, 1, 2.25, 3],  # the one that diverged counts as the lowest of all, 0
        [1, 0, 5, 5],
    ]
    assert summary.low.iloc[0] < 3.5 < summary.high.iloc[0]
    assert np.isnan(summary.low.iloc[2])
    # Against each 3, four win and one ties; against the 0, seven win and one ties.
    chance = result.probability_of_improvement("x=1", "x=2")
    assert chance.low < chance.value == (3 * 4.5 + 7.5) / 32 < chance.high
    assert result.probability_of_improvement("x=2", "x=1").value == 1 - chance.value
    assert result.plot().axes[0].lines[0].get_ydata()[-1] == 15.125


def test_intervals_cover_the_truth_about_as_often_as_they_say():
    samples = np.random.default_rng(0).normal(size=(300, 30))
    _, low, high = bootstrap(np.mean, samples, resamples=500)
    assert 0.9 < np.mean((low < 0) & (high > 0)) < 0.98


def test_five_runs_that_lose_every_pair_do_not_prove_that_none_could_win():
    result = made_up({(1,): [1, 2, 3, 4, 5], (2,): [6, 7, 8, 9, 10]})
    # At 0.357 the variance is 0.357 × 0.643 × (1 + 4 × (0.391 + 0.263)) / 25 = (0.357 / 1.96)².
    assert result.probability_of_improvement("x=1", "x=2") == pytest.approx((0, 0, 0.357), abs=1e-3)
    assert result.probability_of_improvement("x=2", "x=1") == pytest.approx((1, 0.643, 1), abs=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("a", "b", "chance"),
    [([1, 1], [1, 1], 0.5), ([-np.inf, 1], [-np.inf, 2], 1.5 / 4), ([3], [1, 3], 1.5 / 2)],
)
def test_a_tie_counts_half(a, b, chance):
    assert chance_of_improvement(np.array(a), np.array(b)).value == chance


@pytest.mark.parametrize(("runs", "lead"), [(5, 0), (5, 2), (10, 1), (10, 3)])
def test_the_interval_of_a_chance_of_improvement_covers_the_truth(runs, lead):
    truth = stats.norm.cdf(lead / 2**0.5)
    experiments = np.random.default_rng(0).normal(size=(200, 2, runs))
    found = [chance_of_improvement(a + lead, b) for a, b in experiments]
    assert np.mean([x.low <= truth <= x.high for x in found]) > 0.9


def test_sensitivity_and_heat_map_show_each_combination():
    cells = {(x, y): [x + len(y)] * 5 for x in (100, 1, 10) for y in ("$x^$", "<b>")}
    result = made_up(cells, ("x", "y"))
    (ax,) = result.plot_sensitivity().axes
    assert [line.get_xydata().tolist() for line in ax.lines] == [
        [[1, 5], [10, 14], [100, 104]],
        [[1, 4], [10, 13], [100, 103]],
    ]
    assert (ax.get_xscale(), ax.lines[1].get_label()) == ("log", "y=<b>")
    heat = result.plot_heatmap()
    assert heat.axes[0].images[0].get_array().tolist() == [[5, 14, 104], [4, 13, 103]]
    assert as_shown(*heat.axes[0].texts) == ["5", "14", "104", "4", "13", "103"]
    assert as_shown(*heat.axes[0].get_xticklabels()) == ["1", "10", "100"]
    assert as_shown(*heat.axes[0].get_yticklabels()) == ["$x^$", "<b>"]
    by_y, so_far = result.plot_sensitivity("y"), result.plot_so_far(1, 2)
    assert all(figure._repr_png_() for figure in (heat, by_y, so_far))
    drawn = {line.get_label(): list(line.get_ydata()) for line in by_y.axes[0].lines}
    assert drawn == {"x=1": [5, 4], "x=10": [14, 13], "x=100": [104, 103]}
    assert as_shown(*by_y.axes[0].get_xticklabels()) == ["$x^$", "<b>"]
    assert sorted(line.get_ydata()[-1] for line in so_far.axes[0].lines) == [4, 5, 13, 14, 103, 104]
    assert so_far.get_suptitle().endswith("1 of 2 runs")
    assert "<b>" not in result._repr_html_()
    assert "Too few" not in repr(result)
    with pytest.raises(ValueError, match=r"settings that vary: \['x', 'y'\]"):
        result.plot_sensitivity("z")


def test_agents_and_their_files_give_the_same_training_scores(tmp_path):
    rates = [(0.1, 0), (0.1, 1), (0.5, 0)]
    agents = [
        train(rlnb.QLearning("rlnb/Gridworld-v0", seed=s, learning_rate=r), 500) for r, s in rates
    ]
    with pytest.warns(UserWarning, match="Too few seeds: 2 groups have fewer than 5"):
        scores = rlnb.compare(*agents).scores
    assert {label: x.tolist() for label, x in scores.items()} == {
        "QLearning, learning_rate=0.1": [a.evaluate().mean for a in agents[:2]],
        "QLearning, learning_rate=0.5": [agents[2].evaluate().mean],
    }
    agents[0].history.to_csv(tmp_path / "a")
    agents[1].history.to_csv(tmp_path / "b")
    agents[2].save(tmp_path / "c.rlnb")
    files = [tmp_path / "a", tmp_path / "b/episodes.csv", str(tmp_path / "c.rlnb")]
    mixed = rlnb.compare({"agents": agents}, files)
    assert mixed.score == "training"
    np.testing.assert_allclose(*mixed.scores.values())
    late = agents[0].history.episodes.query("step > 0.9 * step.max()").reward.mean()
    assert mixed.scores["agents"][0] == late
    with pytest.raises(ValueError, match="only training episodes"):
        rlnb.compare(files, score="evaluation")


def test_what_differs_is_kept_apart():
    agents = [rlnb.SARSA(rlnb.Gridworld(text), seed=0) for text in ("S.G", "SG.", "S.G")]
    assert list(rlnb.compare(agents, env=rlnb.Gridworld("S.G")).scores) == [
        "SARSA (1)",
        "SARSA (2)",
    ]
    one, other = made_up({(1,): [1], (2,): [2]}), made_up({(1,): [3]})
    assert list(rlnb.compare({"old": one, "new": other}).scores) == ["old, x=1", "old, x=2", "new"]
    assert list(rlnb.compare(other, made_up({(1,): [4]})).scores) == ["A on E (1)", "A on E (2)"]


@pytest.mark.parametrize(
    "text",
    [
        MONITOR,
        '\ufeff"#{""t_start"": 100.5";" ""env_id"": ""X-v0""}";\r\nR;L;T\r\n-1,5;1.200;0,25\r\n'
        "1.234,25;30;1,5\r\n7;8;2,75\r\n;;\r\n",
        'r,l,t,note\n"1,234.25",30,1.5,best\n7,8,2.75\n−1.5,"1,200",0.25,\n',
        "step\treward\tlength\n1200.0\t-1,5\t1\n1230.0\t1234,25\t1\n1238.0\t7\t1\n",
        'Step,Reward\n"1,238",7\n"1,200",-1.5\n"1,230",1.23425E+03\n',
    ],
)
def test_a_file_from_a_spreadsheet_gives_the_same_episodes(text, tmp_path):
    (tmp_path / "monitor.csv").write_bytes(text.encode())
    assert read_episodes(tmp_path).values.tolist() == EPISODES


@pytest.mark.parametrize(
    "between", ["", "r,l,t\n", '#{"t_start": 900, "env_id": "X-v0", "a": 1, "b": 2}\nr,l,t\n']
)
def test_a_second_run_in_a_monitor_follows_the_first(between, tmp_path):
    (tmp_path / "monitor.csv").write_text(f"{MONITOR}{between}3,2,0.1\n4,10,2\n")
    assert read_episodes(tmp_path).values.tolist() == [*EPISODES, [1240, 3], [1250, 4]]


def test_second_runs_follow_in_several_monitors_and_in_joined_histories(tmp_path):
    (tmp_path / "0.monitor.csv").write_text("r,l,t\n1,1,1\n3,1,3\n5,1,1\n7,1,3\n")
    (tmp_path / "1.monitor.csv").write_text("r,l,t\n2,1,2\n4,1,9\n6,1,2\n8,1,4\n")
    assert read_episodes(tmp_path).values.tolist() == [[n, n] for n in range(1, 9)]
    (tmp_path / "episodes.csv").write_text("step,reward\n5,1\n9,2\nstep,reward\n4,3\n7,4\n")
    assert read_episodes(tmp_path).values.tolist() == [[5, 1], [9, 2], [13, 3], [16, 4]]


def test_a_monitor_sorted_by_wins_and_losses_is_not_taken_for_two_runs(tmp_path):
    rows = sorted(f"{t % 2},1,{t}\n" for t in range(10, 30))
    (tmp_path / "monitor.csv").write_text("r,l,t\n" + "".join(rows))
    assert read_episodes(tmp_path).reward.tolist() == [0, 1] * 10


@pytest.mark.parametrize("label", ["<b>", "$x^$", r"\$x^\$", "=1+1", "_x"])
def test_a_label_stays_text(label):
    result = made_up({(1, label): [1], (2, label): [2]}, names=("x", label))
    figures = result.plot_sensitivity(label), result.plot_heatmap(), result.plot_so_far(1, 2)
    assert all(figure._repr_png_() for figure in figures)
    (sensitivity,), (heat,) = figures[0].axes, figures[1].axes
    assert as_shown(sensitivity.xaxis.label, *sensitivity.get_xticklabels()) == [label, label]
    assert as_shown(heat.yaxis.label, *heat.get_yticklabels()) == [label, label]
    assert as_shown(*figures[2].legends[0].texts) == [f"x={x}, {label}={label}" for x in (1, 2)]
    legend = result.plot_sensitivity("x").axes[0].get_legend()
    assert [x.get_text().replace(r"\$", "$").strip() for x in legend.texts] == [f"{label}={label}"]
    for page in result._repr_html_(), result.browse().widget.children[1].children[0].value:
        assert "<b>" not in page
        assert "$x" not in page
        assert label in html.unescape(re.sub("<.*?>", "", page))


def test_the_monitors_of_several_environments_are_one_run(tmp_path):
    (tmp_path / "0.monitor.csv").write_text(MONITOR)
    (tmp_path / "1.monitor.csv").write_text('#{"t_start": 100.625}\nr,l,t\n9,2,1.125\n')
    assert read_episodes(tmp_path).values.tolist() == [
        [1200, -1.5],
        [1202, 9],
        [1232, 1234.25],
        [1240, 7],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MONITOR.replace("7.0", "#DIV/0!"), "Line 5 of .*: r is '#DIV/0!', which is no number"),
        (MONITOR.replace(",30,", ",2.5,"), "Line 4 of .* no count of steps"),
        ("step\treward\n5\t1,250\n", "Line 2 .* may mean thousands"),
        ("r,l\n1,2\n", "needs one column each"),
        ("r,l,t\n", "no finished episode"),
        ("a,b\n1,2\n", "no header"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(text, message, tmp_path):
    (tmp_path / "monitor.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        rlnb.compare(tmp_path)


def test_reading_files_does_not_load_tensorflow(tmp_path):
    (tmp_path / "episodes.csv").write_text("step;reward\n10;1,5\n", encoding="utf-8-sig")
    (tmp_path / "trials.csv").write_text("subject,session,rule,side,hit\na,1,pro,left,1\n")
    code = """
import sys, rlnb
assert [*rlnb.compare("episodes.csv").scores.values()] == [1.5]
assert len(rlnb.rat.Trials("trials.csv").frame) == 1
assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('step,"a,b",reward\n10,x,1,5\n', "Line 2 .* 4 cells, and the header 3"),
        ('step,reward\n10,"1"5\n', "Line 2 .* expected after"),
    ],
)
def test_quotes_never_turn_a_bad_row_into_a_number(text, message, tmp_path):
    (tmp_path / "episodes.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        rlnb.compare(tmp_path / "episodes.csv")
