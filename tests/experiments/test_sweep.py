import contextlib
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import distributed
import gymnasium as gym
import numpy as np
import pandas as pd
import psutil
import pytest
from gymnasium.spaces import Box
from helpers import Anything, full_disk, swallowed_interrupt, train

import rlnb
from rlnb.backend.compiler import reuse
from rlnb.records.runs import RunFolder
from rlnb.views.progress import Monitor

TASK, GRID = "rlnb/Gridworld-v0", {"learning_rate": [0.05, 0.5]}


class Counted(ThreadPoolExecutor):
    """Runs jobs in this process, where programs are compiled already, and counts them."""

    count, interrupt_at = 0, None

    def submit(self, *job):
        self.count += 1
        return super().submit(self.run, self.count, *job)

    def run(self, number, function, *arguments):
        if number == self.interrupt_at:
            time.sleep(0.3)
            raise KeyboardInterrupt
        return function(*arguments)


def sweep(cls=rlnb.QLearning, env=TASK, grid=GRID, seeds=2, steps=500, **options):
    options.setdefault("executor", Counted(1))
    return rlnb.sweep(cls, env, grid, seeds, steps, **options, display=False)


def alone(rate, seed):
    return train(rlnb.QLearning(TASK, seed=seed, learning_rate=rate), 500).evaluate().mean


def test_runs_equal_those_made_alone_and_share_one_program():
    alone(0.1, 0)
    programs = len(reuse._settled)
    results = sweep(seeds=[3, 4], executor=ThreadPoolExecutor(2)).results
    assert len(reuse._settled) == programs
    expected = [[rate, seed, alone(rate, seed)] for rate in (0.05, 0.5) for seed in (3, 4)]
    assert results[["learning_rate", "seed", "reward"]].values.tolist() == expected
    assert results.reward.nunique() > 2


@pytest.mark.e2e
def test_in_worker_processes_a_death_or_a_fault_loses_only_its_own_run(tmp_path, monkeypatch):
    class Fragile(rlnb.QLearning):  # as in a cell: no worker can import it
        def learn(self, *arguments, **keywords):
            if self.seed == 0:
                os._exit(7)
            if self.seed == 1:
                raise KeyError("no such thing")
            if self.seed == 2:
                self.set(learning_rate=1e30)
            return super().learn(*arguments, **keywords)

    before = set(psutil.Process().children())
    monkeypatch.setenv("RLNB_CORES", "1")
    options = {"cls": Fragile, "grid": {"learning_rate": [0.5]}, "seeds": 4, "path": tmp_path}
    with pytest.warns(UserWarning, match="3 of 4 runs did not finish"):
        result = sweep(**options, executor=None)
    results = result.results
    assert results.status.tolist() == ["lost", "failed", "diverged", "done"]
    for error, cause in zip(results.error, ["exit code 7", "no such thing", "NaN"], strict=False):
        assert cause in error
    np.testing.assert_array_equal(results.reward, [np.nan] * 3 + [alone(0.5, 3)])
    assert "no such thing" in result._repr_html_()
    assert len(set(psutil.Process().children()) - before) <= 1  # the one that waits for a call
    rlnb.end_idle_workers()
    assert set(psutil.Process().children()) <= before

    with pytest.warns(UserWarning, match="2 of 3"):
        sweep(**options | {"seeds": [1, 2, 3]}, executor=(again := Counted(1)))
    assert again.count == 1  # the one that failed


def test_a_stored_sweep_does_only_what_is_missing(tmp_path):
    (first := Counted(1)).interrupt_at = 4
    with pytest.raises(KeyboardInterrupt):
        sweep(path=tmp_path, executor=first)
    assert len(rlnb.load_sweep(tmp_path).results) == 3
    more = {"learning_rate": np.array([0.05, 0.2, 0.5])}
    resumed = sweep(grid=more, path=tmp_path, executor=(second := Counted(1))).results
    assert second.count == 3
    pd.testing.assert_frame_equal(resumed, rlnb.load_sweep(tmp_path).results)
    assert resumed.reward.tolist() == sweep(grid=more).results.reward.tolist()


