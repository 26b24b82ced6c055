import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

import gymnasium as gym
import numpy as np
import psutil
import pytest
from helpers import TensorCounting, train, weights

import rlnb
from rlnb.adapters.task import Task
from rlnb.backend.worker import end_workers
from rlnb.training.loops import a3c
from rlnb.training.loops.adjustment import KEPT, MOVED, TAKEN_BACK, Adjuster, Counts
from rlnb.training.loops.worker_threads import AsynchronousLoop

BOTH = pytest.mark.parametrize("cls", [rlnb.A3C, rlnb.GA3C])

# As in a notebook's cell: worker processes cannot import this class.
CELL = """
import os, sys, time, traceback, gymnasium as gym, numpy as np

def in_trial():
    return any(frame.name == "try_out" for frame in traceback.extract_stack())

class Walk(gym.Env):
    observation_space = gym.spaces.Box(0, 9, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, fault=None):
        self.fault, self.total = fault, 0  # the fault comes only in training

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.zeros(1), {}

    def step(self, action):
        self.count, self.total = self.count + 1, self.total + 1
        reward = float("tensorflow" not in sys.modules)
        if self.total == 20 and self.fault and not in_trial():
            reward = eval(self.fault, {"np": np, "os": os, "time": time})
        return np.array([self.count]), reward, self.count == 7, False, {"junk": lambda: 0}
"""
exec(CELL, _cell := {"__name__": "__main__"})
Walk = _cell["Walk"]


def small(cls, env=Walk, **settings):
    extra = {"min_batch_size": 10, "adjust_every": None} if cls is rlnb.GA3C else {}
    return cls(
        env,
        seed=0,
        **{"hidden": 8, "n_workers": 2, "n_steps": 5, "log_every": 50} | extra | settings,
    )


def workers_alive():
    threads = [t for t in threading.enumerate() if t.name.startswith("rlnb ")]
    children = [p for p in psutil.Process().children() if "runtime.worker" in "".join(p.cmdline())]
    return threads + children


@pytest.fixture(autouse=True)
def _nothing_is_left_behind():
    yield
    deadline = time.time() + 30  # a thread that was waiting for the compiler ends when it does
    while workers_alive() and time.time() < deadline:
        time.sleep(0.05)
    assert not workers_alive()


@pytest.mark.quick_cases("tensors")
@pytest.mark.parametrize(
    "env", ["CartPole-v1", lambda: gym.make("CartPole-v1")], ids=["tensors", "gymnasium"]
)
def test_one_worker_a3c_makes_the_updates_of_a2c(env):
    settings = {
        "seed": 0,
        "n_envs": 1,
        "recurrent": 8,
        "hidden": 8,
        "n_steps": 5,
        "optimizer": "rmsprop",
        "learning_rate": 1e-3,
    }
    shared = rlnb.A3C(env, **settings).config.to_dict()
    del shared["n_workers"]
    one, synchronous = rlnb.A3C(env, seed=0, n_workers=1, **shared), rlnb.A2C(env, seed=0, **shared)
    before = weights(one)
    for agent in one, synchronous:
        train(train(agent, 100), 100)
    assert np.abs(weights(one) - before).max() > 0.01
    np.testing.assert_allclose(weights(one), weights(synchronous), atol=1e-4)
    assert one.history.episodes.reward.equals(synchronous.history.episodes.reward)


@pytest.mark.quick_cases("GA3C")
@BOTH
@pytest.mark.e2e
def test_a_cells_environment_trains_and_goes_on(cls, tmp_path):
    agent = train(
        small(cls, callback_every=200), 600, callback=lambda a: a.save(tmp_path / "agent")
    )
    assert 600 <= agent.steps < 605
    assert not [p for p in workers_alive() if isinstance(p, psutil.Process)]
    before, episodes = weights(agent), len(agent.history.episodes)
    assert len(train(agent, episodes=10).history.episodes) == episodes + 10
    assert not np.array_equal(weights(agent), before)

    history = agent.history.episodes
    assert (set(history.length), set(history.worker)) == ({7}, {0, 1})
    assert set(history.reward) == {7 if cls is rlnb.GA3C else 0}  # processes have no TensorFlow
    assert agent.history.updates.policy_lag.max() > 0
    loaded = rlnb.load(tmp_path / "agent", env=Walk)
    np.testing.assert_array_equal(weights(loaded), before)
    assert set(train(loaded, 100).history.episodes.length) == {7}

    agent.set(learning_rate=0)
    before = weights(agent)
    np.testing.assert_array_equal(weights(train(agent, 100)), before)


