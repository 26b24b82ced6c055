"""Plays episodes without learning."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlnb.envs.interface import Envs, Outcome, Percept
from rlnb.runtime.backend import Nest

ENDLESS = 10_000  # where an episode is cut if its task has no time limit
Player = Callable[[Percept, Nest], tuple[np.ndarray, Nest]]  # the state starts as None


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """The total reward, unclipped and undiscounted, and the length of each episode played."""

    rewards: np.ndarray
    lengths: np.ndarray
    deterministic: bool
    epsilon: float
    cut: int  # how many episodes were stopped because they did not end

    @property
    def mean(self) -> float:
        return float(self.rewards.mean())

    @property
    def std(self) -> float:
        return float(self.rewards.std())

    @property
    def reward_per_step(self) -> float:
        return float(self.rewards.sum() / self.lengths.sum())

    def __repr__(self) -> str:
        how = "greedy" if self.deterministic else "sampled"
        how += f", ε = {self.epsilon:g}" if self.epsilon else ""
        cut = f"; {self.cut} did not end and were cut off" if self.cut else ""
        return (
            f"Reward {self.mean:.5g} ± {self.std:.3g} over {len(self.rewards)} episodes ({how}), "
            f"mean length {self.lengths.mean():.5g}{cut}"
        )


def play(
    envs: Envs, player: Player, seed: int, limit: int
) -> Iterator[tuple[Outcome | None, np.ndarray]]:
    """Play one episode in each environment, for at most `limit` steps.

    Yields once at the start and after each step: the outcome, and which episodes it belongs to.
    """
    percept, state = envs.reset(seed), None
    playing = np.ones(envs.n, bool)
    yield None, playing
    for _ in range(limit):
        action, state = player(percept, state)
        outcome, percept = envs.step(action)
        yield outcome, playing
        playing = playing & ~(outcome.terminated | outcome.truncated)
        if not playing.any():
            return


def play_episodes(
    envs: Envs,
    player: Player,
    seeds: np.random.Generator,
    episodes: float,
    steps: float,
    limit: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rewards, lengths and whether each was cut, until there are enough episodes or steps.

    Episodes count in the order they started. Taking the first to finish would favour short ones.
    """
    results: list[tuple[Any, ...]] = []
    while len(results) < episodes and steps > 0:
        rewards, lengths = np.zeros(envs.n), np.zeros(envs.n, np.int64)
        ended = np.zeros(envs.n, bool)
        for outcome, playing in play(envs, player, int(seeds.integers(2**31)), limit):
            if outcome is not None:
                rewards += np.where(playing, outcome.reward, 0)
                lengths += playing
                ended |= outcome.terminated | outcome.truncated
        for result in zip(rewards, lengths, ~ended, strict=True):
            if len(results) < episodes and steps > 0:
                results.append(result)
                steps -= result[1]
    rewards, lengths, cut = map(np.array, zip(*results, strict=True))
    return rewards, lengths, cut


def warn_of_cut(count: int) -> None:
    warnings.warn(
        f"{count} episode(s) had not ended after {ENDLESS:,} steps and were cut off there. "
        "To give the task a time limit, set max_episode_steps.",
        stacklevel=4,
    )
