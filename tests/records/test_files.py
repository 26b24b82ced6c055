import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TensorCounting, full_disk, small_dqn, train

import rlnb
from rlnb.records.files import atomic_write
from rlnb.records.table import Table
from rlnb.views.figure import Plot
from rlnb.views.playback import Playback

WRITER = """
import sys
from rlnb.records.files import atomic_write
with atomic_write(sys.argv[1]) as file:
    print(file.write(b"new"), flush=True)
    input()
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def plot(words):
    figure = Plot((1, 1))
    figure.text(0, 0, words)
    return figure


def playback(seed):
    episode = Playback(10, None)
    episode.frames.append(np.random.default_rng(seed).integers(0, 255, (32, 32, 3), np.uint8))
    return episode


@pytest.mark.parametrize(
    "write",
    [
        lambda n, folder: train(small_dqn(), n).save(folder / "agent.rlnb"),
        lambda n, folder: train(small_dqn(), n).history.to_csv(folder),
        lambda n, folder: plot(n).save(folder / "curves.png"),
        lambda n, folder: plot(n).savefig(folder / "curves.pdf", dpi=50),
        lambda n, folder: playback(n).save(folder / "episode.gif"),
    ],
    ids=["checkpoint", "history", "Plot.save", "Plot.savefig", "playback"],
)
def test_a_full_disk_leaves_the_earlier_files_and_no_others(write, tmp_path):
    write(100, tmp_path)
    earlier = contents(tmp_path)
    with pytest.raises(OSError, match=r"earlier file .* is unchanged"), full_disk(room=200):
        write(1000, tmp_path)
    assert contents(tmp_path) == earlier
    write(1000, tmp_path)
    assert contents(tmp_path).keys() == earlier.keys()
    assert contents(tmp_path) != earlier


def test_a_plot_is_named_and_typed_as_in_matplotlib(tmp_path):
    plot("a").save(tmp_path / "a")
    plot("b").save(tmp_path / "b.SVG")
    plot("c").savefig(tmp_path / "c", format="pdf")
    starts = {name: data[:4] for name, data in contents(tmp_path).items()}
    assert starts == {"a.png": b"\x89PNG", "b.SVG": b"<?xm", "c": b"%PDF"}


def test_a_partial_file_goes_once_its_writer_is_dead(tmp_path):
    def others_after_a_write():
        with atomic_write(tmp_path / "other") as file:
            file.write(b"")
        return [data for name, data in contents(tmp_path).items() if name != "other"]

    (tmp_path / "agent").write_bytes(b"old")
    command = [sys.executable, "-c", WRITER, tmp_path / "agent"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert len(others_after_a_write()) == 2
        writer.kill()
    assert others_after_a_write() == [b"old"]


def test_another_machines_partial_file_goes_after_a_day_and_a_users_never(tmp_path):
    old = ".a.00000000-1-0123abcd.partial", ".notes.partial"
    for name in *old, (fresh := ".c.00000000-99999999-0123abcd.partial"):
        (tmp_path / name).touch()
    for name in old:
        os.utime(tmp_path / name, (0, 0))
    env = TensorCounting()
    rlnb.ReplayMemory(env.observation_space, env.action_space, 10, path=tmp_path / "m").close()
    assert {path.name for path in tmp_path.glob(".*.partial")} == {fresh, ".notes.partial"}


def test_a_history_keeps_every_row_while_the_disk_is_full():
    table, steps = Table(["step", "reward"]), np.arange(300_000.0).reshape(3, -1)
    with full_disk(0):
        table.extend({"step": steps[0], "reward": -steps[0]})
        table.extend({"step": steps[1], "reward": -steps[1], "worker": 7})
        during = table.arrays()
    np.testing.assert_array_equal(during["reward"], -steps[:2].ravel())
    table.extend({"step": steps[2], "reward": -steps[2], "worker": 7})
    np.testing.assert_array_equal(table.arrays()["reward"], -steps.ravel())
    np.testing.assert_array_equal(table.arrays()["worker"], np.repeat([np.nan, 7, 7], 100_000))


def test_training_goes_on_unharmed_after_a_save_that_failed(tmp_path):
    agent = train(small_dqn(), 100)
    agent.set(save_dir=tmp_path, save_every=200)
    with pytest.raises(OSError, match="step_000000200"), full_disk():
        train(agent, 200)
    assert os.listdir(tmp_path) == []
    assert train(agent, 100).history.episodes.equals(train(small_dqn(), 300).history.episodes)
    assert (tmp_path / "step_000000200.rlnb").exists()


@pytest.mark.thorough
def test_a_file_that_is_open_in_excel_stays_and_the_new_data_goes_beside_it(tmp_path, monkeypatch):
    agent, move, held = train(small_dqn(TensorCounting(3)), 30), Path.replace, {"episodes.csv"}
    agent.history.to_csv(tmp_path)
    old = (tmp_path / "episodes.csv").read_bytes()

    def as_on_windows(source, target):
        if target.name in held:
            raise PermissionError(13, "Access is denied")
        return move(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    for spare in "episodes (new 1).csv", "episodes (new 2).csv":
        with pytest.warns(UserWarning, match=f"Excel.*{re.escape(spare)}"):
            train(agent, 30).history.to_csv(tmp_path)
        assert len(pd.read_csv(tmp_path / spare)) == len(agent.history.episodes)
        held.add(spare)
    assert (tmp_path / "episodes.csv").read_bytes() == old
    assert not list(tmp_path.glob(".*"))
