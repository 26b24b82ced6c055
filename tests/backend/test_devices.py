"""Choosing devices, and keeping an agent on its own. `test_gpu_graphs.py` checks the programs."""

import os
import subprocess
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import (
    LOOPS,
    TensorCounting,
    all_variables,
    run_python,
    small_dqn,
    train,
    weights,
)

import rlnb
from rlnb.backend import devices
from rlnb.backend.compiler import program
from rlnb.backend.frameworks import tf
from rlnb.experiments import running
from rlnb.memory import layout, ring


@pytest.mark.quick_cases("compiled")
@pytest.mark.parametrize("loop", LOOPS)
def test_all_state_is_on_the_chosen_device(loop, tmp_path):
    agent = train(small_dqn(loop=loop, device="cpu:1"), 100)
    agent.save(tmp_path / "agent")
    assert "on CPU:1" in repr(agent)
    for each in agent, agent.fork(), rlnb.load(tmp_path / "agent"):
        variables = all_variables(each).values()
        assert {v.device.rpartition("/")[2] for v in variables} == {"device:CPU:1"}
    moved = train(agent.fork(device="cpu:0"), 100)
    assert {v.device[-5:] for v in all_variables(moved).values()} == {"CPU:0"}


@pytest.fixture
def three_gpus(monkeypatch):
    names = ["GPU:0", "GPU:1", "GPU:2"]
    present = {"GPU": names, "CPU": ["CPU:0"], None: ["CPU:0", *names]}
    monkeypatch.setattr(devices, "devices", lambda kind=None: present[kind])
    monkeypatch.setattr(tf.test, "is_built_with_gpu_support", lambda: True)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: names)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: names)
    for name in "CUDA_VISIBLE_DEVICES", "RLNB_DEVICE":
        monkeypatch.delenv(name, raising=False)


def test_a_gpu_is_preferred_unless_the_user_says_otherwise(three_gpus, monkeypatch):
    chosen = [devices.choose_device(name) for name in ("auto", "cpu", "/GPU:1", "cuda")]
    assert chosen == ["GPU:0", "CPU:0", "GPU:1", "GPU:0"]
    monkeypatch.setenv("RLNB_DEVICE", "cpu")
    assert [devices.choose_device(name) for name in ("auto", "gpu")] == ["CPU:0", "GPU:0"]
    assert not devices.automatic_gpus()
    monkeypatch.setenv("RLNB_DEVICE", "gpu:7")
    with pytest.raises(ValueError, match="RLNB_DEVICE='gpu:7' is not present"):
        devices.choose_device("auto")


def test_a_gpu_without_xla_is_taken_only_when_asked_for(three_gpus, monkeypatch):
    monkeypatch.setattr(tf.test, "is_built_with_gpu_support", lambda: False)
    assert [devices.choose_device(name) for name in ("auto", "gpu")] == ["CPU:0", "GPU:0"]


@pytest.mark.thorough
@pytest.mark.parametrize("loop", LOOPS)
def test_a_device_without_xla_trains_as_plain_graphs(loop, monkeypatch):
    usual = train(small_dqn(loop=loop, device="cpu:1"), 100)
    monkeypatch.setattr(program, "has_xla", lambda device: device != "CPU:1")
    plain = train(small_dqn(loop=loop, device="cpu:1"), 100)
    assert not any(x._xla for x in plain._run.learner.programs.values())
    np.testing.assert_allclose(weights(plain), weights(usual), atol=1e-4)


def test_a_sweeps_workers_each_see_one_gpu(three_gpus, monkeypatch):
    def cards():
        return [devices.share_of_gpus(i)["CUDA_VISIBLE_DEVICES"] for i in range(4)]

    assert cards() == ["0", "1", "2", "0"]
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["GPU:2"])
    assert cards() == ["2"] * 4
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, 7,GPU-a1")
    assert cards() == ["GPU-a1"] * 4
    for shared, seen in (True, "GPU-a1"), (False, "5, 7,GPU-a1"):
        with running.LocalProcesses(share_gpus=shared) as pool:
            assert pool.submit(os.getenv, "CUDA_VISIBLE_DEVICES").result() == seen


@pytest.mark.parametrize(
    ("given", "shared"),
    [
        ({"gamma": [0.9]}, True),
        ({"gamma": [0.9], "device": "cpu"}, False),
        ({"device": ["cpu"]}, False),
    ],
)
def test_a_sweep_that_names_devices_hides_none(given, shared, monkeypatch):
    def refuse(one_thread, share_gpus):
        raise LookupError(share_gpus)

    monkeypatch.setattr(running, "LocalProcesses", refuse)
    grid = {name: x for name, x in given.items() if isinstance(x, list)}
    fixed = {name: x for name, x in given.items() if name not in grid}
    with pytest.raises(LookupError, match=str(shared)):
        rlnb.sweep(rlnb.A2C, "CartPole-v1", grid, seeds=1, **fixed)


