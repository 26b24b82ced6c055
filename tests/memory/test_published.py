import sys

import h5py
import numpy as np
import pytest
from gymnasium import spaces

from rlnb import ReplayMemory


def steps(memory, part=lambda x: x):
    """For each step: its observation, the next one, and how it ends."""
    batch = memory[:]
    ends = np.where(batch.terminated, "end", np.where(batch.truncated, "cut", ""))
    seen, led_to = part(batch.observation)[:, 0], part(batch.next_observation)[:, 0]
    return [*zip(seen, led_to, ends, strict=True)]


def flat(**changes):
    """An episode that terminates, one that times out, and one in which the file stops."""
    arrays = {
        "observations": np.arange(7.0)[:, None],
        "actions": np.full((7, 2), 0.5),
        "rewards": np.arange(7.0),
        "terminals": np.arange(7) == 1,
        "timeouts": np.arange(7) == 4,
    }
    return {name: x for name, x in (arrays | changes).items() if x is not None}


LINKED = [(0, 1, ""), (1, 1, "end"), (2, 3, ""), (3, 4, "cut"), (5, 6, "cut")]


def test_a_d4rl_file_loses_only_the_rows_that_lead_nowhere_known(tmp_path):
    with h5py.File(tmp_path / "data.hdf5", "w") as file:
        file.update(flat() | {"infos/qpos": np.zeros(7)})
    memory = ReplayMemory.from_d4rl(tmp_path / "data.hdf5")
    assert steps(memory) == LINKED
    assert memory[:].reward.tolist() == [0, 1, 2, 3, 5]
    assert memory.action_space == spaces.Box(-1, 1, (2,))


def test_a_time_out_is_no_terminal_however_it_is_given():
    both = flat(terminals=np.isin(range(7), [1, 4]))
    assert steps(ReplayMemory.from_d4rl(both)) == LINKED
    assert steps(ReplayMemory.from_d4rl(flat(timeouts=None), max_episode_steps=3)) == LINKED
    with pytest.raises(ValueError, match="max_episode_steps"):
        ReplayMemory.from_d4rl(flat(timeouts=None))


@pytest.mark.parametrize("timeouts", [np.arange(7) == 4, None])
def test_with_next_observations_every_row_is_a_step(timeouts):
    led_to = np.array([1, 10, 3, 4, 11, 6, 12.0])[:, None]
    data = flat(next_observations=led_to, timeouts=timeouts, actions=np.arange(7) % 3)
    memory = ReplayMemory.from_d4rl(data)
    assert [end for *_, end in steps(memory)] == ["", "end", "", "", "cut", "", "cut"]
    assert np.array_equal(memory[:].next_observation, led_to)
    assert memory.action_space == spaces.Discrete(3)


def test_bad_d4rl_data_is_refused_with_the_cause(tmp_path):
    (tmp_path / "text.hdf5").write_text("not found")
    for data, message in [
        (flat(terminals=None), r"has \['terminals'\]"),
        (flat(actions=np.zeros(6)), "actions must be numbers, with a row for each of the 7"),
        (flat(rewards=[0, 0, 0, 0, 0, np.nan, 0]), "rewards must be finite, and row 5"),
        (tmp_path / "text.hdf5", "not an HDF5 file"),
    ]:
        with pytest.raises(ValueError, match=message):
            ReplayMemory.from_d4rl(data)


def test_actions_beyond_their_bounds_are_clipped_only_if_asked():
    narrow = spaces.Box(0, 0.25, (2,))
    with pytest.raises(ValueError, match="action must be in"):
        ReplayMemory.from_d4rl(flat(), action_space=narrow)
    memory = ReplayMemory.from_d4rl(flat(), action_space=narrow, clip_actions=True)
    assert (memory[:].action == 0.25).all()


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    """Written by Minari itself: an episode that terminates, one that times out, one that stops."""
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def episode(first, terminates, times_out):
        return minari.data_collector.EpisodeBuffer(
            observations={"x": first + np.arange(3, dtype="f4")[:, None], "mission": ["go"] * 3},
            actions=np.array([0, 1]),
            rewards=[first, 1.0],
            terminations=[False, terminates],
            truncations=[False, times_out],
            infos={"action_mask": np.array([[1, 0], [1, 1], [0, 1]], np.int8)},
        )

    with pytest.warns(UserWarning):  # noqa: PT030 (that it has no author, and so on)
        return minari.create_dataset_from_buffers(
            "tests/small-v0",
            [episode(0, True, False), episode(10, False, True), episode(12, False, False)],
            observation_space=spaces.Dict(x=spaces.Box(0, 20, (1,)), mission=spaces.Text(5)),
            action_space=spaces.Discrete(2),
        )


def test_a_minari_data_set_keeps_every_step_its_ends_and_its_masks(dataset, tmp_path):
    wanted = [
        (0, 1, ""),
        (1, 2, "end"),
        (10, 11, ""),
        (11, 12, "cut"),
        (12, 13, ""),
        (13, 14, "cut"),
    ]
    for source in dataset, "tests/small-v0", tmp_path / "tests/small-v0":
        memory = ReplayMemory.from_minari(source, observation=["x"])
        assert steps(memory, lambda x: x["x"]) == wanted
        assert memory[:].reward.tolist() == [0, 1, 10, 1, 12, 1]
        assert memory[1].next_action_mask.tolist() == [False, True]
    some = dataset.filter_episodes(lambda episode: episode.id == 1)
    assert len(ReplayMemory.from_minari(some, observation=["x"])) == 2


def test_what_minari_cannot_give_is_refused_with_the_mend(dataset, monkeypatch):
    with pytest.raises(TypeError, match=r"observation=\[\.\.\.\]"):
        ReplayMemory.from_minari(dataset)
    with pytest.raises(FileNotFoundError, match="downloads nothing"):
        ReplayMemory.from_minari("tests/absent-v0")
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(ImportError, match="needs the minari extra"):
        ReplayMemory.from_minari("tests/small-v0")
