import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import SMALL, small_dqn, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import rlnb


def logged(folder, tag):
    events = EventAccumulator(str(folder), {"tensors": 0}).Reload().Tensors(tag)
    return [(event.step, make_ndarray(event.tensor_proto).item()) for event in events]


def test_the_log_holds_the_history_once(tmp_path):
    agent = train(train(small_dqn(tensorboard_log=tmp_path), 300), 300)
    history = agent.history
    np.testing.assert_allclose(
        logged(tmp_path, "episodes/reward"), history.episodes[["step", "reward"]]
    )
    np.testing.assert_allclose(
        logged(tmp_path, "updates/loss"), history.updates[["step", "loss"]], rtol=1e-6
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
    folders = [log, log / "run-2", *log.glob("fork-*"), log / "run-3"]
    assert {file.parent for file in log.rglob("*tfevents*")} == set(folders)
    for folder, episodes in zip(folders, expected, strict=True):
        np.testing.assert_allclose(logged(folder, "episodes/reward"), episodes)


def test_each_run_of_each_sweep_is_a_run_inside_the_folder(tmp_path):
    log = tmp_path / "v1.2"
    for _ in range(2):
        options = {"executor": ThreadPoolExecutor(1), "display": False, "tensorboard_log": log}
        rlnb.sweep(rlnb.DQN, "CartPole-v1", seeds=2, steps=100, **SMALL, **options)
    assert len({file.parent for file in log.rglob("*tfevents*")}) == 4


def test_each_a3c_worker_has_its_own_curves(tmp_path):
    train(rlnb.A3C("CartPole-v1", n_workers=2, tensorboard_log=tmp_path), 2000)
    assert logged(tmp_path, "worker_0/entropy") != logged(tmp_path, "worker_1/entropy")


def test_a_missing_extra_gives_the_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.summary", None)
    with pytest.raises(ImportError, match=r"pip install .*\[tensorboard\]"):
        train(small_dqn(tensorboard_log=tmp_path), 10)
