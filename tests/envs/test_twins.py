"""Each twin against Gymnasium's own environment, step by step from the same state."""

import gymnasium as gym
import numpy as np
import pytest

from rlnb.backend.frameworks import tf
from rlnb.envs.registry import TWINS, tensor_env_for
from rlnb.maths.random import Random

# The corners of a box of states that reaches the walls, speed limits and goals.
EXTREMES = {
    "CartPole-v1": ([-2.5, -3, -0.25, -3], [2.5, 3, 0.25, 3]),
    "Acrobot-v1": ([-3.1, -3.1, -6, -12], [3.1, 3.1, 6, 12]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "Pendulum-v1": ([-10, -8], [10, 8]),
}


@pytest.mark.parametrize("env_id", TWINS)
def test_steps_match(env_id):
    twin, real = tensor_env_for(env_id), gym.make(env_id).unwrapped
    rng = np.random.default_rng(0)
    real.action_space.seed(0)
    rows = []
    real.reset(seed=0)
    for i in range(3000):
        if i >= 1000:  # first along real trajectories, then from anywhere
            real.reset()
            real.state = rng.uniform(*EXTREMES[env_id])
        real.state = state = np.array(real.state, np.float32).astype(float)
        action = real.action_space.sample()
        rows.append((state, action, *real.step(action)[:3]))
        if rows[-1][-1]:
            real.reset()
    states, actions, observations, rewards, ends = map(np.array, zip(*rows, strict=True))

    state, reward, terminated = twin.step(tf.constant(states, tf.float32), actions, Random(0))
    np.testing.assert_allclose(twin.observe(state), observations, rtol=1e-4, atol=2e-4)
    np.testing.assert_allclose(reward, rewards, rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(terminated, ends)
    assert ends.any() or env_id == "Pendulum-v1"


@pytest.mark.parametrize("env_id", TWINS)
def test_spaces_limits_and_starts_match(env_id):
    twin, real = tensor_env_for(env_id), gym.make(env_id)
    assert twin.observation_space == real.observation_space
    assert twin.action_space == real.action_space
    assert twin.max_episode_steps == real.spec.max_episode_steps
    ours = twin.observe(twin.reset(4000, Random(0))).numpy()
    theirs = np.array([real.reset(seed=seed)[0] for seed in range(4000)])
    quantiles = [np.quantile(x, [0, 0.25, 0.5, 0.75, 1], axis=0) for x in (ours, theirs)]
    assert (np.abs(quantiles[0] - quantiles[1]) <= 0.05 * np.ptp(theirs, axis=0)).all()
