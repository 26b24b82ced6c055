"""`rlnb.ReplayMemory` on its own."""

import json
import shutil
import signal

import h5py
import numpy as np
import pytest
from gymnasium import spaces
from helpers import run_python
from optree import tree_map

import rlnb
from rlnb.envs.spaces import stack
from rlnb.memory import arrays, disk

NUMBER, TWO = spaces.Box(0, 1e6, (1,)), spaces.Discrete(2)
FRAMES = spaces.Box(0, 255, (84, 84), np.uint8)


@pytest.fixture(params=["ram", "mapped file", "file"])
def path(request, tmp_path, monkeypatch):
    if request.param == "file":
        monkeypatch.setattr(disk, "_MAPPED", 0)
    return None if request.param == "ram" else tmp_path / "replay.h5"


def count(memory, start, stop, length=4):
    """Step t shows t and pays t. An episode's last observation is a half."""
    for t in range(start, stop):
        ended = t % length == length - 1
        memory.add([t], t % 2, t, [t + (0.5 if ended else 1)], ended)
    return memory


def test_add_look_and_sample(path):
    memory = count(rlnb.ReplayMemory(NUMBER, TWO, 6, history_sizes=3, path=path, seed=0), 0, 9)
    assert (len(memory), memory.capacity) == (6, 6)
    assert memory[:].reward.tolist() == [3, 4, 5, 6, 7, 8]
    assert memory[0].observation.ravel().tolist() == [1, 2, 3]
    assert memory[0].next_observation.ravel().tolist() == [2, 3, 3.5]
    assert memory[-1].observation.ravel().tolist() == [8, 8, 8]
    assert memory.get([1, 3], td_steps=3, gamma=0.5).reward.tolist() == [4 + 2.5 + 1.5, 6 + 3.5]
    assert set(memory.sample(200).reward) == {3, 4, 5, 6, 7, 8}
    assert memory.to_frame().loc[7].tolist() == [0, 7, 1, 7, True, False, 7.5]
    assert "6 of 6 steps" in repr(memory)


def test_a_jump_starts_a_new_episode(path):
    memory = count(count(rlnb.ReplayMemory(NUMBER, TWO, 9, history_sizes=2, path=path), 0, 2), 8, 9)
    assert memory[:].truncated.tolist() == [0, 1, 0]
    assert memory[:].next_observation[..., 0].tolist() == [[0, 1], [1, 2], [8, 9]]


def test_any_space_comes_back_from_a_file(tmp_path):
    space = spaces.Dict(
        view=spaces.Box(0, 255, (8, 8, 3), np.uint8),
        rest=spaces.Tuple(
            [spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]
        ),
        far=spaces.Box(-np.inf, np.inf, ()),
        seed=0,
    )
    push, first, second = spaces.Box(-1, 1, (2,)), space.sample(), space.sample()
    with rlnb.ReplayMemory(space, push, 5, path=tmp_path / "any.h5") as memory:
        memory.add(first, [0.5, -1], 2, second)
    again = rlnb.ReplayMemory.open(tmp_path / "any.h5")
    assert (again.observation_space, again.action_space) == (space, push)
    found, given = (again[0].observation, again[0].next_observation), (first, second)
    given = tuple(tree_map(lambda rows: rows[0], stack(space, [x])) for x in given)
    tree_map(np.testing.assert_array_equal, found, given)
    assert again[0].action.tolist() == [0.5, -1]


def test_priorities_are_kept_and_new_steps_get_the_highest(path):
    memory = count(rlnb.ReplayMemory(NUMBER, TWO, 3, prioritized=True, path=path), 0, 3)
    memory.prioritize([1, 2], [2, -3], alpha=1)
    count(memory, 3, 4).prioritize([0], [100])  # position 0 is gone by now
    memory.close()
    assert memory.to_frame().priority.tolist() == pytest.approx([2, 3, 3], abs=1e-3)
    assert np.bincount(memory.sample(80).position) == pytest.approx([0, 20, 30, 30], abs=1)


def test_bad_input_is_named_and_changes_nothing():
    memory = rlnb.ReplayMemory(NUMBER, TWO, 5)
    for call, message in [
        (lambda: memory.sample(1), "empty"),
        (lambda: memory.add([0, 0], 0, 0, [1]), "shape"),
        (lambda: memory.add([0], 2, 0, [1]), "action must be from 0 to 1"),
        (lambda: memory.add([0], 0, np.nan, [1]), "reward must be finite"),
        (lambda: memory.add([0], 0, 0, [np.inf]), "NaN or infinity"),
        (lambda: memory.add([0], 0, 0, [1], action_mask=[1, 0]), "action_masks=True"),
        (lambda: memory.prioritize([0], [1]), "prioritized=True"),
        (lambda: memory[0], "holds 0 transitions"),
        (lambda: rlnb.ReplayMemory(NUMBER, TWO, 0), "capacity"),
        (lambda: rlnb.ReplayMemory(NUMBER, TWO, 5, history_sizes=(0, 1, 1)), "history_sizes"),
    ]:
        with pytest.raises((ValueError, IndexError), match=message):
            call()
    assert len(memory) == len(memory.to_frame()) == len(memory[:].reward) == 0