@pytest.mark.thorough
def test_a3c_has_figures_for_each_worker_and_spreads_them_over_devices(monkeypatch):
    monkeypatch.setattr(a3c, "automatic_gpus", lambda setting: ["CPU:0", "CPU:1"])
    agent = train(small(rlnb.A3C, TensorCounting(3)), 600)
    assert [w.local.algorithm.network.weights[0].device[-5:] for w in agent._run.loop._workers] == [
        "CPU:0",
        "CPU:1",
    ]
    workers = agent.history.workers
    assert set(workers.worker) == {0, 1}
    assert workers.mean_reward.mean() == pytest.approx(2, abs=0.1)
    assert workers.weight_norm.iloc[-1] == pytest.approx(np.linalg.norm(weights(agent)), rel=0.05)
    panels = agent.plot_workers().axes
    assert [len(ax.lines) for ax in panels] == [2] * 8
    assert [set(line.get_ydata()) for line in panels[0].lines] == [{6}, {6}]  # the reward
    for worker, line in enumerate(panels[-1].lines):
        rows = workers[workers.worker == worker]
        last = rows.step.iloc[-1], rows.weight_norm[-5:].mean()
        assert tuple(line.get_xydata()[-1]) == pytest.approx(last)


@BOTH
@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("1 / 0", RuntimeError, r"(?s)Worker \d failed.*ZeroDivisionError"),
        ("np.nan", FloatingPointError, "reward at step"),
    ],
)
def test_a_workers_failure_reaches_the_caller(cls, fault, error, message):
    agent = small(cls, lambda: Walk(fault))
    with pytest.raises(error, match=message) as raised:
        train(agent, 1000)
    assert raised.value.__cause__ is not None
    assert agent.steps >= 15
    assert np.isfinite(weights(train(agent, 10))).all()


@pytest.mark.thorough
@BOTH
def test_a_diverging_loss_keeps_finite_weights(cls):
    agent = small(cls, TensorCounting(3), learning_rate=1e30)
    with pytest.raises(FloatingPointError, match="loss"):
        train(agent, 100_000)
    assert np.isfinite(weights(agent)).all()


@pytest.mark.posix
def test_a_killed_worker_is_reported():
    with pytest.raises(RuntimeError, match=r"killed or crashed \(exit code -9\)"):
        train(small(rlnb.GA3C, lambda: Walk("os.kill(os.getpid(), 9)")), 1000)


@BOTH
@pytest.mark.posix
def test_an_interrupt_stops_even_stuck_workers(cls):
    agent = small(cls, lambda: Walk("time.sleep(5) or 0"))

    def interrupt():
        while agent.steps < 15:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        train(agent, 10**9)
    assert not [p for p in workers_alive() if isinstance(p, psutil.Process)]
    steps = agent.steps
    assert steps < 45  # it did not wait for the environments to wake
    assert train(agent, 10).steps >= steps + 10


@pytest.mark.thorough
def test_a3c_closes_the_environment_of_a_stuck_worker_when_it_wakes():
    still_open, only_one, wake = set(), threading.Lock(), threading.Event()

    class Sticky(Walk):
        def step(self, action):
            still_open.add(self)
            if not _cell["in_trial"]() and only_one.acquire(blocking=False):
                assert wake.wait(300)
            return super().step(action)

        def close(self):
            still_open.discard(self)

    train(small(rlnb.A3C, Sticky), 200)  # the other workers take every step
    assert len(still_open) == 1
    wake.set()
    for thread in threading.enumerate():
        if thread.name.startswith("rlnb worker"):
            thread.join()
    assert not still_open


