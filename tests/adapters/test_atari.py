import sys

import gymnasium as gym
import numpy as np
import pytest
from helpers import train

import rlnb
from rlnb.adapters.task import Task

TINY = {"convolutions": [(2, 8, 8)], "hidden": 4, "max_episode_steps": 80, "seed": 0}
SETTINGS = {
    "DQN": {"buffer_size": 400, "n_envs": 1, "learning_starts": 100, "batch_size": 2},
    "PPO": {"n_envs": 1, "n_steps": 20, "n_epochs": 1},
    "A3C": {"n_workers": 1},
    "GA3C": {"n_workers": 1, "n_predictors": 1, "n_trainers": 1, "min_batch_size": 5},
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", SETTINGS)
def test_a_game_trains_on_stacked_bytes_and_reports_its_score(name, tmp_path):
    with getattr(rlnb, name)("ALE/MsPacman-v5", **TINY, **SETTINGS[name]) as agent:
        train(agent, 160)
    assert agent.model.input_shape == (None, 84, 84, 4)
    assert len(agent.history.updates)
    episodes = agent.history.episodes
    assert episodes.length.tolist() == [80, 80]
    assert (episodes.reward >= 10).all()  # pellets score 10 each, and would be 1 if clipped
    assert (episodes.reward % 10 == 0).all()
    if name == "DQN":
        batch = agent.memory[:]
        assert (batch.observation.dtype, batch.reward.max()) == (np.uint8, 1)
        assert batch.reward.sum() * 10 == episodes.reward.sum()
        agent.save(tmp_path / "agent")
        assert rlnb.load(tmp_path / "agent").watch().frames[0].shape == (360, 274, 3)


@pytest.mark.quick_cases("Pong-v4")
@pytest.mark.parametrize("name", ["ale_py:ALE/Pong-v5", "Pong-v4", "ALE/Pong"])
def test_every_id_of_a_game_gets_the_preprocessing(name):
    task = Task(name)
    assert task.observation_space.shape == (84, 84)
    assert task.is_atari


@pytest.mark.thorough
def test_an_agent_that_was_trained_on_raw_frames_still_gets_them(tmp_path):
    settings = TINY | SETTINGS["PPO"]
    rlnb.PPO(lambda: gym.make("ale_py:Pong-v4"), **settings).save(tmp_path / "agent")
    assert rlnb.load(tmp_path / "agent", env="Pong-v4").observation_space.shape == (210, 160, 3)


def test_a_misspelt_game_and_a_missing_extra(monkeypatch):
    with pytest.raises(ValueError, match="Did you mean ALE/Pong-v5"):
        rlnb.DQN("ALE/Pnog-v5")
    monkeypatch.setitem(sys.modules, "ale_py", None)
    with pytest.raises(ImportError, match=r"pip install .ale-py"):
        rlnb.DQN("ALE/Pong-v5")
