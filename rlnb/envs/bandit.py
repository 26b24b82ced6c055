"""A many-armed bandit: one state, one step, and nothing to learn but what each action pays."""

import math
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from rlnb.backend.checks import Number, check_argument
from rlnb.backend.frameworks import Tensor, tf
from rlnb.envs.names import REGRET
from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random

TEN_ARMS = 0.2, -0.8, 1.0, 0.5, 1.5, -1.3, -0.2, -1.0, 0.8, -0.5


class Bandit(TensorEnv):
    """Arm a pays `means[a]` plus normal noise. Each pull is an episode.

    Its state is 0 before the pull, and 1 + the arm after it.
    """

    observation_space = spaces.Discrete(1)
    max_episode_steps = 1

    def __init__(self, means: Sequence[float] = TEN_ARMS, std: float = 1.0) -> None:
        if np.ndim(means) != 1 or not len(means):
            raise ValueError(f"means must be a list with a number for each arm; got {means!r}.")
        self.means = np.array([check_argument("Each mean", m, Number(-math.inf)) for m in means])
        self.std = check_argument("std", std, Number())
        self.action_space = spaces.Discrete(len(means))
        self._preset = "rlnb/Bandit-v0"

    def reset(self, n: int, random: Random) -> Tensor:
        return tf.zeros([n], tf.int64)

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        mean = tf.gather(np.array(self.means, np.float32), action)
        reward = mean + self.std * random.normal(action.shape)
        return tf.cast(action, tf.int64) + 1, reward, tf.ones(action.shape, tf.bool)

    def observe(self, state: Tensor) -> Tensor:
        return tf.zeros_like(state)

    def info(self, state: Tensor) -> dict[str, Tensor]:
        shortfalls = np.max(self.means) - np.array(self.means)
        return {REGRET: tf.gather(np.array([0, *shortfalls], np.float32), state)}
