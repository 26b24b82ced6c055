"""The interface of a task written in TensorFlow, which can be compiled together with the agent."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from gymnasium import Space

from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.maths.random import Random

# Whether the player has won, or None if there is no winning or losing; and a sentence on why.
Verdict = tuple[bool | None, str]


class TensorEnv(ABC):
    """Many copies of a task at once, as functions of a state.

    The state is a tensor, or a tuple or dict of them, with one row for each copy. The methods keep
    nothing on `self` and take all their chance from `random`. The loop does the rest: it counts
    steps, truncates at `max_episode_steps`, and resets the rows whose episodes have ended.
    """

    observation_space: Space
    action_space: Space
    max_episode_steps: int | None = None
    render_fps: float = 10
    action_names: Sequence[str] | None = None  # for the views
    observation_names: Sequence[str] | None = None  # of its numbers, for recorded steps

    @abstractmethod
    def reset(self, n: int, random: Random) -> Nest:
        """The states at the start of `n` new episodes."""

    @abstractmethod
    def step(self, state: Nest, action: Tensor, random: Random) -> tuple[Nest, Tensor, Tensor]:
        """The next state, the reward [n], and whether the episode has terminated [n]."""

    def next_episode(self, state: Nest, random: Random) -> Nest:
        """The states that start the episodes after these. By default, nothing runs on."""
        return self.reset(tf.nest.flatten(state)[0].shape[0], random)

    def observe(self, state: Nest) -> Nest:
        """What the agent sees of the state. By default, all of it."""
        return state

    def info(self, state: Nest) -> dict[str, Tensor]:
        """Facts beside the observation. "action_mask" [n, actions] limits the agent's choice."""
        return {}

    def measures(self, state: Nest) -> dict[str, float]:
        """Scores for `evaluate` to report, from one copy's last state, given as NumPy values."""
        return {}

    def verdict(self, state: Nest, terminated: bool, rewards: np.ndarray) -> Verdict | None:
        """For `play`: whether an episode was won, and why. By default, the task does not say.

        It gets one copy's last state as NumPy values, and the reward of each step. An episode that
        has not `terminated` was cut off at the time limit.
        """
        return None

    def render(self, state: Nest) -> np.ndarray | None:
        """An RGB picture, [height, width, 3] bytes, of one copy's state, given as NumPy values."""
        return None