@pytest.fixture
def unused_card(monkeypatch, tmp_path):
    """A card on the bus, with a driver that works, and a TensorFlow that does not find it."""
    (tmp_path / "card").mkdir()
    (tmp_path / "card/vendor").write_text("0x10de\n")
    (tmp_path / "card/class").write_text("0x030200\n")
    monkeypatch.setattr(devices, "_PCI", tmp_path)
    monkeypatch.setattr(devices, "driver_report", lambda: (True, "NVIDIA T4"))
    monkeypatch.setattr(devices.sys, "platform", "linux")
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: True)
    monkeypatch.setattr(devices, "_missing_libraries", lambda: ["nvidia-cudnn-cu12"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    devices._warn_once.cache_clear()
    yield
    devices._warn_once.cache_clear()


def test_an_unused_card_is_reported_once(unused_card):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        devices.choose_device("cpu")
        assert not caught
        devices.choose_device("auto"), devices.choose_device("auto")
    (message,) = (str(x.message) for x in caught)
    assert "nvidia-cudnn-cu12" in message
    assert 'install "tensorflow[and-cuda]"' in message


def test_each_cause_of_an_unused_card_has_its_mend(unused_card, monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "_missing_libraries", list)
    assert "LD_LIBRARY_PATH" in devices.why_no_gpu()
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: False)
    assert "built without CUDA" in devices.why_no_gpu()
    monkeypatch.setattr(devices, "driver_report", lambda: (False, "Driver/library mismatch"))
    assert "Driver/library mismatch" in devices.why_no_gpu()
    with monkeypatch.context() as patch:
        patch.setattr(devices, "sys", SimpleNamespace(platform="win32"))
        assert "WSL2" in devices.why_no_gpu()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert "hides it" in devices.why_no_gpu()
    with warnings.catch_warnings(action="error"):  # that was meant
        devices.choose_device("auto")
    (tmp_path / "card/vendor").write_text("0x8086\n")
    assert not devices.why_no_gpu()


@pytest.mark.thorough
def test_the_drivers_own_words_are_passed_on(monkeypatch):
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    failed = subprocess.CompletedProcess([], 9, "NVIDIA-SMI has failed\n", "")
    monkeypatch.setattr(devices.subprocess, "run", lambda *_, **__: failed)
    assert devices.driver_report() == (False, "NVIDIA-SMI has failed")


@pytest.mark.skipif(sys.platform != "linux", reason="only there does pip install CUDA")
def test_cudas_libraries_are_looked_for_by_tensorflows_own_list(monkeypatch):
    names = ["tensorflow", "nvidia_cublas_cu12"]
    there = [SimpleNamespace(name=name) for name in names]
    monkeypatch.setattr(devices.importlib.metadata, "distributions", lambda: there)
    missing = devices._missing_libraries()
    assert "nvidia-cudnn-cu12" in missing
    assert "nvidia-cublas-cu12" not in missing


def test_a_replay_on_a_gpu_is_measured_against_the_gpu(monkeypatch):
    shapes = rlnb.DQN("CartPole-v1", buffer_size=100).replay.ring.layout
    monkeypatch.setattr(layout, "free_memory", lambda _: 10)
    with pytest.raises(MemoryError, match="of memory is free"):
        ring.Ring.in_tensors(shapes, "CPU:0")
    assert ring.Ring.in_tensors(shapes, "GPU:0").reward.shape == (101,)

    def full(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM")

    monkeypatch.setattr(ring, "variable", full)
    with pytest.raises(MemoryError, match=r"GPU:0 has not that much free.*buffer_size"):
        ring.Ring.in_tensors(shapes, "GPU:0")


@pytest.mark.thorough
def test_a_users_variables_may_live_on_another_device():
    with tf.device("CPU:0"):
        target, calls = tf.Variable(3.0), tf.Variable(0.0)

    class Own(rlnb.DQN):
        def td_target(self, batch):
            calls.assign_add(1.0)
            return target + tf.zeros_like(batch.reward)

    agent = Own("CartPole-v1", seed=0, device="cpu:1", hidden=8, learning_starts=10, n_envs=1)
    agent.set(learning_rate=0.05)
    for value in 3, -2:
        target.assign(value)
        assert train(agent, 1000).history.updates.mean_q.iloc[-1] == pytest.approx(value, abs=0.3)
    assert calls.numpy() == agent.descent.count.numpy()


@pytest.mark.thorough
def test_a_tasks_variable_on_the_agents_device_serves_in_evaluation():
    class Paid(TensorCounting):
        def step(self, state, action, random):
            state, reward, ended = super().step(state, action, random)
            return state, 0 * reward + self.pay, ended

    env = Paid(3)
    with tf.device("CPU:1"):
        env.pay = tf.Variable(2.0)
    agent = train(rlnb.A2C(env, seed=0, hidden=8, device="cpu:1"), 100)
    env.pay.assign(5.0)
    assert agent.evaluate(2).rewards.tolist() == [15, 15]


def test_importing_rlnb_does_not_load_tensorflow():
    assert run_python("import rlnb; print('tensorflow' in sys.modules)").stdout == "False\n"
