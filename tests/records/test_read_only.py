import numpy as np
import pytest
from helpers import TensorCounting, small_dqn, train

import rlnb

pytestmark = pytest.mark.filterwarnings("ignore:Too few seeds")


@pytest.fixture(scope="module")
def agent():
    agent = train(small_dqn(weights_every=100, eval_every=100, eval_episodes=1), 100)
    agent.set(gamma=0.5)
    return agent


@pytest.mark.parametrize("name", ["episodes", "updates", "evaluations", "changes", "summary"])
def test_a_frame_refuses_a_write_that_would_vanish(agent, name):
    owner = rlnb.compare(agent, score="training") if name == "summary" else agent.history
    frame = getattr(owner, name)
    for column in 0, -1:
        with pytest.raises(ValueError, match="read-only"):
            frame.iloc[0, column] = 5
    own = frame.copy()
    own.iloc[0, 0] = frame["added"] = 5
    assert own.iloc[0, 0] == frame["added"].iloc[0] == 5 != getattr(owner, name).iloc[0, 0]


def test_an_array_refuses_a_write_that_would_vanish(agent):
    episode = small_dqn(TensorCounting()).watch()
    for array in (
        agent.history.weights[100][0],
        agent.memory[:].reward,
        agent.memory[0].observation,
        *rlnb.compare(agent, score="training").scores.values(),
        episode.rewards,
        episode.scores,
    ):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 5


def test_a_change_to_the_frames_of_a_playback_takes_effect(tmp_path):
    episode = small_dqn(TensorCounting()).watch()
    episode.save(tmp_path / "before.gif")
    episode.frames[0] = np.full_like(episode.frames[0], 255)
    episode.save(tmp_path / "after.gif")
    assert (tmp_path / "before.gif").read_bytes() != (tmp_path / "after.gif").read_bytes()
