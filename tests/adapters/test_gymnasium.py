import gc
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import Anything, Counting, small_dqn, stored, train

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.models.encoding import encode


@pytest.mark.parametrize("truncate", [False, True])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_no_transition_spans_two_episodes(mode, truncate):
    makers = [lambda: Counting(3, truncate), lambda: Counting(5, truncate)]
    envs = SyncVectorEnv(makers, autoreset_mode=mode, copy=False)
    agent = train(small_dqn(envs, n_envs=2), 120)
    batch, episodes = stored(agent), agent.history.episodes

    assert len(batch.reward) == agent.steps == sum(env.total for env in envs.envs)
    np.testing.assert_array_equal(batch.next_observation, batch.observation + 1)
    np.testing.assert_array_equal(batch.reward, batch.next_observation[:, 0])
    ends, others = (batch.truncated, batch.terminated)[:: 1 if truncate else -1]
    assert ends.sum() == len(episodes)
    assert set(batch.reward[ends > 0]) == {3, 5}
    assert not others.any()
    assert set(zip(episodes.reward, episodes.length, strict=True)) == {(6, 3), (15, 5)}
    assert sorted(agent.evaluate(4).rewards) == [6, 6, 15, 15]


@pytest.mark.thorough
def test_a_native_vector_environment():
    agent = train(small_dqn(gym.make_vec("CartPole-v1", 2), n_envs=2), 400)
    episodes = agent.history.episodes
    assert len(episodes) > 5
    assert (episodes.reward == episodes.length).all()
    assert (stored(agent).reward == 1).all()
    with pytest.raises(ValueError, match="holds 2"):
        small_dqn(gym.make_vec("CartPole-v1", 2), n_envs=3)


SPACES = {
    "scalar": spaces.Box(0, 1, ()),
    "float64 matrix": spaces.Box(-1, 1, (2, 3), np.float64),
    "discrete": spaces.Discrete(3, start=-1),
    "image": spaces.Box(0, 255, (36, 36, 3), np.uint8),
    "nested": spaces.Dict(
        z=spaces.Tuple([spaces.MultiBinary(3), spaces.MultiDiscrete([2, 4], start=[5, -2])]),
        a=spaces.Box(0, 255, (10, 10), np.uint8),
        m=spaces.Box(-5, 5, (2,), np.int32),
    ),
}


@pytest.mark.quick_cases("discrete", "nested")
@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_observation_spaces(space, tmp_path):
    env = Anything(space, spaces.Discrete(3, start=-1))
    agent = train(small_dqn(env, normalize_observations=True), 60)
    assert set(env.actions) == {-1, 0, 1}
    assert np.isfinite(agent.history.updates.loss).all()
    observation = space.sample()
    assert agent.predict(observation)[0] == agent.q_values(observation).argmax() - 1
    agent.save(tmp_path / "agent")
    loaded = rlnb.load(tmp_path / "agent", env=Anything(space, env.action_space))
    np.testing.assert_array_equal(loaded.q_values(observation), agent.q_values(observation))


def test_discrete_observations_are_encoded_from_their_start():
    assert (
        (encode(SPACES["discrete"], tf.constant([-1, 0, 1], tf.int64)) == np.eye(3)).numpy().all()
    )
    both = encode(spaces.MultiDiscrete([2, 3], start=[5, -2]), tf.constant([[6, -2]], tf.int64))
    assert both.numpy().tolist() == [[0, 1, 1, 0, 0]]


def test_an_object_is_run_as_given_and_left_open():
    class Doubled(gym.wrappers.TransformReward):
        closed = False

        def close(self):
            self.closed = True

    env = Doubled(gym.make("CartPole-v1"), lambda reward: 2 * reward)
    with train(small_dqn(env), 100) as agent:
        assert agent.loop == "hosted"
        assert (stored(agent).reward == 2).all()
    assert not env.closed


def test_an_environment_that_cannot_be_copied():
    env = Counting()
    env.lock = threading.Lock()
    with pytest.raises(TypeError, match="eval_env"):
        small_dqn(env).evaluate()
    assert small_dqn(env, eval_env=Counting(4)).evaluate().mean == 10
    assert env.total == 0


class FourValues(Counting):
    def step(self, action):
        return super().step(action)[:3] + ({},)  # noqa: RUF005


class OldReset(Counting):
    def reset(self):
        return np.zeros(1)


@pytest.mark.parametrize("limit", [None, 9])
@pytest.mark.parametrize("env", [FourValues, OldReset, type("Old", (), {"step": None})])
def test_old_gym_environments_are_told_what_to_change(env, limit):
    with pytest.raises(TypeError, match="terminated, truncated"):
        train(small_dqn(env, max_episode_steps=limit), 10)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("Cartpole-v1", "Did you mean CartPole-v1"),
        ("CartPole-v9", "Did you mean CartPole-v"),
        ("Pendulum-v1", "Discrete actions.*PPO"),
        (Anything(spaces.Text(3)), "^Observations of Text.*not supported"),
        (42, "env must be"),
    ],
)
def test_unusable_tasks(env, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rlnb.DQN(env)


def test_an_observation_of_the_wrong_shape_is_named():
    env = Counting()
    env.observation_space = spaces.Box(0, 1, (2,))
    with pytest.raises(ValueError, match=r"shape \(1,\).*says \(2,\)"):
        small_dqn(env)


@pytest.mark.thorough
@pytest.mark.parametrize("as_function", [False, True])
def test_a_vector_of_processes_survives_evaluation(as_function):
    options = {"vectorization_mode": "async", "vector_kwargs": {"context": "spawn"}}
    made = []

    def make():
        made.append(gym.make_vec("CartPole-v1", 1, **options))
        return made[-1]

    with small_dqn(make if as_function else make()) as agent:
        assert len(agent.evaluate(2).rewards) == 2
        gc.collect()
        assert len(train(agent, 100).history.episodes) > 0
    assert [envs.closed for envs in made] == ([True] * len(made) if as_function else [False])
    made[0].close()