def test_what_conflicts_with_a_stored_sweep_is_refused_and_changes_nothing(tmp_path):
    def own(scale):
        class Own(rlnb.QLearning):
            def td_target(self, batch):
                return scale * batch.reward

        return Own

    stored = {"cls": own(1), "env": rlnb.Gridworld("S.G"), "seeds": 1, "steps": 10, "gamma": 0.9}
    sweep(**stored, path=tmp_path)
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.json")}
    for change, message in [
        ({"gamma": 0.8}, "gamma was 0.9, and is now 0.8"),
        ({"steps": 20}, "steps was 10"),
        ({"grid": {"epsilon": [0.1]}}, "what varies was"),
        ({"cls": rlnb.SARSA}, "agent was Own"),
        ({"cls": own(2)}, "of the class have changed"),
        ({"env": rlnb.Gridworld("SG.")}, "of env have changed"),
    ]:
        with pytest.raises(ValueError, match=message):
            sweep(**stored | change, path=tmp_path)
    sweep(**stored | {"cls": own(1)}, path=tmp_path, executor=(again := Counted(1)))
    assert (again.count, {path: path.read_bytes() for path in files}) == (0, files)

    header = tmp_path / "sweep.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"version": 99}))
    with pytest.raises(ValueError, match="newer rlnb"):
        rlnb.load_sweep(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": {"learning_rat": [1]}}, "Did you mean learning_rate"),
        ({"grid": {"gamma": [0.9, 1.5]}}, "gamma must be"),
        ({"grid": {"gamma": 0.9}}, "must be a list"),
        ({"grid": {"gamma": [0.9, 0.9]}}, "values that differ"),
        ({"learning_rate": 0.1}, "both varied and fixed"),
        ({"seed": 1}, "given as seeds="),
        ({"seeds": [1, 1]}, "no seed twice"),
        ({"env": "CartPol-v1"}, "Did you mean CartPole"),
        ({"cls": "PPO"}, "an agent's class"),
        ({"executor": 4}, "executor must be"),
        ({"rollout_policy": (lambda lock: lambda *_: lock)(threading.Lock())}, "cannot be sent"),
    ],
)
def test_bad_arguments_are_refused_before_any_training(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sweep(**options)


@pytest.mark.thorough
def test_the_browser_follows_its_sliders():
    grid = GRID | {"epsilon": [0.1, rlnb.linear(1, 0, 100)]}
    result = sweep(grid=grid)
    browser, seen = result.browse(), set()
    for i, iqm in enumerate(result.summary.iqm):
        browser.sliders["learning_rate"].value, browser.sliders["epsilon"].value = divmod(i, 2)
        assert f"interquartile mean {iqm:.4g}," in browser._words.value
        seen.add(bytes(browser._picture.value))
    assert len(seen) == 4


@pytest.mark.thorough
@pytest.mark.posix
def test_a_forked_pool_does_not_hang_and_knows_an_id_from_a_cell():
    alone(0.1, 0)  # TensorFlow has run
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        pool.submit(int).result()
        gym.register(
            "FromACell-v0", lambda: gym.make("FrozenLake-v1").unwrapped, max_episode_steps=9
        )
        results = sweep(env="FromACell-v0", seeds=1, executor=pool).results
    assert results.status.tolist() == ["done"] * 2


@pytest.mark.thorough
def test_a_dask_worker_is_killed_in_mid_sweep(tmp_path):
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **local) as cluster, cluster.get_client() as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
        homes = [tmp_path / name for name in ("one", "two")]
        workers = [subprocess.Popen(command, cwd=home.mkdir() or home) for home in homes]
        try:
            client.wait_for_workers(2, timeout=120)

            class Doomed(rlnb.QLearning):
                def learn(self, *arguments, **keywords):
                    if self.seed == 1 and not any((home / "died").exists() for home in homes):
                        open("died", "w").close()
                        psutil.Process().kill()
                    return super().learn(*arguments, **keywords)

            one_rate = {"learning_rate": [0.5]}
            results = sweep(
                Doomed, grid=one_rate, seeds=4, path=tmp_path / "kept", executor=client
            ).results
            assert sorted(worker.poll() or 0 for worker in workers) == [-9, 0]
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert results.reward.tolist() == [alone(0.5, seed) for seed in range(4)]
    assert not [path for home in homes for path in home.rglob("*.json")]


SPACE = {"learning_rate": (1e-4, 1, "log"), "epsilon": [0.0, rlnb.linear(1, 0.1, 400)]}


def tune(**options):
    options = {"trials": 12, "steps": 500, "executor": Counted(1), "display": False} | options
    return rlnb.tune(rlnb.QLearning, TASK, options.pop("space", SPACE), **options)


@pytest.mark.thorough
def test_tuning_prunes_resumes_and_checks_its_winner_on_fresh_seeds(tmp_path):
    (first := Counted(1)).interrupt_at = 15
    with pytest.raises(KeyboardInterrupt):
        tune(path=tmp_path, executor=first)
    resumed, whole = (
        tune(path=tmp_path, executor=(rest := Counted(1))),
        tune(executor=(each := Counted(1))),
    )
    pd.testing.assert_frame_equal(resumed.trials, whole.trials)
    assert each.count == whole.trials.seeds.sum() + 2 * 5 == 14 + rest.count
    assert set(whole.trials.state) == {"complete", "pruned"}
    assert (whole.trials.seeds < 3).tolist() == (whole.trials.state == "pruned").tolist()

    def mean(seeds):
        agents = [rlnb.QLearning(TASK, seed=seed, **whole.best) for seed in seeds]
        return np.mean([train(agent, 500).evaluate().mean for agent in agents])

    assert whole.tuning_reward == pytest.approx(mean(range(3)))
    assert whole.tuning_reward == whole.trials.query("state == 'complete'").reward.max()
    assert whole.fresh_reward == pytest.approx(mean(range(3, 8)))
    assert "on fresh ones" in whole._repr_html_()
    assert len(rlnb.load_sweep(tmp_path).results) == each.count
    with pytest.raises(ValueError, match="tuning was"):
        tune(path=tmp_path, seeds=2)


