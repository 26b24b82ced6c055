"""Stands in for the environment of an agent that has only data."""

from typing import Any, Self

from gymnasium import Space
from optree import tree_map

from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.spaces import space_from_data, space_to_data, zeros
from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random


class Data(TensorEnv):
    """It has the spaces alone, and is never played."""

    def __init__(self, observation_space: Space, action_space: Space, masks: int) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.masks = masks  # their width, or 0

    def reset(self, n: int, random: Random) -> Tensor:
        return tf.zeros([n])

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        return state, state, state == 0

    def observe(self, state: Tensor) -> Nest:
        return tree_map(tf.constant, zeros(self.observation_space, state.shape[0]))

    def info(self, state: Tensor) -> dict[str, Tensor]:
        return {"action_mask": tf.ones([state.shape[0], self.masks], tf.bool)} if self.masks else {}

    def to_data(self) -> dict[str, Any]:
        """For a checkpoint, which can then be loaded with no `env`."""
        both = self.observation_space, self.action_space
        return {"spaces": [*map(space_to_data, both)], "masks": self.masks}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        seen, actions = map(space_from_data, data["spaces"])
        return cls(seen, actions, data["masks"])
