"""The book's small tasks."""

import numpy as np
from gymnasium import spaces

from rlnb.backend.frameworks import Tensor, tf
from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random


class MaximizationBias(TensorEnv):
    """Example 6.7. From A, right ends the episode, and left leads to B.

    Each of B's ten actions ends it with a reward of −0.1 on average, so left is a mistake.
    """

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(10)
    LEFT = 0

    def reset(self, n: int, random: Random) -> Tensor:
        return tf.zeros([n], tf.int64)

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        reward = tf.where(state == 1, random.normal(state.shape) - 0.1, 0.0)
        return tf.ones_like(state), reward, (state == 1) | (action != self.LEFT)

    def info(self, state: Tensor) -> dict[str, Tensor]:
        return {"action_mask": (state[:, None] == 1) | (np.arange(10) < 2)}


class RandomWalk(TensorEnv):
    """Example 7.1. From the middle of 19 states, it steps left or right at random.

    Leaving by the left pays −1, and by the right 1. There is one action, so its Q is V.
    """

    observation_space, action_space = spaces.Discrete(19), spaces.Discrete(1)
    VALUES = np.linspace(-0.9, 0.9, 19, dtype=np.float32)

    def reset(self, n: int, random: Random) -> Tensor:
        return tf.fill([n], tf.constant(9, tf.int64))

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        state += 2 * random.integers(state.shape, 2) - 1
        reward = tf.cast(state > 18, tf.float32) - tf.cast(state < 0, tf.float32)
        return tf.clip_by_value(state, 0, 18), reward, reward != 0


class Baird(TensorEnv):
    """Section 11.2. The dashed action leads to one of six states, and the solid one to the seventh.

    Nothing is ever paid, so every true value is 0. It observes the book's eight features.
    """

    observation_space, action_space = spaces.Box(0, 2, (8,)), spaces.Discrete(2)
    SOLID = 1
    FEATURES = np.column_stack([np.diag([2] * 6 + [1]), [1] * 6 + [2]]).astype(np.float32)

    def reset(self, n: int, random: Random) -> Tensor:
        return random.integers([n], 7)

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        state = tf.where(
            action == self.SOLID, tf.constant(6, tf.int64), random.integers(state.shape, 6)
        )
        return state, tf.zeros(state.shape), tf.zeros(state.shape, tf.bool)

    def observe(self, state: Tensor) -> Tensor:
        return tf.gather(self.FEATURES, state)