@pytest.mark.thorough
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="it needs to hide a core")
def test_tuning_gives_the_same_numbers_on_one_core_as_on_all():
    def figures():
        small = {"n_steps": 8, "n_envs": 8, "convolutions": [(16, 3, 1)], "hidden": 32}
        options = {"fresh_seeds": 1, "display": False, "minimize": "grad_norm", "eval_episodes": 1}
        env, space = lambda: Anything(Box(0, 255, (16, 16, 3), np.uint8)), {"gamma": (0.5, 1)}
        tuned = rlnb.tune(rlnb.A2C, env, space, 2, 1, 640, **small, **options)
        return tuned.best, tuned.trials["grad_norm"].tolist(), tuned.caution

    cores, on_all = os.sched_getaffinity(0), figures()
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert figures() == on_all
    finally:
        os.sched_setaffinity(0, cores)
    assert not on_all[2]


def test_tuning_names_what_is_wrong(monkeypatch):
    for space, message in (
        ({"gamma": (0.5, 2)}, "gamma must be"),
        ({"gamma": (0, 1, "log")}, "above 0"),
    ):
        with pytest.raises(ValueError, match=message):
            tune(space=space)
    with pytest.raises(RuntimeError, match=r"No trial finished.*NaN"):
        tune(space={"learning_rate": (1e29, 1e30)}, trials=2)
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(ImportError, match=r"pip install .optuna"):
        tune()


STUCK_SWEEP = """
import gymnasium as gym, rlnb, sys, time
class Stuck(gym.Wrapper):
    def step(self, action):
        print("stuck", file=sys.stderr, flush=True)
        time.sleep(600)
rlnb.sweep(rlnb.QLearning, lambda: Stuck(gym.make("FrozenLake-v1")), seeds=1, display=False)
"""


@pytest.mark.thorough
@pytest.mark.parametrize("how", [signal.SIGINT, 9], ids=["interrupted", "killed"])
@pytest.mark.posix
def test_no_worker_outlives_a_sweep(how):
    command = [sys.executable, "-c", STUCK_SWEEP]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as kernel:
        assert "stuck\n" in kernel.stderr
        (worker,) = psutil.Process(kernel.pid).children()
        kernel.send_signal(how)
        assert kernel.wait(60) == -how
    deadline = time.time() + 30
    with contextlib.suppress(psutil.NoSuchProcess):
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.time() < deadline
            time.sleep(0.05)


def test_a_full_disk_costs_no_result(tmp_path, monkeypatch):
    add, failures = RunFolder.add, [1, 2]

    def add_with_no_room_at_first(folder, run):
        with full_disk() if failures and failures.pop() else contextlib.nullcontext():
            add(folder, run)

    expected = sweep().results.reward.tolist()
    monkeypatch.setattr(RunFolder, "add", add_with_no_room_at_first)
    with pytest.warns(UserWarning, match="cannot be stored"):
        assert sweep(path=tmp_path).results.reward.tolist() == expected
    assert rlnb.load_sweep(tmp_path).results.reward.tolist() == expected


def test_an_interrupt_that_is_swallowed_still_stops_a_sweep(monkeypatch):
    def update(*_):
        if threading.current_thread() is threading.main_thread():
            swallowed_interrupt()

    monkeypatch.setattr(Monitor, "update", update)
    with Counted(1) as executor, pytest.raises(KeyboardInterrupt):
        sweep(executor=executor)


@pytest.mark.filterwarnings("ignore:Too few seeds")
def test_a_sweep_of_the_first_release_goes_on_as_it_began(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures/sweep_v1", tmp_path / "sweep")
    before, used, learn = rlnb.load_sweep(folder).results, [], rlnb.QLearning.learn
    monkeypatch.setattr(
        rlnb.QLearning, "learn", lambda a, *x, **k: used.append(a.config) or learn(a, *x, **k)
    )
    grid = {"learning_rate": [0.5], "epsilon": [rlnb.linear(1.0, 0.1, 300)]}
    with ThreadPoolExecutor(1) as pool:
        options = {"seeds": [9], "steps": 400, "path": folder, "executor": pool, "gamma": 0.9}
        rlnb.sweep(rlnb.QLearning, "rlnb/Gridworld-v0", grid, display=False, **options)
    assert [(config.mask_source, config.pad_pictures) for config in used] == [("info", False)]
    assert len(rlnb.load_sweep(folder).results) == len(before) + 1
    assert RunFolder(folder).header()["version"] == 3  # so that the first release refuses it