@pytest.mark.posix
@pytest.mark.e2e
def test_no_process_outlives_a_killed_kernel():
    code = f"""{CELL}
import rlnb
agent = rlnb.GA3C(lambda: Walk("print('stuck', flush=True) or time.sleep(600)"), n_workers=2)
agent.learn(10**9, display=False)"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stderr=subprocess.PIPE, text=True
    ) as kernel:
        assert "stuck" in kernel.stderr.readline()
        children = psutil.Process(kernel.pid).children()
        kernel.kill()
    assert len(children) == 2
    deadline = time.time() + 30
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            while child.status() != psutil.STATUS_ZOMBIE:
                assert time.time() < deadline
                time.sleep(0.05)


def test_ga3c_counts_only_real_steps_and_can_just_play():
    agent = train(small(rlnb.GA3C, TensorCounting(3), log_every=1, n_trainers=1), 300)
    assert set(agent.history.updates.batch_steps) == {12}  # four rollouts of 3 steps, padded to 5
    agent.set(training=False)
    before, updates = weights(agent), len(agent.history.updates)
    np.testing.assert_array_equal(weights(train(agent, 300)), before)
    assert (agent.steps, len(agent.history.episodes), len(agent.history.updates)) == (
        600,
        200,
        updates,
    )


@pytest.mark.thorough
@pytest.mark.parametrize("env", [Walk, TensorCounting(7)], ids=["processes", "tensors"])
def test_ga3c_workers_may_hold_several_environments(env):
    settings = {"n_envs": 3, "min_batch_size": 20, "max_episode_steps": 4, "log_every": 1}
    agent = train(small(rlnb.GA3C, env, n_trainers=1, **settings), 900)
    history = agent.history
    assert (set(history.episodes.length), set(history.episodes.worker)) == ({4}, {0, 1})
    assert 900 - 2 * 3 * 4 <= history.episodes.length.sum() <= agent.steps
    assert set(history.updates.batch_steps) == {30}  # two whole rollouts, across episodes' ends


@pytest.mark.thorough
def test_the_environments_of_one_process_differ_and_take_their_own_actions():
    envs, process = Task("CartPole-v1").open_apart(3)
    try:
        first = envs.reset(5).observation
        outcome, _ = envs.step(np.array([0, 1, 0]))
    finally:
        end_workers([process])
    for i, action in enumerate([0, 1, 0]):
        env = gym.make("CartPole-v1")
        np.testing.assert_array_equal(first[i], env.reset(seed=5 + i)[0])
        np.testing.assert_array_equal(outcome.next_observation[i], env.step(action)[0])


@pytest.mark.thorough
@pytest.mark.parametrize("recurrent", [(), 8])
def test_v_trace_weighs_a_step_by_how_far_the_policy_has_moved_since(recurrent):
    class Stale(rlnb.GA3C):
        def advantages(self, rollout, value, next_value):
            then = rollout.next_state | {"_log_prob": rollout.next_state["_log_prob"] + np.log(4)}
            stale = super().advantages(rollout._replace(next_state=then), value, next_value)
            fresh = super().advantages(rollout, value, next_value)
            plain = rlnb.A2C.advantages(self, rollout, value, next_value)
            self.note(stale=stale, fresh=fresh, plain=plain)
            return fresh

    settings = {"n_envs": 2, "n_steps": 4, "gae_lambda": 0.0, "recurrent": recurrent}
    agent = Stale("CartPole-v1", seed=0, v_trace=True, **settings)
    with agent:
        seen = agent.step().notes
    np.testing.assert_allclose(seen["fresh"], seen["plain"], rtol=1e-4)
    np.testing.assert_allclose(seen["stale"], seen["plain"] / 4, rtol=1e-4)


@pytest.mark.thorough
def test_the_preset_leaves_v_trace_off_for_a_subclass_that_acts_in_its_own_way():
    class Greedy(rlnb.GA3C):
        def act(self, percept, state, random, explore):
            return self.network.act(percept, state, random, False)

    class Stateless(rlnb.GA3C):
        def initial_state(self, n):
            return {}

    for cls in rlnb.GA3C, Greedy, Stateless:
        with cls("CartPole-v1") as agent:
            assert agent.config.v_trace == (cls is rlnb.GA3C)


def test_a_run_that_ends_before_the_first_row_of_throughput_is_due_has_one(monkeypatch):
    monkeypatch.setattr(AsynchronousLoop, "_sample_seconds", 1e9)
    frame = train(small(rlnb.GA3C, TensorCounting(3)), 20).history.throughput
    assert (frame.predictions_per_second > 0).tolist() == [True]


def test_ga3c_adjusts_its_threads_and_plots_it(monkeypatch):
    monkeypatch.setattr(AsynchronousLoop, "_sample_seconds", 0.1)
    agent = small(rlnb.GA3C, TensorCounting(3), adjust_every=0.1, callback_every=50, queue_size=3)
    train(agent, 10**6, callback=lambda a: len(a.history.throughput) < 12 or a.steps < 500)
    frame = agent.history.throughput
    adjustments = frame.adjustment[frame.adjustment != 0]  # the first row may come too early
    assert len(adjustments) >= len(frame) - 1
    assert set(adjustments[::2]) == {MOVED}
    assert set(adjustments[1::2]) <= {KEPT, TAKEN_BACK}
    assert len(frame[["n_workers", "n_predictors", "n_trainers"]].drop_duplicates()) > 1
    assert frame[["prediction_queue", "training_queue"]].max().max() <= 3
    seconds = np.diff(frame.seconds, prepend=0)
    assert (frame.predictions_per_second * seconds).sum() == pytest.approx(frame.step.iloc[-1])
    assert frame.score.iloc[-1] == 6
    predictions, trainings, *_, threads = panels = agent.plot_throughput().axes
    assert len(panels) == 6
    drawn = predictions.lines[0].get_xydata()
    np.testing.assert_allclose(drawn, frame[["seconds", "predictions_per_second"]])
    (moves,) = (line for line in trainings.lines if line.get_label() == "move tried")
    np.testing.assert_array_equal(moves.get_xdata(), frame.seconds[::2])
    for line, name in zip(threads.lines, ["workers", "predictors", "trainers"], strict=True):
        assert (line.get_label(), list(line.get_ydata())) == (name, list(frame[f"n_{name}"]))
    assert set(agent.history.episodes.length) == {3}


def test_the_adjuster_climbs_and_takes_back_what_is_worse():
    adjuster, best = Adjuster(Counts(1, 1, 1), seed=0), np.array([6, 2, 3])
    for _ in range(200):
        before = adjuster.counts
        for expected in [MOVED], [KEPT, TAKEN_BACK]:
            trainings = 100 - np.abs(adjuster.counts - best).sum()
            assert adjuster.observe(1, trainings, interval=2) == 0
            assert (done := adjuster.observe(1, trainings, interval=2)) in expected
            assert np.abs(np.subtract(adjuster.counts, before)).max() <= 1 <= min(adjuster.counts)
        assert (adjuster.counts == before) == (done == TAKEN_BACK)
    assert adjuster.counts == tuple(best)
