"""What a setting declares, and what a `Settings` class says, holds for a user's as for rlnb's."""

from pathlib import Path

import pytest
from gymnasium.spaces import Discrete
from helpers import Anything, small_dqn, train

import rlnb
from rlnb.adapters.task import Task
from rlnb.debug.check import _probes_for, _settings_for
from rlnb.training.presets import complete


def config_of(cls, env="CartPole-v1", **given):
    return complete(cls, Task(env, None, 0), given)


@pytest.mark.parametrize(
    ("cls", "given", "adapted"),
    [
        (rlnb.A2C, {"n_envs": 2}, {"n_steps": 128}),
        (rlnb.PPO, {"n_envs": 2}, {"n_steps": 512, "batch_size": 256}),
        (rlnb.PPO, {"n_envs": 2, "n_steps": 10}, {"n_steps": 10, "batch_size": 20}),
        (rlnb.GA3C, {"n_envs": 2}, {"n_steps": 32}),
        (rlnb.DQN, {"n_envs": 2}, {"train_freq": 2}),
        (rlnb.SAC, {"buffer_size": 100}, {"batch_size": 100}),
        (rlnb.A2C, {"architecture": "navigator"}, {"recurrent": (64, 256)}),
    ],
)
def test_an_algorithm_adapts_its_preset_to_what_is_given(cls, given, adapted):
    config = config_of(cls, **given)
    assert {name: getattr(config, name) for name in adapted} == adapted


def test_a_preset_follows_the_task_and_a_raised_setting():
    def python_task():
        return Anything(Discrete(3))

    assert config_of(rlnb.SARSA, python_task).n_envs == 16
    assert config_of(rlnb.SARSA, "rlnb/Gridworld-v0").n_envs == 1
    assert config_of(rlnb.PPO, python_task).n_steps == 64
    assert config_of(rlnb.PPO, python_task, batch_size=1024).n_steps == 128


def test_a_subclass_adapts_the_preset_further_and_a_given_value_still_wins():
    class Mine(rlnb.A2C):
        class Settings(rlnb.A2C.Settings):
            @classmethod
            def adapt_preset(cls, preset, given, python_task):
                changes = super().adapt_preset(preset, given, python_task)
                return changes | {"log_every": 10 * changes["n_steps"]}

    config = config_of(Mine, n_envs=2)
    assert (config.n_steps, config.log_every) == (128, 1280)
    assert config_of(Mine, log_every=7).log_every == 7

    Mine.Settings.adapt_preset = classmethod(lambda *_: {"n_step": 1})
    with pytest.raises(TypeError, match="'n_step', which is not a setting"):
        config_of(Mine)


def test_a_class_that_only_names_an_algorithm_gets_what_that_declares():
    class Mine(rlnb.Agent):
        presets = "RLHF"

        class Settings(rlnb.Agent.Settings):
            n_steps = rlnb.setting(128, "Steps in a rollout.")
            kl_coef = rlnb.setting(0.5, "The penalty.")

    assert config_of(Mine, n_envs=2).n_steps == 512
    assert _settings_for(Mine, {})["kl_coef"] == 0
    assert _probes_for(Mine)[-2:] == ["choice", "reference"]


class Noting(rlnb.DQN):
    class Settings(rlnb.DQN.Settings):
        notes = rlnb.setting(None, "A file.", role="output", path="file", shared=False)
        pictures = rlnb.setting(None, "A folder.", role="output", path="folder")


def test_a_fork_gets_its_own_of_a_path_that_it_may_not_share(tmp_path):
    agent = small_dqn(cls=Noting, notes=tmp_path / "notes.txt", pictures=tmp_path)
    fork = agent.fork()
    assert Path(fork.config.notes).match(f"{tmp_path}/notes-fork-*.txt")
    assert fork.config.pictures == agent.config.pictures
    assert agent.fork(notes="other.txt").config.notes == "other.txt"
    own = Noting.Settings.own_paths(agent.config.to_dict(), "7")
    assert own == {"notes": tmp_path / "notes-7.txt", "pictures": tmp_path / "7"}


def test_the_best_agent_writes_where_and_as_often_as_its_run_does_now(tmp_path):
    agent = small_dqn(eval_every=20, eval_episodes=1, save_every=1000, save_dir=tmp_path)
    train(agent, 20).set(save_every=None, save_dir=None, gamma=0.5)
    best = agent.best().config
    assert (best.save_every, best.save_dir, best.gamma) == (None, None, 0.99)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"role": "place"}, "role must be one of"),
        ({"role": "output"}, "turned off by None"),
        ({"shared": False}, "shared=False needs"),
        ({"path": "directory"}, "'folder' or 'file'"),
        ({"needs": "steps"}, "needs must be"),
    ],
)
def test_a_bad_declaration_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        rlnb.setting(1, "A number.", **keywords)


def test_a_rewound_agent_names_its_own_replay_file(tmp_path):
    with small_dqn(replay_path=tmp_path / "steps.h5") as agent:
        agent.set(gamma=0.5)
        train(agent, 40).set(gamma=0.6)
        train(agent, 40)
        with pytest.warns(UserWarning, match="on disk"):
            earlier = agent.rewind(20)
        with earlier:
            assert Path(earlier.config.replay_path) == Path(earlier.memory.path)
            assert earlier.memory.path != agent.memory.path
