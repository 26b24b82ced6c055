"""Pendulum: swing a rod upright with a weak motor, and hold it there."""

from math import pi

import numpy as np
from gymnasium import spaces

from rlnb.backend.frameworks import Tensor, tf
from rlnb.envs.names import OBSERVATION_NAMES
from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random

GRAVITY, TOP_SPEED, TOP_TORQUE, DT = 10.0, 8.0, 2.0, 0.05


class Pendulum(TensorEnv):
    """The twin of Pendulum-v1. State: angle from upright, angular velocity."""

    _high = np.array([1, 1, TOP_SPEED], np.float32)
    observation_space = spaces.Box(-_high, _high)
    observation_names = OBSERVATION_NAMES["PendulumEnv"]
    action_space = spaces.Box(-TOP_TORQUE, TOP_TORQUE, (1,))
    max_episode_steps = 200

    def reset(self, n: int, random: Random) -> Tensor:
        return tf.stack([random.uniform([n], -pi, pi), random.uniform([n], -1.0, 1.0)], axis=1)

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        angle, spin = tf.unstack(state, axis=1)
        torque = action[:, 0]
        cost = ((angle + pi) % (2 * pi) - pi) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin += DT * (1.5 * GRAVITY * tf.sin(angle) + 3 * torque)  # a rod of mass and length 1
        spin = tf.clip_by_value(spin, -TOP_SPEED, TOP_SPEED)
        return tf.stack([angle + DT * spin, spin], axis=1), -cost, tf.zeros_like(angle, tf.bool)

    def observe(self, state: Tensor) -> Tensor:
        return tf.stack([tf.cos(state[:, 0]), tf.sin(state[:, 0]), state[:, 1]], axis=1)
