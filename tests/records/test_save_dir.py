"""No run overwrites or shortens another's files, and the newest checkpoint is whole."""

import itertools
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import Counting, assert_identical, small_dqn, train, weights

import rlnb
from rlnb.records import checkpoint
from rlnb.records.save_dir import RunFiles
from rlnb.training import forking
from rlnb.views.figure import Plot

pytestmark = pytest.mark.filterwarnings("error:.*without its replay")


@pytest.fixture(autouse=True)
def _quick_curves(monkeypatch):
    monkeypatch.setattr(rlnb.Agent, "plot", lambda agent: Plot((0.1, 0.1)))


def saving(folder, seed=0, **settings):
    periods = {"save_every": 100, "eval_every": 100, "eval_episodes": 2}
    return small_dqn(seed=seed, save_dir=folder, **periods | settings)


def contents(folder):
    return {x.name: x.read_bytes() for x in folder.glob("[!.]*") if x.is_file()}


def assert_holds(folder, agent):
    pd.testing.assert_frame_equal(pd.read_csv(folder / "episodes.csv"), agent.history.episodes)
    header, arrays = checkpoint.read(folder / "best.rlnb")
    evaluations = agent.history.evaluations
    assert header["seed"] == agent.seed
    assert arrays["state/clock/steps"] == evaluations.step[evaluations.reward.idxmax()]


def write(files, top, text, names=("best.rlnb", "episodes.csv", "step_000000100.rlnb")):
    with files.folder(top) as folder:
        for name in names:
            (folder / name).write_text(text)


def test_a_cell_that_is_run_again_keeps_each_earlier_run_and_the_users_files(tmp_path):
    own = {"notes.txt": b"a", "final.rlnb": b"b", "step_1.rlnb": b"c", "results.csv": b"d"}
    for name, data in own.items():
        (tmp_path / name).write_bytes(data)
    runs = []
    for steps in 300, 100, 100:
        agent = train(saving(tmp_path), steps)
        assert_holds(tmp_path, agent)
        assert own.items() <= contents(tmp_path).items()
        runs.append({name: x for name, x in contents(tmp_path).items() if name not in own})
    assert [contents(tmp_path / f"earlier-{n}") for n in (1, 2)] == runs[:2]
    assert [name for name in runs[2] if name.startswith("step")] == ["step_000000100.rlnb"]


def test_two_live_agents_each_keep_to_their_own_files(tmp_path):
    first, second = saving(tmp_path, 0), saving(tmp_path, 1)
    for agent in first, second, first, second, first:
        train(agent, 100)
    assert_holds(tmp_path, second)
    assert_holds(tmp_path / "earlier-1", first)
    assert not (tmp_path / "earlier-2").exists()


def test_training_on_from_an_early_checkpoint_loses_nothing_and_can_be_repeated(tmp_path):
    train(saving(tmp_path), 300)
    before = contents(tmp_path)
    for _ in range(2):
        agent = rlnb.load(tmp_path / "step_000000100.rlnb", eval_every=None)
        with pytest.warns(UserWarning, match="without its replay.*newest periodic"):
            train(agent, 100)
        assert_holds(tmp_path, agent)  # with the best that it came with
    shared = {"step_000000100.rlnb": (tmp_path / "step_000000100.rlnb").read_bytes()}
    assert contents(tmp_path / "earlier-1") | shared == before
    assert not (tmp_path / "step_000000300.rlnb").exists()
    assert rlnb.load(tmp_path / "best.rlnb").best().steps == 100


def test_another_runs_checkpoints_are_not_taken_for_a_loaded_agents_past(tmp_path):
    write(RunFiles(), tmp_path, "first")
    (loaded := RunFiles()).loaded_from(tmp_path / "step_000000100.rlnb", 100)
    write(RunFiles(), tmp_path, "second")
    write(loaded, tmp_path, "loaded", ["best.rlnb"])
    assert contents(tmp_path) == {"best.rlnb": b"loaded"}


def test_forks_and_rewinds_leave_the_folder_alone_and_a_reset_is_its_newest_run(tmp_path):
    agent = train(saving(tmp_path), 200)
    before = contents(tmp_path)
    for copy in agent.fork(), agent.rewind(120):
        assert_holds(Path(copy.config.save_dir), train(copy, 300 - copy.steps))
    assert contents(tmp_path) == before
    forking.reset(agent)
    assert_holds(tmp_path, train(agent, 100))
    assert contents(tmp_path / "earlier-1") == before


def test_the_best_of_each_task_and_objective_is_kept(tmp_path):
    agent, bests = saving(tmp_path, save_every=None), []
    for change in lambda: agent.set_env("CartPole-v1"), lambda: agent.set(minimize="length"):
        train(agent, 200)
        bests.append((tmp_path / "best.rlnb").read_bytes())
        change()
    train(agent, 100)
    assert [x.read_bytes() for x in sorted(tmp_path.glob("best-earlier-*"))] == bests
    assert rlnb.load(tmp_path / "best.rlnb").steps == 500


@pytest.mark.parametrize("moves", range(5))
@pytest.mark.parametrize("survivor", [False, True])
def test_a_kill_in_mid_move_is_mended_by_the_next_write(moves, survivor, tmp_path, monkeypatch):
    write(first := RunFiles(), tmp_path, "first")
    before, rename, count = contents(tmp_path), Path.rename, itertools.count()

    def dying(source, target):
        if next(count) == moves:
            raise SystemExit
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", dying)
    with pytest.raises(SystemExit):
        write(RunFiles(), tmp_path, "killed")
    if survivor:
        write(first, tmp_path, "first")
    write(RunFiles(), tmp_path, "third")
    assert [x.name for x in tmp_path.iterdir() if x.is_dir()] == ["earlier-1"]
    assert contents(tmp_path / "earlier-1") == before
    assert set(contents(tmp_path).values()) == {b"third"}


