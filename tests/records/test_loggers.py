import contextlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from helpers import SMALL, run_python, small_dqn, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import rlnb
from rlnb.training import learning
from rlnb.views.progress import Monitor


def logged(folder, tag):
    events = EventAccumulator(str(folder), {"tensors": 0}).Reload().Tensors(tag)
    return [(event.step, make_ndarray(event.tensor_proto).item()) for event in events]


def test_the_log_holds_the_history_once(tmp_path):
    agent = train(train(small_dqn(tensorboard_log=tmp_path), 300), 300)
    history = agent.history
    np.testing.assert_allclose(
        logged(tmp_path / "DQN_1", "episodes/reward"), history.episodes[["step", "reward"]]
    )
    np.testing.assert_allclose(
        logged(tmp_path / "DQN_1", "updates/loss"), history.updates[["step", "loss"]], rtol=1e-6
    )


def test_runs_given_one_folder_stay_apart(tmp_path):
    log = tmp_path / "log"
    first, second = (train(small_dqn(seed=seed, tensorboard_log=log), 200) for seed in (0, 1))
    first.save(tmp_path / "agent")
    runs = [(first, 0), (second, 0), (first.fork(), 200), (rlnb.load(tmp_path / "agent"), 200)]
    expected = [
        train(agent, 200).history.episodes.query(f"step > {start}")[["step", "reward"]]
        for agent, start in runs
    ]
    folders = [log / f"DQN_{n}" for n in (1, 2, 3, 4)]
    assert {file.parent for file in log.rglob("*tfevents*")} == set(folders)
    for folder, episodes in zip(folders, expected, strict=True):
        np.testing.assert_allclose(logged(folder, "episodes/reward"), episodes)


def test_each_run_of_each_sweep_is_a_run_inside_the_folder(tmp_path):
    log = tmp_path / "v1.2"
    for _ in range(2):
        options = {"executor": ThreadPoolExecutor(1), "display": False, "tensorboard_log": log}
        rlnb.sweep(rlnb.DQN, "CartPole-v1", seeds=2, steps=100, **SMALL, **options)
    assert len({file.parent for file in log.rglob("*tfevents*")}) == 4


@pytest.mark.thorough
def test_each_a3c_worker_has_its_own_curves(tmp_path):
    train(rlnb.A3C("CartPole-v1", n_workers=2, tensorboard_log=tmp_path), 2000)
    run = tmp_path / "A3C_1"
    assert logged(run, "worker_0/entropy") != logged(run, "worker_1/entropy")


@pytest.mark.parametrize(
    ("module", "settings", "package"),
    [
        ("tensorboard.summary", {"tensorboard_log": "log"}, "tensorboard"),
        ("mlflow", {"logger": rlnb.MLflow()}, "mlflow-skinny"),
        ("wandb", {"logger": rlnb.WandB()}, "wandb"),
    ],
)
def test_a_missing_extra_gives_the_command(module, settings, package, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f'pip install .*"{package}'):
        train(small_dqn(**settings), 10)


def test_a_logger_of_your_own_gets_each_row_once_and_is_not_saved(tmp_path):
    runs, rows, closed = [], [], []

    @contextlib.contextmanager
    def logger(run):
        runs.append(run)
        yield lambda step, numbers: rows.append((step, numbers))
        closed.append(len(rows))

    agent = train(train(small_dqn(logger=logger), 300), 300)
    assert runs[0] is runs[1]
    assert (runs[0].algorithm, runs[0].task, runs[0].settings["seed"]) == ("DQN", "CartPole-v1", 0)
    assert closed[1] == len(rows)
    assert [step for step, _ in rows] == sorted(step for step, _ in rows)
    rewards = [[step, x["episodes/reward"]] for step, x in rows if "episodes/reward" in x]
    assert rewards == agent.history.episodes[["step", "reward"]].to_numpy().tolist()
    train(agent.fork(), 100)
    assert runs[2] is not runs[0]
    agent.save(tmp_path / "agent")
    assert rlnb.load(tmp_path / "agent").config.logger is None


