"""What users' environments give back: loose numbers, wrong parts, masks and their own chance."""

import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from helpers import Counting, assert_identical, small_dqn, stored, train
from own_tasks import Game

import rlnb
from rlnb.adapters.task import Task
from rlnb.backend.frameworks import tf


class Loose(Counting):
    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        reward = np.array([reward]) if self.count % 2 else int(reward)
        return observation, reward, np.array([terminated]), np.bool_(truncated), info


def test_arrays_of_one_number_count_as_that_number():
    assert_identical(train(small_dqn(Loose), 60), train(small_dqn(Counting), 60))


class NoInfo(Counting):
    def step(self, action):
        return *super().step(action)[:4], None


class ForgetsInfo(Counting):
    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        return observation if self.total > self.patience else (observation, info)

    patience = 2


class ForgetsLate(ForgetsInfo):
    patience = 100  # past the trial, so that training meets it


class TwoRewards(Counting):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, np.ones(2), *rest


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize(
    ("cls", "message"),
    [
        (NoInfo, r"step\(\).*info is a dict"),
        (ForgetsInfo, r"reset\(\) must return \(observation, info\)"),
        (ForgetsLate, r"reset\(\) must return \(observation, info\)"),
        (TwoRewards, r"step\(\) must give one number as the reward"),
    ],
)
def test_a_wrong_result_is_blamed_on_its_method(cls, message, wrapped):
    env = gym.wrappers.TimeLimit(cls(), 50) if wrapped else cls()
    with pytest.raises(TypeError, match=message):
        train(small_dqn(env), 200)


class Straying(Counting):
    """Counts to 100, in a space that ends at 79."""

    def __init__(self, space):
        super().__init__(100)
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        return np.zeros(self.observation_space.shape, int), super().reset(seed=seed)[1]

    def step(self, action):
        _, *rest = super().step(action)
        return np.full(self.observation_space.shape, self.count), *rest


class TensorStraying(rlnb.TensorEnv):
    observation_space, action_space = spaces.Discrete(80), spaces.Discrete(2)

    def reset(self, n, random):
        return tf.zeros([n], tf.int64)

    def step(self, state, action, random):
        return state + 1, tf.zeros(state.shape), state == 100

    def observe(self, state):
        return state


@pytest.mark.parametrize(
    ("env", "step"),
    [
        (Straying(spaces.Discrete(80)), "step 80"),
        (Straying(spaces.MultiDiscrete([200, 80])), "step 80"),
        (SyncVectorEnv([lambda: Straying(spaces.Discrete(80))]), "step 80"),
        (TensorStraying(), "after step 7[69]"),
    ],
)
def test_an_observation_outside_its_space_is_an_error(env, step):
    with pytest.raises(ValueError, match=rf"observation \[?80.*{step}"):
        train(small_dqn(env), 200)


@pytest.mark.quick_cases("method-False", "info-False")
@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize("told", ["method", "info", "observation"])
def test_no_forbidden_action_is_taken(told, vector):
    env = SyncVectorEnv([lambda: Game(told)]) if vector else Game(told)
    agent = train(small_dqn(env), 60)  # the game itself refuses an illegal move
    assert stored(agent).next_action_mask.sum(1).tolist() == [2] * len(stored(agent).reward)
    assert agent.evaluate(3).lengths.tolist() == [6] * 3


@pytest.mark.thorough
@pytest.mark.parametrize("cls", [rlnb.PPO, rlnb.A3C, rlnb.QLearning])
def test_each_kind_of_agent_keeps_to_a_mask_from_a_method(cls):
    settings = {rlnb.PPO: {"n_steps": 16, "batch_size": 16}, rlnb.A3C: {"n_workers": 1}}
    with train(cls(Game, seed=0, n_envs=1, **settings.get(cls, {})), 60) as agent:
        assert set(agent.history.episodes.length) == {6}
        with pytest.raises(ValueError, match="action_mask="):
            agent.predict(0)


@pytest.mark.parametrize("vector", [False, True])
def test_a_mask_that_reset_leaves_out_is_refused(vector):
    env = Game("step only", strict=False)
    with pytest.raises(ValueError, match=r"mask cannot be used.*reset\(\) too"):
        small_dqn(SyncVectorEnv([lambda: env]) if vector else env)


class Dice(Counting):
    def __init__(self, draw):
        super().__init__()
        self.draw = draw

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.draw(), *rest


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "draw",
    [lambda: random.random(), lambda: np.random.rand(), np.random.default_rng().random],  # noqa: NPY002
    ids=["random", "np.random", "own generator"],
)
def test_a_seeded_run_repeats_whatever_it_draws_from(draw):
    def run(seed):
        env = Dice(draw)
        env.generator = getattr(draw, "__self__", None)
        agent = train(small_dqn(env, seed=seed), 40)
        random.random(), np.random.rand(), agent.evaluate(1)  # noqa: NPY002
        return stored(train(agent, 40)).reward.tolist()

    assert run(0) == run(0) != run(1)


def test_a_run_that_cannot_repeat_says_why():
    with pytest.warns(UserWarning, match=r"cannot repeat.*self\.np_random"):
        small_dqn(Dice(lambda: random.SystemRandom().random()))


def test_a_class_registered_under_a_twins_id_is_what_trains(monkeypatch):
    monkeypatch.setitem(
        gym.registry, "CartPole-v1", gym.envs.registration.EnvSpec("CartPole-v1", Counting)
    )
    agent = train(small_dqn("CartPole-v1"), 30)
    assert (agent.loop, set(agent.history.episodes.reward)) == ("hosted", {6})


def test_gymnasiums_own_registrations_have_their_twins():
    assert all(Task(name).tensor_env for name in rlnb.envs.registry.TWINS)


@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize(
    ("info", "words"), [({}, "left it out"), ({"action_mask": np.zeros(4, bool)}, "allows nothing")]
)
def test_a_step_after_which_any_action_might_be_forbidden_is_refused(info, words, vector):
    class Lapsing(Game):
        def step(self, action):
            return *super().step(action)[:4], info

    def make():
        return Lapsing("info")

    with pytest.raises(ValueError, match=words):
        small_dqn(gym.vector.SyncVectorEnv([make]) if vector else make)
