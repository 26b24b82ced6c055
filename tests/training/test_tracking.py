"""Numbers from `info` and an algorithm's figures: in the history, and as what is judged."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import board_helpers
import gymnasium as gym
import numpy as np
import pytest
from helpers import TensorCounting, assert_identical, small_dqn, train
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from own_tasks import Dials, Game, Shop

import rlnb
from rlnb.records.tally import WAYS, Tally

TRACK = {"cost": "sum", "day": "mean", "late": "sum"}
SHOP = {"track": TRACK, "n_envs": 1, "eval_episodes": 2}


@given(st.integers(0, 10**6), st.sampled_from(WAYS), st.integers(1, 11))
def test_a_tally_is_that_of_each_episode_however_the_steps_are_split(seed, way, cut):
    random = np.random.default_rng(seed)
    values = np.where(random.random((12, 3)) < 0.3, np.nan, random.normal(size=(12, 3)))
    valid = random.random((12, 3)) < 0.8
    ended, tally = valid & (random.random((12, 3)) < 0.3), Tally()
    found = [
        tally.add((("x", way),), {"x": values[rows]}, ended[rows], valid[rows])["x"]
        for rows in (slice(cut), slice(cut, None))
    ]
    expected, so_far = [], [[], [], []]
    for t, e in np.argwhere(valid):
        so_far[e] += [values[t, e]] * int(np.isfinite(values[t, e]))
        if ended[t, e]:
            steps, so_far[e] = so_far[e] or [0 if way == "sum" else np.nan], []
            expected.append(steps[-1] if way == "last" else getattr(np, way)(steps))
    np.testing.assert_allclose(np.concatenate(found), expected)


def vector(mode):
    return gym.vector.SyncVectorEnv([Shop] * 3, autoreset_mode=mode)


@pytest.mark.quick_cases("QLearning-Shop-settings0")
@pytest.mark.parametrize(
    ("cls", "env", "settings"),
    [
        (rlnb.QLearning, Shop, {}),
        (rlnb.REINFORCE, Shop, {}),
        (rlnb.A3C, Shop, {"n_workers": 2}),
        (rlnb.GA3C, Shop, {"n_workers": 2}),
        *[(rlnb.QLearning, vector(mode), {}) for mode in gym.vector.AutoresetMode],
    ],
)
def test_each_episode_has_its_numbers_on_every_loop(cls, env, settings):
    with cls(env, seed=0, track=TRACK, eval_every=100, **settings) as agent:
        train(agent, 200).step()
        if not cls.loop_class:
            agent.learn_from(agent.collect())
    for table in agent.history.episodes, agent.history.evaluations:
        assert (set(table["day"]), set(table["late"])) == ({2}, {1})
        assert table["cost"].between(table["reward"], 3 * table["reward"]).all()
    assert set(agent.history.episodes.query("reward == 3")["cost"]) <= {6}


class Counted(TensorCounting):
    def info(self, state):
        return {"count": state}


@pytest.mark.thorough
def test_the_compiled_loop_carries_an_episode_through_a_checkpoint(tmp_path):
    agent = train(small_dqn(Counted(7), track={"count": "sum"}), 32)
    agent.save(tmp_path / "agent")
    loaded = rlnb.load(tmp_path / "agent", env=Counted(7))
    assert_identical(train(agent, 32), train(loaded, 32))
    assert set(loaded.history.episodes["count"]) == {28} == {loaded.evaluate(2).count}
    # The episode that was under way has no number, and not a wrong one.
    fork = train(agent.fork(track={"count": "max"}), 16)
    np.testing.assert_array_equal(fork.history.episodes["count"].tail(3), [28, np.nan, 7])


def test_the_number_chooses_the_best_and_stops_training():
    agent = rlnb.QLearning(Shop, seed=0, eval_every=3, minimize="cost", epsilon=0.5, **SHOP)
    agent.table = idle = np.tile([2.0, 0.0], (4, 1))  # it starts out taking the free action
    evaluations = train(agent, 150).history.evaluations
    assert evaluations["cost"].iloc[-1] == 6 > evaluations["cost"].min()
    assert agent.best().steps == evaluations["step"][evaluations["cost"].idxmin()]
    again = rlnb.QLearning(Shop, seed=0, eval_every=3, maximize="cost", epsilon=0.5, **SHOP)
    again.table = idle
    again.set(stop_at=6)
    assert train(again, 150).steps == evaluations.query("cost == 6")["step"].min() < 150


@pytest.mark.thorough
def test_so_can_a_figure():
    settings = {"eval_every": 30, "log_every": 30, "epsilon": rlnb.linear(1, 0, 300), **SHOP}
    agent = train(rlnb.QLearning(Shop, minimize="epsilon", stop_at=0.5, **settings), 300)
    assert agent.steps == agent.best().steps == 180  # the mean over steps 150 to 180 is 0.45


@pytest.mark.thorough
def test_they_are_on_the_curves_and_the_dashboard():
    agent = train(rlnb.QLearning(Shop, seed=0, eval_every=30, maximize="late", **SHOP), 90)
    titles = [ax.get_title("left") for ax in agent.plot().axes]
    assert titles[1:] == [f"{name} per training episode" for name in ("Late", "Cost", "Day")]
    (line,) = agent.plot("evaluation/cost").axes[0].lines
    assert line.get_ydata().tolist() == agent.history.evaluations["cost"].tolist()
    board = rlnb.dashboard(agent)
    assert board_helpers.shown(board, "curves")["panels"] == ["reward", "late", "cost", "day"]
    assert set(board_helpers.curve(board, 0, 3)[1]) == {2}
    board.close()


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="by sum, mean, last, max, min"):
        rlnb.QLearning(Shop, track=["cost"])
    with pytest.raises(ValueError, match="cannot name 'length'"):
        rlnb.QLearning(Shop, track={"length": "sum"})
    with pytest.raises(ValueError, match=r"It gives \['count'\]"):
        small_dqn(Counted(), track={"cost": "sum"})
    with pytest.raises(ValueError, match=r"info\['note'\] must be one number"):
        train(rlnb.QLearning(Shop, track={"note": "last"}), 10)
    with pytest.warns(UserWarning, match="track names 'costs'"):
        train(rlnb.QLearning(Shop, track={"costs": "sum"}), 100)
    with pytest.raises(ValueError, match=r"no number 'cost'.*track="):
        train(rlnb.QLearning(Shop, minimize="cost", eval_every=30), 100)
    with pytest.raises(ValueError, match="set eval_every"):
        rlnb.QLearning(Shop, stop_at=1)
    with pytest.raises(ValueError, match="maximize or minimize"):
        rlnb.QLearning(Shop, maximize="a", minimize="b")
    with pytest.raises(ValueError, match=r"The policy gave 0.5 for .* not in Discrete"):
        rlnb.QLearning(Shop).evaluate(policy=lambda _: 0.5)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """A rate of 0 never learns to take the action that pays and costs."""
    options = {"executor": ThreadPoolExecutor(1), "display": False, "eval_every": 30, **SHOP}
    path, grid = tmp_path_factory.mktemp("sweep"), {"learning_rate": [0.0, 0.5]}
    rlnb.sweep(rlnb.QLearning, Shop, grid, 5, 120, path, minimize="cost", epsilon=1.0, **options)
    return rlnb.load_sweep(path)


def test_a_sweep_and_a_comparison_are_scored_by_it(swept):
    still, learning = swept.scores
    assert swept.summary["mean"].tolist() == [0, 6]
    assert swept.probability_of_improvement(still, learning).value == 1
    assert "cost from the final evaluation, lower is better" in repr(swept)
    assert "Final cost" in swept.browse()._sentence
    assert rlnb.compare(swept, maximize="reward").summary["mean"].tolist() == [0, 3]
    assert rlnb.compare(swept, maximize="epsilon").summary["mean"].tolist() == [1, 1]
    with pytest.raises(ValueError, match="no number 'profit'"):
        rlnb.compare(swept, maximize="profit")


def test_figures_have_the_chosen_panels_and_a_legend(swept, tmp_path):
    figure = swept.plot("reward", "evaluation", "loss")
    labels = ["Reward per training episode", "Cost per evaluation episode", "Loss"]
    assert [ax.get_ylabel() for ax in figure.axes] == labels
    assert [text.get_text() for text in figure.legends[0].texts] == list(swept.scores)
    assert figure.axes[1].lines[1].get_xdata().tolist() == [30, 60, 90, 120]
    assert figure.axes[1].lines[1].get_ydata()[-1] == 6
    figure.save(tmp_path / "figure.pdf")
    assert b"/Type3" not in (tmp_path / "figure.pdf").read_bytes()

    ax = Figure().subplots()
    assert swept.plot(ax=ax) is ax.figure
    assert (ax.get_ylabel(), len(ax.get_legend().texts)) == ("Cost", 2)
    with pytest.raises(ValueError, match="There is no panel 'costs'"):
        swept.plot("costs")


@pytest.mark.thorough
def test_a_rule_and_files_are_compared_by_it_too(tmp_path):
    def thrifty(day):
        return day == 0

    agents = [train(rlnb.QLearning(Shop, seed=seed, epsilon=1.0, **SHOP), 120) for seed in range(5)]
    result = rlnb.compare({"Q": agents}, thrifty, minimize="cost")
    assert result.summary["mean"].to_dict() == {"Q": 6, "thrifty": 1}
    assert list(result.plot().axes[0].lines[1].get_ydata()) == [1, 1]

    agents[0].save(tmp_path / "agent.rlnb")
    agents[0].history.to_csv(tmp_path / "run")
    with warnings.catch_warnings(action="ignore"):
        files = rlnb.compare(agents[0], tmp_path / "agent.rlnb", tmp_path / "run", minimize="cost")
    late = agents[0].history.episodes.query("step > 108")["cost"].mean()
    assert files.summary["mean"].tolist() == [late] * 3


@pytest.mark.thorough
def test_tuning_looks_for_the_lowest():
    options = {"executor": ThreadPoolExecutor(1), "display": False, "minimize": "cost", **SHOP}
    space = {"learning_rate": [0.0, 0.5]}
    tuned = rlnb.tune(rlnb.QLearning, Shop, space, 6, 2, 120, epsilon=1.0, **options)
    assert "Another number of cores may give another winner" in repr(tuned)
    assert (tuned.best, tuned.fresh_score, tuned.fresh_reward) == ({"learning_rate": 0}, 0, 0)
    assert set(tuned.trials["cost"]) == {0, 6}


def test_a_rule_can_ask_for_the_mask():
    def last_legal(turn, action_mask):
        return np.flatnonzero(action_mask)[-1]

    result = rlnb.QLearning(Game, n_envs=1).evaluate(20, policy=last_legal)
    assert result.reward_per_step == pytest.approx((1 + 2 + 3 + 3) / 4, abs=0.3)


def test_a_file_may_leave_a_number_blank(tmp_path):
    (file := tmp_path / "episodes.csv").write_text(
        "step;reward;Cost1;cost2\n95;1;;7\n100;1;2,5;7\n"
    )
    with warnings.catch_warnings(action="ignore"):
        assert rlnb.compare(file, minimize="cost1").summary["mean"].tolist() == [2.5]


def test_a_tracked_name_stays_text(tmp_path):
    class Odd(Shop):
        def step(self, action):
            return *super().step(action)[:4], {"=$x^$": 1}

    agent = train(rlnb.QLearning(Odd, n_envs=1, track={"=$x^$": "sum"}, minimize="=$x^$"), 30)
    agent.history.to_csv(tmp_path)
    assert (tmp_path / "episodes.csv").read_text().startswith("step,reward,length,'=$x^$\n")
    with warnings.catch_warnings(action="ignore"):
        figures = agent.plot(), rlnb.compare(agent).plot()
    assert all(figure._repr_png_() for figure in figures)  # as maths, it could not be drawn
    assert figures[1].axes[0].get_ylabel() == "=$x^$"
    (panel,) = (ax for ax in figures[0].axes if ax.get_title("left").startswith("=$x^$"))
    assert list(panel.lines[0].get_ydata()) == list(agent.history.episodes["=$x^$"])


def test_only_a_tracked_number_may_be_nan_in_a_rollout():
    env = Dials(gym.spaces.Box(-1, 1, (1,)), [0.5])
    agent = rlnb.Imitation(env, track={"cost": "sum"}, max_episode_steps=1, eager=True)
    rollout = agent.collect()
    assert np.isnan(rollout.next_info["cost"]).all()
    assert agent.learn_from(rollout)["updates"] == 1
    spoilt = rollout.next_info | {"correct_action": np.full((1, 1, 1), np.nan)}
    with pytest.raises(ValueError, match="next_info holds NaN"):
        agent.learn_from(rollout._replace(next_info=spoilt))
