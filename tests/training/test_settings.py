import dataclasses
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from helpers import Anything, Counting, small_dqn, train, weights
from own_tasks import two_heads

import rlnb
from rlnb.adapters.task import Task
from rlnb.loading import ALGORITHMS
from rlnb.training.presets import _presets, complete, preset


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rte": 1}, "Did you mean learning_rate"),
        ({"exploration_fraction": 0.1}, "write epsilon="),
        ({"gamma": 1.5}, "gamma must be a number from 0 to 1; got 1.5"),
        ({"gamma": rlnb.linear(0, 2, 9)}, "schedule for gamma"),
        ({"learning_rate": float("nan")}, "learning_rate must be"),
        ({"learning_rate": "1e-3"}, "learning_rate must be"),
        ({"batch_size": 1000}, r"batch_size \(1000\) is larger than buffer_size \(500\)"),
        ({"batch_size": 2.5}, "whole number"),
        ({"batch_size": rlnb.linear(1, 2, 9)}, "cannot follow a schedule"),
        ({"hidden": (8, 0)}, "layer sizes"),
        ({"double": "yes"}, "True or False"),
        ({"optimizer": "adamw"}, "one of 'adam'"),
        ({"save_every": 10}, "save_dir"),
        ({"device": "gpu:7"}, "not present"),
        ({"loop": "asynchronous"}, "A3C"),
        ({"env": Counting(), "loop": "compiled"}, "TensorEnv"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        small_dqn(**settings)


def test_set_is_the_one_way_and_changes_all_or_nothing():
    agent = small_dqn(gamma=0.9)
    with pytest.raises(AttributeError, match=r"agent.set\(gamma"):
        agent.config.gamma = 0.5
    with pytest.raises(ValueError, match=r"fork\(batch_size=16\)"):
        agent.set(gamma=0.5, batch_size=16)
    with pytest.raises(ValueError, match=r"rlnb.DQN\(env, hidden=\(4,\)\)"):
        agent.fork(hidden=4)
    agent.set(hidden=[16], gamma=0.9)  # no change
    assert agent.config.gamma == 0.9
    assert agent.history.changes.empty


def test_a_fork_is_independent_and_may_change_a_shape():
    agent = train(small_dqn(), 100)
    before, twin = weights(agent), agent.fork(batch_size=16)
    np.testing.assert_array_equal(weights(twin), before)
    train(twin, 100)
    np.testing.assert_array_equal(weights(agent), before)
    assert (agent.steps, twin.steps) == (100, 200)
    assert twin.history.changes.values.tolist() == [[100, "batch_size", 8, 16]]


def test_a_fork_steps_its_own_environment_and_keeps_a_subclass_whole():
    class Mine(rlnb.DQN):
        def __init__(self, env, notes, **settings):
            super().__init__(env, **settings)
            self.notes = notes

    env = Counting()
    agent = train(small_dqn(env, cls=Mine, notes=["a"]), 40)
    twin = train(agent.fork(), 40)
    twin.notes.append("b")
    assert (env.total, agent.notes, type(twin)) == (40, ["a"], Mine)


def test_a_drawn_seed_is_recorded():
    first, second = small_dqn(seed=None), small_dqn(seed=None)
    assert first.seed != second.seed
    np.testing.assert_array_equal(weights(small_dqn(seed=first.seed)), weights(first))


@pytest.mark.parametrize("name", ALGORITHMS)
def test_presets_are_valid_and_keywords_override_them(name):
    cls = ALGORITHMS[name]
    for task in _presets()[name].keys() - {"any_task"}:
        for recurrent in False, True:
            described = SimpleNamespace(
                id=None,
                preset=task,
                is_atari="ALE" in task,
                is_game=task == "game",
                observation_space=Counting.observation_space,
            )
            cls.Settings().replace(**preset(name, described, recurrent))
    task = next(task for task in _presets()[name] if task in gymnasium.registry)
    config = complete(cls, Task(task, None, 0), {"gamma": 0.123})
    own = _presets()[name][task]
    assert config.gamma == 0.123
    shared = _presets().get(task, {})
    assert config.budget == (shared | own).get("budget", cls.Settings.budget)
    assert all(field.metadata["doc"].endswith(".") for field in dataclasses.fields(config))


@pytest.mark.parametrize("cls", [rlnb.DQN, rlnb.PPO])
@pytest.mark.parametrize("size", [{"hidden": 10**6}, {"hidden": (10**5,) * 2}, {"n_envs": 10**8}])
def test_what_cannot_fit_is_refused_with_its_size(cls, size):
    with pytest.raises(MemoryError, match=r"would need about [\d,.]+ GB"):
        cls("CartPole-v1", **size)


def test_a_task_without_a_preset_gets_defaults_from_its_spaces_and_the_budget():
    near, far = (Anything(Box(0, high, (2,))) for high in (1, 40))
    config = rlnb.DQN(near, budget=4000).config
    assert (config.learning_rate.steps, config.epsilon.steps, config.td_steps) == (2000, 400, 3)
    assert not config.normalize_observations
    assert [rlnb.PPO(x).config.gae_lambda for x in (near, Anything(Discrete(3)))] == [0.9, 0.7]
    assert rlnb.PPO(far).config.normalize_observations
    assert not rlnb.PPO(far, model=two_heads(inputs=2)).config.normalize_observations
    assert rlnb.DQN(near, buffer_size=100).config.batch_size == 100

    class OneStep(rlnb.DQN):
        def td_target(self, batch):
            return batch.reward

    assert OneStep(near).config.td_steps == 1
    plain = rlnb.PPO(far, adapt_to_task=False).config
    assert plain.learning_rate == rlnb.PPO.Settings.learning_rate
    assert not plain.normalize_observations
