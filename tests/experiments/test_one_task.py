"""Every score comes from one way of evaluating, and those of different tasks are kept apart."""

import json
import re
import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import pytest
from own_tasks import Shop
from paying_tasks import TABLE, Pay, PayForOne, learner

import rlnb
from rlnb.experiments.experiment import _digest_of_contents
from rlnb.records.runs import RunFolder
from rlnb.views.progress import Monitor

pytestmark = pytest.mark.filterwarnings("ignore:Too few seeds")
FIXTURES = Path(__file__).parents[1] / "fixtures"


def sweep(env, grid=None, seeds=1, cls=rlnb.QLearning, **options):
    with ThreadPoolExecutor(1) as pool:
        options = TABLE | options
        return rlnb.sweep(cls, env, grid, seeds, 20, executor=pool, display=False, **options)


def tune(env, **options):
    with ThreadPoolExecutor(1) as pool:
        options |= TABLE | {"executor": pool, "display": False, "fresh_seeds": 1}
        return rlnb.tune(rlnb.QLearning, env, {"gamma": (0.5, 1)}, 1, 1, 20, **options)


def means(*things, **options):
    return rlnb.compare(*things, **options).summary["mean"].to_dict()


def rule(observation):
    return 1


@pytest.mark.parametrize("how", [{"eval_deterministic": False}, {"eval_epsilon": 1.0}])
def test_the_settings_say_how_everything_evaluates(how):
    settings = how | {"epsilon": 1.0, "eval_episodes": 40, "eval_every": 20}
    agent = learner(PayForOne(10), **settings)
    assert agent.evaluate(deterministic=True, epsilon=0).mean == 10
    expected = agent.evaluate().mean
    assert 2 < expected < 8
    crowd = rlnb.population(rlnb.QLearning, PayForOne(10), 1, **TABLE | settings)
    swept = sweep(PayForOne(10), **settings)
    assert agent.history.evaluations.reward.tolist() == [expected]
    assert crowd.learn(20, display=False).evaluate().rewards.tolist() == [expected]
    assert swept.results.reward.tolist() == [expected]
    assert means(agent, rule) == {"QLearning": expected, "rule": 10}
    assert f"({agent.evaluate().how})" in repr(swept)


def test_agents_that_are_evaluated_in_different_ways_are_not_pooled():
    agents = [learner(Pay(), eval_deterministic=greedy) for greedy in (True, False)]
    result = rlnb.compare(agents)
    assert len(result.scores) == 2
    assert re.search(r"evaluated.*greedy.*sampled", repr(result), re.DOTALL)


def test_scores_from_different_tasks_are_refused():
    low, high = learner(Pay(1)), learner(Pay(100))
    for things, options in [
        ((low, high), {}),
        ((low, high), {"score": "training"}),
        ((low, learner(Pay(1), eval_env=Pay(100)), rule), {}),
        ((low, high.evaluate()), {}),
        ((low, low.evaluate(policy=rule, env=Pay(100))), {}),
        ((low, sweep(Pay(100))), {}),
        ((rlnb.compare(low), rlnb.compare(high)), {}),
        ((low, rlnb.MCTS(Pay(100), simulations=2)), {}),
    ]:
        with pytest.raises(ValueError, match=r"Pay\.amount is 1 in one and 100 in the other"):
            rlnb.compare(*things, **options)
    assert set(means(low, high, rule, env=Pay(7)).values()) == {7}
    assert means({"low": low, "high": high}, same_task=True) == {"low": 1, "high": 100}
    alike = learner(Pay), low.evaluate(), sweep(Pay()), rlnb.MCTS(Pay, simulations=2)
    assert set(means(low, *alike).values()) == {1}


def test_an_evaluation_keeps_the_task_as_it_was():
    agent = learner(env := Pay(1))
    before = agent.evaluate()
    env.amount = 2
    agent.learn(4, display=False)
    with pytest.raises(ValueError, match="different tasks"):
        rlnb.compare(before, agent.evaluate())


def test_a_function_that_has_come_to_build_another_task_is_refused():
    amount = 1
    first = learner(lambda: Pay(amount))
    amount = 100
    with pytest.raises(ValueError, match="now builds another task"):
        rlnb.compare(first, learner(lambda: Pay(amount)), score="training")


def test_files_that_name_another_task_are_refused(tmp_path):
    agent = learner(Pay())
    learner(PayForOne()).save(tmp_path / "other.rlnb")
    (tmp_path / "monitor.csv").write_text('#{"t_start": 1, "env_id": "X-v0"}\nr,l,t\n1,1,1\n')
    for file, name in ("other.rlnb", "PayForOne"), ("monitor.csv", "X-v0"):
        with pytest.raises(ValueError, match=f"Pay is not {name}"):
            rlnb.compare(agent, tmp_path / file)


