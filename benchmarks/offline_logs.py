"""Logs of poor and mixed policies, and the score of a policy, for rlnb and its peers alike.

A policy takes a batch of observations, and gives their actions.
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from sklearn.datasets import load_digits

Policy = Callable[[np.ndarray], np.ndarray]
Logs = dict[str, Any]  # the keywords of `ReplayMemory.from_arrays`
FIELDS = "observation", "action", "reward", "next_observation", "terminated", "truncated"
DIGITS = "digits"
TASKS = "CartPole-v1", "Pendulum-v1", DIGITS
STEPS = 20_000
_LOGGED_PICTURES = 1200  # the other 597 are for the score


def spaces_of(task: str) -> tuple[gym.Space, gym.Space]:
    if task == DIGITS:
        return gym.spaces.Box(0, 16, (64,)), gym.spaces.Discrete(10)
    env = gym.make(task)
    return env.observation_space, env.action_space


def swing_up(seen: np.ndarray) -> float:
    """For Pendulum: pump energy in, and hold the pole once it is near the top."""
    cos, sin, speed = seen
    energy = speed**2 / 2 + 15 * (cos - 1)
    holding = -10 * np.arctan2(sin, cos) - 2 * speed
    pumping = -energy * speed if abs(speed) > 0.05 else 2
    return np.clip(holding if cos > 0.9 else pumping, -2, 2)


def logs(task: str, seed: int) -> Logs:
    """CartPole: random actions. Pendulum: one episode in five by a noisy rule, the rest random."""
    random = np.random.default_rng(seed)
    if task == DIGITS:
        return _guessed_digits(random)
    env = gym.make(task)
    env.action_space.seed(seed)
    seen, _ = env.reset(seed=seed)
    rows, episodes = [], 0
    for _ in range(STEPS):
        action = env.action_space.sample()
        if task == "Pendulum-v1" and episodes % 5 == 0:
            action = np.clip([swing_up(seen) + random.normal(0, 0.5)], -2, 2).astype(np.float32)
        then, reward, terminated, truncated, _ = env.step(action)
        rows.append((seen, action, reward, then, terminated, truncated))
        episodes += terminated or truncated
        seen = env.reset()[0] if terminated or truncated else then
    return dict(zip(FIELDS, map(np.array, zip(*rows, strict=True)), strict=True))


def _guessed_digits(random: np.random.Generator) -> Logs:
    """One decision a row. Half the guesses are random, and half follow the picture's ink."""
    pictures, labels = load_digits(return_X_y=True)
    rows = random.integers(_LOGGED_PICTURES, size=STEPS)
    seen = pictures[rows].astype(np.float32)
    by_ink = np.clip((seen.sum(axis=1) - 250) // 13, 0, 9).astype(int)
    action = np.where(random.random(STEPS) < 0.5, by_ink, random.integers(10, size=STEPS))
    ends = np.ones(STEPS, bool)
    reward = (action == labels[rows]).astype(np.float32)
    return dict(zip(FIELDS, (seen, action, reward, seen, ends, ~ends), strict=True))


def logged_score(logs: Logs) -> float:
    """The mean reward of the logs' own episodes."""
    return float(logs["reward"].sum() / np.count_nonzero(logs["terminated"] | logs["truncated"]))


def score(task: str, policy: Policy, episodes: int = 50) -> float:
    """The mean reward of an episode, from the same starts for every policy."""
    if task == DIGITS:
        pictures, labels = (x[_LOGGED_PICTURES:] for x in load_digits(return_X_y=True))
        return float(np.mean(policy(pictures.astype(np.float32)) == labels))
    envs = gym.make_vec(task, episodes, vectorization_mode="sync")
    seen, _ = envs.reset(seed=10_000)
    totals, playing = np.zeros(episodes), np.ones(episodes, bool)
    while playing.any():
        seen, reward, terminated, truncated, _ = envs.step(policy(seen))
        totals += reward * playing
        playing &= ~(terminated | truncated)
    return float(totals.mean())
