"""MountainCar (Moore 1990): rock a weak car back and forth until it climbs the hill."""

import numpy as np
from gymnasium import spaces

from rlnb.backend.frameworks import Tensor, tf
from rlnb.envs.names import OBSERVATION_NAMES
from rlnb.envs.tensor_env import TensorEnv, Verdict
from rlnb.maths.random import Random


class MountainCar(TensorEnv):
    """The twin of MountainCar-v0. State: position, velocity."""

    # These have Gymnasium's names.
    min_position = -1.2
    max_position = 0.6
    max_speed = 0.07
    goal_position = 0.5
    goal_velocity = 0
    force = 0.001
    gravity = 0.0025

    observation_space = spaces.Box(
        np.array([min_position, -max_speed], np.float32),
        np.array([max_position, max_speed], np.float32),
    )
    observation_names = OBSERVATION_NAMES["MountainCarEnv"]
    action_space = spaces.Discrete(3)
    action_names = "push left", "coast", "push right"
    max_episode_steps = 200

    def reset(self, n: int, random: Random) -> Tensor:
        return tf.stack([random.uniform([n], -0.6, -0.4), tf.zeros([n])], axis=1)

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        position, velocity = tf.unstack(state, axis=1)
        push = self.force * tf.cast(action - 1, tf.float32)
        velocity += push - self.gravity * tf.cos(3 * position)
        velocity = tf.clip_by_value(velocity, -self.max_speed, self.max_speed)
        position = tf.clip_by_value(position + velocity, self.min_position, self.max_position)
        velocity = tf.where(position <= self.min_position, tf.maximum(velocity, 0.0), velocity)
        arrived = (position >= self.goal_position) & (velocity >= self.goal_velocity)
        return tf.stack([position, velocity], axis=1), -tf.ones_like(position), arrived

    def verdict(self, state: np.ndarray, terminated: bool, rewards: np.ndarray) -> Verdict:
        if terminated:
            return True, "The car reached the flag."
        return False, "Time ran out before the car reached the flag."
