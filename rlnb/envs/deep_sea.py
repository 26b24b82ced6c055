"""Deep sea (Osband et al. 2019): a treasure that random actions almost never find."""

import numpy as np
from gymnasium import spaces

from rlnb.backend.checks import Number, check_argument
from rlnb.backend.frameworks import Tensor, tf
from rlnb.envs.tensor_env import TensorEnv, Verdict
from rlnb.maths.random import Random


class DeepSea(TensorEnv):
    """A diver sinks one row a step through a `size` × `size` grid, from its top left corner.

    Each step is to the left, which is free, or to the right, which costs 0.01 / size. Which of the
    two actions means right differs from cell to cell, as drawn by `layout`. Going right at every
    step earns 1 at the end, so the best return is 0.99. It observes its cell, numbered row by row.
    """

    action_space = spaces.Discrete(2)
    render_fps = 6

    def __init__(self, size: int = 20, layout: int = 0) -> None:
        self.size = self.max_episode_steps = check_argument("size", size, Number(1, 200, True))
        self.layout = check_argument("layout", layout, Number(whole=True))
        self.observation_space = spaces.Discrete(self.size**2)
        self._preset = "rlnb/DeepSea-v0"

    @property
    def means_right(self) -> np.ndarray:
        """For each cell, the action that goes right."""
        return np.random.default_rng(self.layout).integers(2, size=self.size**2)

    def reset(self, n: int, random: Random) -> Tensor:
        return tf.zeros([n], tf.int64)

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        row, column, last = state // self.size, state % self.size, self.size - 1
        right = action == tf.gather(self.means_right, state)
        reward = tf.where(right, tf.where(column == last, 1.0, 0.0) - 0.01 / self.size, 0.0)
        column = tf.where(right, tf.minimum(column + 1, last), tf.maximum(column - 1, 0))
        return tf.minimum(row + 1, last) * self.size + column, reward, row == last

    def verdict(self, state: np.ndarray, terminated: bool, rewards: np.ndarray) -> Verdict:
        if rewards[-1] > 0:
            return True, "You went right at every step, and found the treasure."
        if not terminated:
            return False, "Time ran out before you reached the bottom."
        step = 1 + np.argmax(rewards == 0)  # only going left is free
        return False, f"You went left at step {step}, and the treasure needs right at every step."

    def render(self, state: np.ndarray) -> np.ndarray:
        depth = np.linspace(0, 1, self.size)[:, None, None]
        sea = np.tile((1 - depth) * [190, 225, 245] + depth * [20, 50, 100], (1, self.size, 1))
        sea[-1, -1], sea[divmod(int(state), self.size)] = (255, 205, 40), (230, 70, 60)
        return sea.astype(np.uint8)
