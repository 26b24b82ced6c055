"""Many independent runs of a tabular algorithm, as one agent.

Each environment adds its own number to its observations. So it has a part of the table to itself,
and learns just as it would alone.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.core import Figures, Nest, Random, Rollout, Tensor, tf, variable
from rlnb.envs.tensor_env import TensorEnv

# Of the agent and the episodes' lengths so far: a number for each run, wanted at an episode's end.
Measure = Callable[[Any, Tensor], Tensor]
_NEVER = 10**12


class Numbered(TensorEnv):
    def __init__(self, task: TensorEnv, runs: int) -> None:
        self.task, self.runs, self.action_space = task, runs, task.action_space
        self.observation_space = spaces.Tuple([spaces.Discrete(runs), task.observation_space])

    def reset(self, n: int, random: Random) -> Nest:
        return tf.range(n, dtype=tf.int64) % self.runs, self.task.reset(n, random)

    def step(self, state: Nest, action: Tensor, random: Random) -> tuple[Nest, Tensor, Tensor]:
        after, reward, terminated = self.task.step(state[1], action, random)
        return (state[0], after), reward, terminated

    def observe(self, state: Nest) -> Nest:
        return state[0], self.task.observe(state[1])

    def info(self, state: Nest) -> dict[str, Tensor]:
        return self.task.info(state[1])


class _Measuring:
    """Adds up a measure of each run's first, second... episode."""

    config: Any
    measure: Any
    episodes: int

    def build(self) -> None:
        super().build()  # type: ignore[misc]
        self.finished, self.length = (variable([0] * self.config.n_envs) for _ in range(2))
        self.totals = variable([0.0] * (self.episodes + 1))  # the last takes what is not wanted

    def update(self, rollout: Rollout, random: Random) -> Figures:
        figures = super().update(rollout, random)  # type: ignore[misc]
        ended, length = rollout.terminated[0] > 0, self.length + 1
        place = tf.where(ended, tf.minimum(self.finished, self.episodes), self.episodes)
        measured = tf.cast(type(self).measure(self, length), tf.float32)
        self.totals.scatter_nd_add(place[:, None], measured)
        self.finished.assign_add(tf.cast(ended, tf.int64))
        self.length.assign(tf.where(ended, 0 * length, length))
        return figures


@functools.cache
def _measuring(cls: type, measure: Measure, episodes: int) -> type:
    return type(cls.__name__, (_Measuring, cls), {"measure": measure, "episodes": episodes})


def mean_by_episode(
    cls: type, task: TensorEnv, runs: int, episodes: int, measure: Measure, **settings: Any
) -> np.ndarray:
    """The measure at the end of each episode, averaged over the runs. NaN if one diverges."""
    quiet = {"log_every": _NEVER, "callback_every": min(300 * runs, 30_000), "loop": "compiled"}
    made = _measuring(cls, measure, episodes)
    with made(Numbered(task, runs), n_envs=runs, **quiet, **settings) as agent:
        try:
            agent.learn(
                _NEVER, callback=lambda _: min(agent.finished.numpy()) < episodes, display=False
            )
        except FloatingPointError:
            return np.full(episodes, np.nan)
        return agent.totals.numpy()[:-1] / runs
