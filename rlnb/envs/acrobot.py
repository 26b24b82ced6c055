"""Acrobot (Sutton 1996): swing a two-link arm above the bar, with a motor only at its elbow."""

from math import pi

import numpy as np
from gymnasium import spaces

from rlnb.backend.frameworks import Tensor, tf
from rlnb.envs.names import OBSERVATION_NAMES
from rlnb.envs.tensor_env import TensorEnv, Verdict
from rlnb.maths.random import Random

GRAVITY = 9.8


class Acrobot(TensorEnv):
    """The twin of Acrobot-v1. State: the two joint angles and their speeds."""

    # These have Gymnasium's names. Link 1 is the upper one.
    dt = 0.2
    LINK_LENGTH_1 = 1.0
    LINK_LENGTH_2 = 1.0  # as in Gymnasium, the motion does not depend on it
    LINK_MASS_1 = 1.0
    LINK_MASS_2 = 1.0
    LINK_COM_POS_1 = 0.5  # how far along it the centre of mass is
    LINK_COM_POS_2 = 0.5
    LINK_MOI = 1.0  # the moment of inertia of each
    MAX_VEL_1 = 4 * pi
    MAX_VEL_2 = 9 * pi
    AVAIL_TORQUE = -1.0, 0.0, 1.0
    torque_noise_max = 0.0
    book_or_nips = "book"  # the paper, "nips", leaves one term out

    _high = np.array([1, 1, 1, 1, MAX_VEL_1, MAX_VEL_2], np.float32)
    observation_space = spaces.Box(-_high, _high)
    observation_names = OBSERVATION_NAMES["AcrobotEnv"]
    action_space = spaces.Discrete(3)
    max_episode_steps = 500

    def reset(self, n: int, random: Random) -> Tensor:
        return random.uniform([n, 4], -0.1, 0.1)

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        torque = tf.gather(np.array(self.AVAIL_TORQUE, np.float32), action)
        if self.torque_noise_max > 0:
            torque += random.uniform(action.shape, -self.torque_noise_max, self.torque_noise_max)
        dt = self.dt
        k1 = self._rates(state, torque)  # one step of fourth-order Runge-Kutta
        k2 = self._rates(state + dt / 2 * k1, torque)
        k3 = self._rates(state + dt / 2 * k2, torque)
        k4 = self._rates(state + dt * k3, torque)
        angles, speeds = tf.split(state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4), 2, axis=1)
        angles = (angles + pi) % (2 * pi) - pi
        top_speeds = np.array([self.MAX_VEL_1, self.MAX_VEL_2], np.float32)
        speeds = tf.clip_by_value(speeds, -top_speeds, top_speeds)
        above = -tf.cos(angles[:, 0]) - tf.cos(angles[:, 0] + angles[:, 1]) > 1
        return tf.concat([angles, speeds], axis=1), tf.where(above, 0.0, -1.0), above

    def observe(self, state: Tensor) -> Tensor:
        shoulder, elbow, *speeds = tf.unstack(state, axis=1)
        angles = [tf.cos(shoulder), tf.sin(shoulder), tf.cos(elbow), tf.sin(elbow)]
        return tf.stack(angles + speeds, axis=1)

    def verdict(self, state: np.ndarray, terminated: bool, rewards: np.ndarray) -> Verdict:
        if terminated:
            return True, "The tip of the arm swung above the line."
        return False, "Time ran out before the tip of the arm swung above the line."

    def _rates(self, state: Tensor, torque: Tensor) -> Tensor:
        """The state's time derivative."""
        mass_1, mass_2, length = self.LINK_MASS_1, self.LINK_MASS_2, self.LINK_LENGTH_1
        centre_1, centre_2 = self.LINK_COM_POS_1, self.LINK_COM_POS_2
        upper_inertia = mass_1 * centre_1**2 + mass_2 * length**2 + self.LINK_MOI
        lower_inertia = mass_2 * centre_2**2 + self.LINK_MOI
        lever = mass_2 * length * centre_2

        shoulder, elbow, shoulder_speed, elbow_speed = tf.unstack(state, axis=1)
        sin, cos = tf.sin(elbow), tf.cos(elbow)
        inertia = upper_inertia + lower_inertia + 2 * lever * cos
        coupling = lower_inertia + lever * cos
        lower_pull = mass_2 * centre_2 * GRAVITY * tf.sin(shoulder + elbow)
        upper_pull = (
            (mass_1 * centre_1 + mass_2 * length) * GRAVITY * tf.sin(shoulder)
            + lower_pull
            - sin * elbow_speed * (lever * elbow_speed + 2 * lever * shoulder_speed)
        )
        elbow_force = torque + coupling / inertia * upper_pull
        if self.book_or_nips != "nips":
            elbow_force -= lever * shoulder_speed**2 * sin
        elbow_rate = (elbow_force - lower_pull) / (lower_inertia - coupling**2 / inertia)
        shoulder_rate = -(coupling * elbow_rate + upper_pull) / inertia
        return tf.stack([shoulder_speed, elbow_speed, shoulder_rate, elbow_rate], axis=1)