def test_a_training_score_is_from_the_present_task():
    agent = learner(Pay(1), steps=100)
    agent.set_env(Pay(100))
    with pytest.raises(ValueError, match="no episode since set_env"):
        rlnb.compare(agent, score="training")
    assert means(agent.learn(2, display=False), score="training") == {"QLearning": 100}


def test_a_rules_test_score_is_drawn_only_across_test_curves():
    def levels(figure):
        return [set(line.get_ydata()) for line in figure.axes[0].lines]

    result = rlnb.compare(learner(Pay(1), eval_env=Pay(100), eval_every=10), rule)
    assert levels(result.plot("reward")) == [{1}]
    assert levels(result.plot("evaluation")) == levels(result.plot()) == [{100}, {100}]


def test_training_curves_of_different_tasks_are_not_drawn_together():
    result = rlnb.compare([learner(Pay(x), eval_env=Pay(5)) for x in (1, 100)])
    assert result.summary["mean"].to_dict() == {"QLearning (1)": 5, "QLearning (2)": 5}
    assert len(result.plot().axes) == 1
    with pytest.raises(ValueError, match="cannot be drawn together"):
        result.plot("reward")


@pytest.mark.parametrize("run", [sweep, tune])
def test_a_folder_is_refused_for_another_task(run, tmp_path):
    env = Pay(1)
    run(env, path=tmp_path, eval_env=Pay(5))
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.json")}
    for other, test in (Pay(100), Pay(5)), (Pay(1), Pay(6)):
        with pytest.raises(ValueError, match=r"another task, in that Pay\.amount"):
            run(other, path=tmp_path, eval_env=test)
    env.reset(seed=5)
    env.step(1)
    run(env, path=tmp_path, eval_env=Pay(5))
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.json")} == files
    assert set(rlnb.load_sweep(tmp_path).results.reward) == {5}


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_an_id_that_is_registered_again_is_another_task(tmp_path, monkeypatch):
    monkeypatch.setitem(gym.registry, "Pay-v0", gym.spec("CartPole-v1"))  # to be removed again
    gym.register("Pay-v0", Pay, kwargs={"amount": 1})
    sweep("Pay-v0", path=tmp_path)
    gym.register("Pay-v0", Pay, kwargs={"amount": 100})
    with pytest.raises(ValueError, match="another task"):
        sweep("Pay-v0", path=tmp_path)


def test_other_data_has_another_digest():
    def data(seed):
        return rlnb.ReplayMemory.from_arrays(**rlnb.Sorting(2, 3).demonstrations(5, seed=seed))

    first, same, other = (_digest_of_contents(data(seed)) for seed in (0, 0, 1))
    assert first == same != other


def test_the_task_to_score_on_cannot_vary():
    with pytest.raises(ValueError, match="eval_env cannot vary"):
        sweep(Pay, {"eval_env": [Pay, PayForOne]})
    with pytest.raises(ValueError, match="eval_env that has a time limit"):
        sweep(Pay, {"max_episode_steps": [1, 2]})


def test_a_sweep_of_version_2_goes_on(tmp_path):
    folder = shutil.copytree(FIXTURES / "sweep_v2", tmp_path / "sweep")
    before = rlnb.load_sweep(folder).results
    fixed = RunFolder(folder).header()["fixed"] | {"track": {"cost": "sum"}}
    with ThreadPoolExecutor(1) as pool:
        options = {"path": folder, "executor": pool, "display": False, **fixed}
        after = rlnb.sweep(rlnb.QLearning, Shop, {"learning_rate": [0.5]}, 3, 30, **options).results
    assert after.seconds[:2].tolist() == before.seconds.tolist()
    assert after.status.tolist() == ["done"] * 3
    assert RunFolder(folder).header()["tasks"]["training"]["name"] == "Shop"


def test_greedy_scores_of_version_2_are_not_mixed_with_sampled_ones(tmp_path):
    sweep(Pay, path=tmp_path, eval_deterministic=False)
    header = json.loads((tmp_path / "sweep.json").read_text())
    del header["tasks"]
    (tmp_path / "sweep.json").write_text(json.dumps(header | {"version": 2}))
    with pytest.raises(ValueError, match="go on with eval_deterministic=True"):
        sweep(Pay, path=tmp_path, eval_deterministic=False)
    assert len(sweep(Pay, seeds=2, path=tmp_path, eval_deterministic=True).results) == 2


def test_an_interrupt_loses_no_run_of_a_sweep_without_a_folder(tmp_path, monkeypatch):
    def interrupt(*_):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "update", interrupt)
        with pytest.raises(KeyboardInterrupt, match="make the same call with path="):
            sweep(Pay(3), seeds=2)
    (folder,) = tmp_path.glob("rlnb-sweep-*")
    (seconds,) = rlnb.load_sweep(folder).results.seconds
    resumed = sweep(Pay(3), seeds=2, path=folder).results
    assert (resumed.reward.tolist(), seconds in resumed.seconds.tolist()) == ([3, 3], True)
