"""MountainCar (Moore 1990): rock a weak car back and forth until it climbs the hill."""

import numpy as np
from gymnasium import spaces

from rlnb.backend.frameworks import Tensor, tf
from rlnb.envs.names import OBSERVATION_NAMES
from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random

LEFT_WALL, RIGHT_WALL, GOAL, TOP_SPEED, ENGINE, GRAVITY = -1.2, 0.6, 0.5, 0.07, 0.001, 0.0025


class MountainCar(TensorEnv):
    """The twin of MountainCar-v0. State: position, velocity."""

    observation_space = spaces.Box(
        np.array([LEFT_WALL, -TOP_SPEED], np.float32), np.array([RIGHT_WALL, TOP_SPEED], np.float32)
    )
    observation_names = OBSERVATION_NAMES["MountainCarEnv"]
    action_space = spaces.Discrete(3)
    action_names = "push left", "coast", "push right"
    max_episode_steps = 200

    def reset(self, n: int, random: Random) -> Tensor:
        return tf.stack([random.uniform([n], -0.6, -0.4), tf.zeros([n])], axis=1)

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        position, velocity = tf.unstack(state, axis=1)
        velocity += ENGINE * tf.cast(action - 1, tf.float32) - GRAVITY * tf.cos(3 * position)
        velocity = tf.clip_by_value(velocity, -TOP_SPEED, TOP_SPEED)
        position = tf.clip_by_value(position + velocity, LEFT_WALL, RIGHT_WALL)
        velocity = tf.where(position <= LEFT_WALL, tf.maximum(velocity, 0.0), velocity)
        arrived = (position >= GOAL) & (velocity >= 0)
        return tf.stack([position, velocity], axis=1), -tf.ones_like(position), arrived