@pytest.mark.thorough
def test_mlflow_has_one_run_for_each_agent(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    from mlflow import MlflowClient

    logger = rlnb.MLflow(uri := f"sqlite:///{tmp_path}/runs.db", "shop")
    agent = train(train(small_dqn(logger=logger), 300), 300)
    train(small_dqn(seed=1, logger=logger), 100)
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("shop").experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"] * 2
    (first,) = (run for run in runs if run.data.params["seed"] == "0")
    assert first.data.params["batch_size"] == "8"
    points = client.get_metric_history(first.info.run_id, "episodes/reward")
    expected = agent.history.episodes[["step", "reward"]].to_numpy().tolist()
    assert sorted([x.step, x.value] for x in points) == expected


def crash(agent):
    raise ZeroDivisionError


def interrupt(agent):
    raise KeyboardInterrupt


@pytest.mark.e2e
def test_mlflow_says_how_each_run_ended_and_takes_any_name(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    from mlflow import MlflowClient

    logger = rlnb.MLflow(uri := f"sqlite:///{tmp_path}/runs.db")
    agent, client = small_dqn(logger=logger, callback_every=100), MlflowClient(uri)

    def the_run():
        (run,) = client.search_runs([client.get_experiment_by_name("rlnb").experiment_id])
        return run

    with pytest.raises(ZeroDivisionError):
        train(agent, 200, callback=crash)
    assert the_run().info.status == "FAILED"
    assert the_run().data.metrics["episodes/reward"] == agent.history.episodes.reward.iloc[-1]
    with pytest.raises(KeyboardInterrupt):
        train(agent, 200, callback=interrupt)
    assert the_run().info.status == "KILLED"
    with logger(agent._run.logged()) as log:
        log(1, {"episodes/cost($)": 1.0, "episodes/cost(€)": 2.0, "episodes/../": 3.0})
    assert the_run().info.status == "FINISHED"
    odd = {name: x for name, x in the_run().data.metrics.items() if name.endswith("_")}
    assert odd == {"episodes/cost___": 1, "episodes/cost____": 2, "episodes/_/_": 3}


@pytest.mark.parametrize(("ending", "code"), [(lambda _: False, 0), (crash, 1), (interrupt, 255)])
def test_weights_and_biases_is_told_how_the_run_ended(ending, code, monkeypatch):
    wandb = mock.Mock()
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    with contextlib.suppress(ZeroDivisionError, KeyboardInterrupt):
        train(small_dqn(logger=rlnb.WandB(), callback_every=100), 200, callback=ending)
    wandb.init.return_value.finish.assert_called_once_with(code)


def test_a_logger_sees_what_ended_training_and_cannot_swallow_it():
    seen = []

    @contextlib.contextmanager
    def logger(run):
        try:
            yield lambda step, numbers: None
            seen.append(None)
        except BaseException as error:
            seen.append(type(error))

    agent = small_dqn(logger=logger, callback_every=100)
    with pytest.raises(ZeroDivisionError):
        train(agent, 200, callback=crash)
    paused, interrupted = (learning.iterate(agent._run, 8, None, None, Monitor) for _ in range(2))
    with learning.ending(paused):
        next(paused)
    next(interrupted)
    with pytest.raises(KeyboardInterrupt), learning.ending(interrupted):
        interrupt(agent)  # between two calls of the loop
    assert seen == [ZeroDivisionError, None, KeyboardInterrupt]


@pytest.mark.thorough
def test_weights_and_biases_has_one_run_for_each_agent(tmp_path):
    done = run_python(
        """
        import json, os, pathlib
        os.environ.update(WANDB_ERROR_REPORTING="false", WANDB_MODE="offline", HOME=os.getcwd())
        import rlnb, wandb
        from helpers import small_dqn, train

        agent = train(train(small_dqn(logger=rlnb.WandB(project="shop")), 300), 300)
        wandb.teardown()
        episodes = agent.history.episodes[["step", "reward"]].to_numpy().tolist()
        pathlib.Path("episodes.json").write_text(json.dumps(episodes))
        """,
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    records = [x for file in tmp_path.glob("wandb/offline-*/*.wandb") for x in wandb_records(file)]
    runs = {(x.run.run_id, x.run.project) for x in records if x.HasField("run")}
    assert [project for _, project in runs] == ["shop"]
    items = (x.history.item for x in records if x.HasField("history"))
    rows = [{x.key or x.nested_key[0]: json.loads(x.value_json) for x in row} for row in items]
    found = sorted([x["step"], x["episodes/reward"]] for x in rows if "episodes/reward" in x)
    assert found == json.loads((tmp_path / "episodes.json").read_text())


def wandb_records(file):
    """The offline store is a LevelDB log: blocks of 32 kB, with a 7-byte header on each piece."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, record = file.read_bytes(), 7, b""
    while (at := at + (left if (left := -at % 32768) < 7 else 0)) + 7 <= len(data):
        length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        record, at = record + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):  # whole, or the last piece
            yield Record.FromString(record)
            record = b""