def test_runs_that_write_at_once_never_mix(tmp_path):
    def run(text):
        files = RunFiles()
        for step in range(5):
            write(files, tmp_path, text, [f"step_{step:09d}.rlnb"])

    threads = [threading.Thread(target=run, args=[text]) for text in "abcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    found = [b"".join(contents(x).values()) for x in (tmp_path, *tmp_path.glob("earlier-*"))]
    assert sorted(found) == [b"aaaaa", b"bbbbb", b"ccccc", b"ddddd"]


def test_only_the_newest_checkpoint_holds_the_replay_and_goes_on_exactly(tmp_path):
    agent = train(saving(tmp_path), 200)
    agent.save(tmp_path / "by hand", replay=False)
    train(agent, 100)
    (header, arrays), (expected_header, expected) = (
        checkpoint.read(tmp_path / name) for name in ("step_000000200.rlnb", "by hand")
    )
    assert header == expected_header
    np.testing.assert_equal(arrays, expected)

    whole = (tmp_path / "step_000000300.rlnb").read_bytes()
    loaded = train(rlnb.load(tmp_path / "step_000000300.rlnb"), 100)
    assert_identical(loaded, train(agent, 100))
    assert (tmp_path / "step_000000300.rlnb").read_bytes() == whole


def observations_in(path):
    with rlnb.ReplayMemory.open(path) as memory:
        return memory[:].observation.tolist()


@pytest.mark.thorough
def test_the_newest_checkpoint_holds_a_replay_that_is_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "LARGE", 1000)
    path = tmp_path / "replay.h5"
    with train(saving(tmp_path, replay_path=path, eval_every=None), 200) as agent:
        then = agent.memory[:].observation
    with rlnb.load(tmp_path / "step_000000200.rlnb") as loaded:
        assert len(train(loaded, 40).memory) == 240
    assert [*tmp_path.glob("*.h5")] == [path]  # it went on in its own file

    later = observations_in(path)
    with rlnb.load(tmp_path / "step_000000200.rlnb") as loaded:
        np.testing.assert_array_equal(loaded.memory[:].observation, then)
        assert len(train(loaded, 20).memory) == 220
    assert observations_in(path) == later
    _, arrays = checkpoint.read(tmp_path / "step_000000200.rlnb")
    assert isinstance(arrays["state/replay/ring/observation"], np.memmap)
    assert checkpoint.read(tmp_path / "step_000000100.rlnb")[0]["replay_left_out"]


@pytest.mark.thorough
def test_a_replay_file_is_copied_before_another_run_writes_over_it(tmp_path):
    path = tmp_path / "replay.h5"
    with train(small_dqn(replay_path=path), 100) as agent:
        agent.save(tmp_path / "agent")
    first = observations_in(shutil.copy(path, tmp_path / "first"))
    with small_dqn(seed=1, replay_path=path) as agent:
        train(agent, 20, offline=True)
        assert [*tmp_path.glob("*.h5")] == [path]
        train(train(agent, 300), 200)
    assert sorted(x.name for x in tmp_path.glob("*.h5")) == ["replay-earlier-1.h5", "replay.h5"]
    assert observations_in(tmp_path / "replay-earlier-1.h5") == first
    with rlnb.load(tmp_path / "agent") as loaded:
        assert loaded.memory[:].observation.tolist() == first


@pytest.mark.thorough
def test_an_agent_loaded_beside_its_original_has_its_replay(tmp_path):
    with train(small_dqn(replay_path=tmp_path / "replay.h5"), 100) as agent:
        agent.save(tmp_path / "agent")
        with train(rlnb.load(tmp_path / "agent"), 20) as loaded:
            assert (len(loaded.memory), len(agent.memory)) == (120, 100)
    assert len([*tmp_path.glob("*.h5")]) == 2


def test_a_test_task_and_a_folder_take_effect_by_themselves(tmp_path):
    def cell():
        agent = small_dqn(Counting(3), eval_env=Counting(4), save_dir=tmp_path, budget=200)
        return train(agent)

    for agent in cell(), cell():
        assert agent.history.evaluations.reward.tolist() == [10] * 10
    assert (tmp_path / "earlier-1/step_000000200.rlnb").exists()
    assert len((tmp_path / "episodes.csv").read_text().splitlines()) == 1 + 200 // 3
    loaded = rlnb.load(tmp_path, env=Counting(3), eval_env=Counting(4))
    np.testing.assert_array_equal(weights(loaded), weights(agent))
    assert loaded.evaluate(1).mean == 10
    with pytest.raises(FileNotFoundError, match="no checkpoint named like"):
        rlnb.load(tmp_path.parent)


def test_the_numbers_that_a_subclass_keeps_are_loaded(tmp_path):
    class Generous(rlnb.QLearning):
        def __init__(self, env, bonus=0.0, **settings):
            self.bonus = bonus
            super().__init__(env, **settings)

    Generous("rlnb/Bandit-v0", bonus=5.0).save(path := tmp_path / "agent.rlnb")
    assert rlnb.load(path, cls=Generous).bonus == 5
    assert rlnb.load(path, cls=Generous, bonus=2.0).bonus == 2
