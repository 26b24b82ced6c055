import io
import json
import os
import sys
import zipfile

import numpy as np
import pytest
from helpers import Counting, run_python, small_dqn, stored, train, weights

import rlnb
from rlnb.backend.frameworks import keras


@pytest.fixture
def path(tmp_path):
    train(small_dqn(), 100).save(tmp_path / "agent.rlnb")
    return tmp_path / "agent.rlnb"


def rewrite(path, members=(), **header):
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    contents["agent.json"] = json.dumps(json.loads(contents["agent.json"]) | header)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (contents | dict(members)).items():
            archive.writestr(name, data)


def test_settings_and_history_come_back(tmp_path):
    agent = train(small_dqn(optimizer=rlnb.Adam(beta_1=0.5), eval_every=50, eval_episodes=1), 100)
    agent.set(epsilon=rlnb.linear(1, 0, 7), max_grad_norm=None)
    agent.save(tmp_path / "new" / "agent")
    loaded = rlnb.load(tmp_path / "new" / "agent")
    assert (loaded.config, loaded.seed) == (agent.config, agent.seed)
    for name in "episodes", "updates", "evaluations", "changes":
        assert getattr(loaded.history, name).equals(getattr(agent.history, name))
    assert rlnb.load(tmp_path / "new" / "agent", gamma=0.25).history.changes.new.iloc[-1] == 0.25


def test_hosted_episodes_restart_without_joining_two(tmp_path):
    train(small_dqn(Counting(100)), 40).save(tmp_path / "agent")
    agent = train(rlnb.load(tmp_path / "agent", env=Counting(100)), 100)
    np.testing.assert_array_equal(stored(agent).next_observation, stored(agent).observation + 1)
    assert agent.history.episodes.values.tolist() == [[140, 5050, 100]]


def test_without_replay_it_says_so_and_refills(tmp_path):
    train(small_dqn(), 100).save(tmp_path / "agent", replay=False)
    agent = rlnb.load(tmp_path / "agent")
    before = weights(agent)
    with pytest.warns(UserWarning, match="without its replay"):
        np.testing.assert_array_equal(weights(train(agent, 16)), before)
    assert not np.array_equal(weights(train(agent, 16)), before)


def test_load_says_what_the_caller_must_pass(tmp_path):
    class Mine(rlnb.DQN):
        pass

    def model(*_, width=3):
        return keras.Sequential([keras.layers.Dense(width), keras.layers.Dense(2)])

    path = tmp_path / "agent"
    small_dqn(Counting(), cls=Mine, model=model).save(path)
    with pytest.raises(ValueError, match=r"cls=.*Mine.*model=.*env=.*Counting"):
        rlnb.load(path)
    with pytest.raises(ValueError, match="does not fit this model"):
        rlnb.load(path, cls=Mine, env=Counting, model=model(width=4))
    with pytest.raises(ValueError, match="for the spaces"):
        rlnb.load(path, cls=Mine, env="CartPole-v1", model=model)
    assert type(rlnb.load(path, cls=Mine, env=Counting, model=model)) is Mine


def test_loading_imports_and_unpickles_nothing(path):
    rewrite(path, env={"id": "this:Task-v0", "name": "Task-v0"})
    with pytest.raises(ValueError, match="env="):
        rlnb.load(path)
    assert "this" not in sys.modules

    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], object))
    rewrite(path, {"state/clock/steps.npy": pickled.getvalue()})
    with pytest.raises(ValueError, match="allow_pickle"):
        rlnb.load(path, env="CartPole-v1")


def test_damaged_foreign_and_newer_files(path):
    whole = path.read_bytes()
    rewrite(path, version=99)
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        rlnb.load(path)
    with zipfile.ZipFile(foreign := io.BytesIO(), "w") as archive:
        archive.writestr("policy.pth", "")
    flipped = whole[:3000] + bytes(200) + whole[3200:]
    index = whole.index(b"PK\1\2")  # the flag for a password, the compression, the index's place
    marred = [whole[:i] + b"\x71" + whole[i + 1 :] for i in (index + 8, index + 10, -3)]
    for data in whole[: len(whole) // 2], flipped, *marred, b"", b"text", foreign.getvalue():
        path.write_bytes(data)
        with pytest.raises(ValueError, match="not an rlnb checkpoint, or it is damaged"):
            rlnb.load(path)


def test_a_full_disk_leaves_the_earlier_checkpoint(path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        small_dqn().save(path)
    assert rlnb.load(path).steps == 100
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.e2e
def test_a_killed_process_leaves_the_earlier_checkpoint(path):
    code = f"""
        import os, numpy, helpers
        numpy.lib.format.write_array = lambda *a, **k: os._exit(9)
        helpers.small_dqn().save({str(path)!r})
    """
    assert run_python(code).returncode == 9
    assert rlnb.load(path).steps == 100
