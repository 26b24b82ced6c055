"""Tiny tasks with exact answers. Each needs one more idea to be right than those before it."""

from abc import abstractmethod

from gymnasium import spaces

from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random
from rlnb.runtime.backend import Nest, Tensor, tf


class Probe(TensorEnv):
    """Observes (cue, time). The cue is −1 or 1, drawn anew for each episode; time counts from 0."""

    observation_space = spaces.Box(-1, 5, (2,))
    action_space = spaces.Discrete(2)
    max_episode_steps = 5
    length = 1  # the task terminates after this many steps

    @abstractmethod
    def reward(self, cue: Tensor, time: Tensor, action: Tensor) -> Tensor: ...

    def reset(self, n: int, random: Random) -> Nest:
        return tf.where(random.uniform([n]) < 0.5, -1.0, 1.0), tf.zeros([n])

    def step(self, state: Nest, action: Tensor, random: Random) -> tuple[Nest, Tensor, Tensor]:
        cue, time = state
        return (cue, time + 1), self.reward(cue, time, action), time + 1 == self.length

    def observe(self, state: Nest) -> Tensor:
        return tf.stack(state, axis=1)


class ConstantValue(Probe):
    """One step that pays 1. V = 1."""

    def reward(self, cue: Tensor, time: Tensor, action: Tensor) -> Tensor:
        return tf.ones_like(cue)


class ObservedValue(Probe):
    """One step that pays the cue. V = cue."""

    def reward(self, cue: Tensor, time: Tensor, action: Tensor) -> Tensor:
        return cue


class Discounting(Probe):
    """Three steps, of which the last pays 1. V = γ², γ, 1."""

    length = 3

    def reward(self, cue: Tensor, time: Tensor, action: Tensor) -> Tensor:
        return tf.where(time == 2, 1.0, 0.0)


class ActionChoice(Probe):
    """One step. Action 1 pays the cue and action 0 its opposite. The best policy earns 1."""

    def reward(self, cue: Tensor, time: Tensor, action: Tensor) -> Tensor:
        return tf.where(action == 1, cue, -cue)


class Truncation(ConstantValue):
    """Pays 1 for ever, but is cut off every 5 steps. Time is hidden. V = 1 / (1 − γ)."""

    length = -1

    def observe(self, state: Nest) -> Tensor:
        return tf.stack([state[0], tf.zeros_like(state[1])], axis=1)


class Recall(ActionChoice):
    """The cue shows only at first, and the choice comes 3 steps later. Memory earns 1, else 0."""

    length = 4

    def reward(self, cue: Tensor, time: Tensor, action: Tensor) -> Tensor:
        return tf.where(time == 3, super().reward(cue, time, action), 0.0)

    def observe(self, state: Nest) -> Tensor:
        cue, time = state
        return tf.stack([tf.where(time == 0, cue, 0.0), time], axis=1)