def test_frames_are_stored_once_and_too_many_are_refused(tmp_path):
    assert rlnb.ReplayMemory(FRAMES, TWO, 100_000, history_sizes=4).nbytes < 0.76e9
    with pytest.raises(MemoryError, match=r"needs 7,5\d\d\.\d GB.*replay_path"):
        rlnb.ReplayMemory(FRAMES, TWO, 10**9)
    with pytest.raises(OSError, match=r"needs 75\d,\d\d\d\.\d GB, and the disk"):
        rlnb.ReplayMemory(FRAMES, TWO, 10**11, path=tmp_path / "huge.h5")
    assert not (tmp_path / "huge.h5").exists()


def test_files_that_cannot_be_used_are_refused_and_left_alone(tmp_path):
    good = tmp_path / "good.h5"
    memory = count(rlnb.ReplayMemory(NUMBER, TWO, 500, path=good), 0, 3)
    with pytest.raises(OSError, match="in use"):
        rlnb.ReplayMemory.open(good)
    memory.close()
    with pytest.raises(ValueError, match="buffer_size 500, not 9"):
        rlnb.ReplayMemory(NUMBER, TWO, 9, path=good)
    with pytest.raises(FileNotFoundError):
        rlnb.ReplayMemory.open(tmp_path / "absent.h5")

    (tmp_path / "text").write_text("my thesis")
    (tmp_path / "cut").write_bytes(good.read_bytes()[:-100])
    h5py.File(tmp_path / "foreign", "w").close()
    with h5py.File(shutil.copy(good, tmp_path / "newer"), "r+") as file:
        file.attrs["header"] = json.dumps(json.loads(file.attrs["header"]) | {"version": 99})
    for name in "text", "cut", "foreign", "newer":
        before = (tmp_path / name).read_bytes()
        with pytest.raises(
            ValueError, match="upgrade" if name == "newer" else "not an rlnb replay"
        ):
            rlnb.ReplayMemory(NUMBER, TWO, 500, path=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    with h5py.File(good) as file:
        assert file["reward"][: file["newest"][()]].tolist() == [0, 1, 2]


def assert_whole(memory):
    batch = memory[:]
    t = batch.reward
    assert len(t) >= 3
    assert (np.diff(t) == 1).all()
    np.testing.assert_array_equal(batch.observation[..., 0].T, [t - (t % 4 > 0), t])
    np.testing.assert_array_equal(batch.next_observation[:, 1, 0], t + np.where(t % 4 == 3, 0.5, 1))
    assert set(memory.sample(200).reward) == set(t)
    return int(t[-1])


def test_a_file_is_whole_after_every_single_write(tmp_path, monkeypatch):
    monkeypatch.setattr(disk.Layout, "end_slots", 2)
    live = tmp_path / "live.h5"
    memory = rlnb.ReplayMemory(NUMBER, TWO, 5, history_sizes=2, prioritized=True, path=live)
    count(memory, 0, 10)
    moments = []
    with monkeypatch.context() as patch:
        for name in "put", "assign":
            write = getattr(arrays.NUMPY, name)
            patch.setattr(
                arrays.NUMPY, name, lambda *a, w=write: (w(*a), moments.append(live.read_bytes()))
            )
        count(memory, 10, 14)
    assert len(moments) > 40
    for i, moment in enumerate(moments):
        (tmp_path / f"{i}.h5").write_bytes(moment)
        with rlnb.ReplayMemory.open(tmp_path / f"{i}.h5") as again:
            last = assert_whole(again)
            assert assert_whole(count(again, last + 1, last + 8)) == last + 7


@pytest.mark.thorough
@pytest.mark.posix
def test_a_killed_process_leaves_the_file_whole_and_free(tmp_path):
    code = """
        import itertools, os, threading, rlnb
        from gymnasium import spaces
        memory = rlnb.ReplayMemory(
            spaces.Box(0, 1e6, (1,)), spaces.Discrete(2), 20, history_sizes=2, path="killed.h5"
        )
        for t in itertools.count():
            memory.add([t], t % 2, t, [t + (0.5 if t % 4 == 3 else 1)], t % 4 == 3)
            if t == 50:
                threading.Timer(0.1, os.kill, (os.getpid(), 9)).start()
    """
    assert run_python(code, cwd=tmp_path).returncode == -signal.SIGKILL
    assert assert_whole(rlnb.ReplayMemory.open(tmp_path / "killed.h5")) >= 50


def test_a_mask_given_with_one_step_is_the_next_steps_too():
    memory = rlnb.ReplayMemory(NUMBER, TWO, 5, action_masks=True)
    for t in range(3):
        memory.add([t], 0, 0, [t + 1], terminated=t == 1, next_action_mask=[1, 0])
    assert memory[:].next_action_mask.tolist() == [[True, False]] * 3
    assert memory[:].action_mask[:, 1].tolist() == [True, False, True]
