"""Acrobot (Sutton 1996): swing a two-link arm above the bar, with a motor only at its elbow."""

from math import pi

import numpy as np
from gymnasium import spaces

from rlnb.backend.frameworks import Tensor, tf
from rlnb.envs.names import OBSERVATION_NAMES
from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random

GRAVITY, DT = 9.8, 0.2
TOP_SPEEDS = np.array([4 * pi, 9 * pi], np.float32)


def _rates(state: Tensor, torque: Tensor) -> Tensor:
    """The state's time derivative. Each link has mass, length and inertia 1, centred halfway."""
    shoulder, elbow, shoulder_speed, elbow_speed = tf.unstack(state, axis=1)
    sin, cos = tf.sin(elbow), tf.cos(elbow)
    inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
    lower_pull = 0.5 * GRAVITY * tf.sin(shoulder + elbow)
    upper_pull = (
        1.5 * GRAVITY * tf.sin(shoulder)
        + lower_pull
        - sin * elbow_speed * (0.5 * elbow_speed + shoulder_speed)
    )
    elbow_force = torque + coupling / inertia * upper_pull - 0.5 * shoulder_speed**2 * sin
    elbow_rate = (elbow_force - lower_pull) / (1.25 - coupling**2 / inertia)
    shoulder_rate = -(coupling * elbow_rate + upper_pull) / inertia
    return tf.stack([shoulder_speed, elbow_speed, shoulder_rate, elbow_rate], axis=1)


class Acrobot(TensorEnv):
    """The twin of Acrobot-v1. State: the two joint angles and their speeds."""

    _high = np.array([1, 1, 1, 1, *TOP_SPEEDS], np.float32)
    observation_space = spaces.Box(-_high, _high)
    observation_names = OBSERVATION_NAMES["AcrobotEnv"]
    action_space = spaces.Discrete(3)
    max_episode_steps = 500

    def reset(self, n: int, random: Random) -> Tensor:
        return random.uniform([n, 4], -0.1, 0.1)

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        torque = tf.cast(action - 1, tf.float32)
        k1 = _rates(state, torque)  # one step of fourth-order Runge-Kutta
        k2 = _rates(state + DT / 2 * k1, torque)
        k3 = _rates(state + DT / 2 * k2, torque)
        k4 = _rates(state + DT * k3, torque)
        angles, speeds = tf.split(state + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4), 2, axis=1)
        angles = (angles + pi) % (2 * pi) - pi
        speeds = tf.clip_by_value(speeds, -TOP_SPEEDS, TOP_SPEEDS)
        above = -tf.cos(angles[:, 0]) - tf.cos(angles[:, 0] + angles[:, 1]) > 1
        return tf.concat([angles, speeds], axis=1), tf.where(above, 0.0, -1.0), above

    def observe(self, state: Tensor) -> Tensor:
        shoulder, elbow, *speeds = tf.unstack(state, axis=1)
        angles = [tf.cos(shoulder), tf.sin(shoulder), tf.cos(elbow), tf.sin(elbow)]
        return tf.stack(angles + speeds, axis=1)
