"""An agent's memory: on disk, the user's own, and in forks and checkpoints."""

import numpy as np
import pandas as pd
import pytest
from helpers import Counting, small_dqn, train, weights

import rlnb


def on_disk(path, **settings):
    return small_dqn(replay_path=path, prioritized=True, history_sizes=2, **settings)


def test_replay_on_disk_is_hosted_and_says_why(tmp_path):
    agent = train(on_disk(tmp_path / "replay.h5"), 100)
    assert agent.loop == "hosted"
    assert "because its replay is on disk" in repr(agent)
    assert agent.memory.to_frame().priority.nunique() > 10
    with pytest.raises(ValueError, match="because its replay is on disk"):
        on_disk(tmp_path / "other.h5", loop="compiled")
    assert not (tmp_path / "other.h5").exists()
    frame = agent.memory.to_frame()
    agent.close()
    pd.testing.assert_frame_equal(rlnb.ReplayMemory.open(tmp_path / "replay.h5").to_frame(), frame)


@pytest.mark.thorough
def test_a_file_does_not_change_what_is_learned(tmp_path):
    in_ram = small_dqn(memory=rlnb.ReplayMemory, prioritized=True, history_sizes=2)
    both = train(in_ram, 200), train(on_disk(tmp_path / "replay.h5"), 200)
    np.testing.assert_array_equal(*map(weights, both))


def test_a_fork_has_its_own_file(tmp_path):
    agent = train(on_disk(tmp_path / "replay.h5"), 100)
    twin = agent.fork()
    assert twin.memory.path != agent.memory.path
    np.testing.assert_array_equal(twin.memory[:].observation, agent.memory[:].observation)
    assert (len(train(twin, 40).memory), len(agent.memory)) == (140, 100)
    agent.close()
    assert len(agent.fork().memory) == 100


@pytest.mark.thorough
def test_checkpoints_of_an_agent_on_disk(tmp_path):
    agent = train(on_disk(tmp_path / "replay.h5"), 100)
    agent.save(tmp_path / "without")
    agent.save(tmp_path / "with", replay=True)
    train(agent, 20)
    with rlnb.load(tmp_path / "without") as loaded:  # the file has moved on, and is in use
        assert len(loaded.memory) == 0
    assert [path.name for path in tmp_path.glob("*.h5")] == ["replay.h5"]

    agent.close()
    assert len(rlnb.load(tmp_path / "with").memory) == 100
    with pytest.warns(UserWarning, match="goes on with the 120 steps now in"):
        assert len(train(rlnb.load(tmp_path / "without"), 20).memory) == 140
    assert len(rlnb.load(tmp_path / "with", replay_path=None).memory) == 100


class Latest(rlnb.ReplayMemory):
    drawn, mistake = 0, None

    def sample(self, batch_size, *, td_steps=1, gamma=1.0, **_):
        self.drawn += 1
        if self.mistake:
            return self.mistake()
        return self.get(range(-batch_size, 0), td_steps=td_steps, gamma=gamma)


@pytest.mark.parametrize("eager", [False, True])
def test_the_users_memory_is_the_one_sampled(eager, tmp_path):
    agent = train(small_dqn(memory=Latest, eager=eager), 40)
    assert agent.memory.drawn == 6
    assert (train(agent.fork(), 8).memory.drawn, agent.memory.drawn) == (8, 6)
    agent.save(tmp_path / "agent")
    with pytest.raises(ValueError, match="its own Latest: pass it to load as memory="):
        rlnb.load(tmp_path / "agent")
    assert len(rlnb.load(tmp_path / "agent", memory=Latest).memory) == 40

    agent.memory.mistake = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        train(agent, 8)
    agent.memory.mistake = lambda: agent.memory[:3]
    with pytest.raises(ValueError, match=r"Latest.sample\(\) must return 8 transitions"):
        train(agent, 8)


@pytest.mark.thorough
@pytest.mark.parametrize("own", [False, True])
def test_demonstrations_can_be_added(own):
    memory = rlnb.ReplayMemory(Counting.observation_space, Counting.action_space, 500)
    agent = train(small_dqn(Counting(), memory=memory if own else None), 4)
    assert (agent.memory is memory) == own
    agent.memory.add([70], 1, 5, [71])
    frame = train(agent, 4).memory.to_frame().loc[3:5]
    assert frame.observation.tolist() == [0, 70, 1]
    assert frame.next_observation.tolist() == [1, 71, 2]


def test_a_memory_that_does_not_fit_is_refused():
    memory = rlnb.ReplayMemory(Counting.observation_space, Counting.action_space, 500)
    with pytest.raises(ValueError, match=r"does not fit this agent: it has spaces float32\[1\]"):
        small_dqn(memory=memory)
    with pytest.raises(ValueError, match=r"memory must be an rlnb\.ReplayMemory"):
        small_dqn(memory=[])
