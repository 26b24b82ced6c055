"""Pendulum: swing a rod upright with a weak motor, and hold it there."""

from math import pi

import numpy as np
from gymnasium import spaces

from rlnb.backend.frameworks import Tensor, tf
from rlnb.envs.names import OBSERVATION_NAMES
from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random


class Pendulum(TensorEnv):
    """The twin of Pendulum-v1. State: angle from upright, angular velocity."""

    # These have Gymnasium's names.
    g = 10.0
    m = 1.0
    l = 1.0  # noqa: E741
    dt = 0.05
    max_speed = 8
    max_torque = 2.0

    _high = np.array([1, 1, max_speed], np.float32)
    observation_space = spaces.Box(-_high, _high)
    observation_names = OBSERVATION_NAMES["PendulumEnv"]
    action_space = spaces.Box(-max_torque, max_torque, (1,))
    max_episode_steps = 200

    def reset(self, n: int, random: Random) -> Tensor:
        return tf.stack([random.uniform([n], -pi, pi), random.uniform([n], -1.0, 1.0)], axis=1)

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        angle, spin = tf.unstack(state, axis=1)
        torque = tf.clip_by_value(action[:, 0], -self.max_torque, self.max_torque)
        cost = ((angle + pi) % (2 * pi) - pi) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        falling = 3 * self.g / (2 * self.l) * tf.sin(angle)
        spin += self.dt * (falling + 3 / (self.m * self.l**2) * torque)
        spin = tf.clip_by_value(spin, -self.max_speed, self.max_speed)
        state = tf.stack([angle + self.dt * spin, spin], axis=1)
        return state, -cost, tf.zeros_like(angle, tf.bool)

    def observe(self, state: Tensor) -> Tensor:
        return tf.stack([tf.cos(state[:, 0]), tf.sin(state[:, 0]), state[:, 1]], axis=1)
