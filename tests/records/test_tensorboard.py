import sys

import numpy as np
import pytest
from helpers import small_dqn, train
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


def test_each_a3c_worker_has_its_own_curves(tmp_path):
    train(rlnb.A3C("CartPole-v1", n_workers=2, tensorboard_log=tmp_path), 2000)
    assert logged(tmp_path, "worker_0/entropy") != logged(tmp_path, "worker_1/entropy")


def test_a_missing_extra_gives_the_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.summary", None)
    with pytest.raises(ImportError, match=r"pip install .*\[tensorboard\]"):
        train(small_dqn(tensorboard_log=tmp_path), 10)
