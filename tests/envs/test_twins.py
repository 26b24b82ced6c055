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


PARAMETERS = {
    "CartPole-v1": "gravity masscart masspole total_mass length polemass_length force_mag tau "
    "theta_threshold_radians x_threshold kinematics_integrator",
    "Acrobot-v1": "dt LINK_LENGTH_1 LINK_LENGTH_2 LINK_MASS_1 LINK_MASS_2 LINK_COM_POS_1 "
    "LINK_COM_POS_2 LINK_MOI MAX_VEL_1 MAX_VEL_2 AVAIL_TORQUE book_or_nips",
    "MountainCar-v0": "force gravity goal_position goal_velocity max_speed min_position "
    "max_position",
    "Pendulum-v1": "g m l dt max_speed max_torque",
}
UNUSUAL = {  # the others are scaled
    "kinematics_integrator": "semi-implicit euler",
    "book_or_nips": "nips",
    "AVAIL_TORQUE": [-2, 0, 3],
    "goal_velocity": 0.03,
    "force_mag": 7,
}


@pytest.mark.parametrize(
    ("env_id", "name"), [(k, name) for k, names in PARAMETERS.items() for name in names.split()]
)
def test_a_parameter_has_gymnasiums_name_value_and_effect(env_id, name):
    twin, real = tensor_env_for(env_id), gym.make(env_id).unwrapped
    np.testing.assert_array_equal(getattr(twin, name), getattr(real, name))
    value = UNUSUAL[name] if name in UNUSUAL else 0.7 * getattr(real, name)
    setattr(twin, name, value)
    setattr(real, name, value)

    low, high = EXTREMES[env_id]
    states = np.random.default_rng(0).uniform(low, high, (200, len(low))).astype(np.float32)
    real.action_space.seed(0)
    rows = []
    for state in states:
        real.reset()
        real.state = state.astype(float)
        action = real.action_space.sample()
        rows.append((action, *real.step(action)[:3]))
    actions, observations, rewards, ends = map(np.array, zip(*rows, strict=True))

    state, reward, terminated = twin.step(tf.constant(states), actions, Random(0))
    np.testing.assert_allclose(twin.observe(state), observations, rtol=1e-4, atol=2e-4)
    np.testing.assert_allclose(reward, rewards, rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(terminated, ends)


def test_the_acrobots_torque_noise_spreads_as_gymnasiums_does():
    twin, real = tensor_env_for("Acrobot-v1"), gym.make("Acrobot-v1").unwrapped
    assert twin.torque_noise_max == real.torque_noise_max
    twin.torque_noise_max = real.torque_noise_max = 0.5
    real.reset(seed=0)
    theirs = []
    for _ in range(500):
        real.state = np.zeros(4)
        theirs.append(real.step(1)[0][5])
    ours = twin.step(tf.zeros([500, 4]), np.ones(500, np.int64), Random(0))[0][:, 3]
    np.testing.assert_allclose([min(ours), max(ours)], [min(theirs), max(theirs)], rtol=0.03)
