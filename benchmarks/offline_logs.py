"""Logs of poor and mixed policies, and the scores of rules, for rlnb and its peers alike.

It needs only NumPy and Gymnasium. A policy takes a batch of observations, and gives actions.
"""

from collections.abc import Callable

import gymnasium as gym
import numpy as np

Policy = Callable[[np.ndarray], np.ndarray]
FIELDS = "observation", "action", "reward", "next_observation", "terminated", "truncated"


def swing_up(seen: np.ndarray) -> np.ndarray:
    """For Pendulum: pump energy in, and hold the pole once it is near the top."""
    cos, sin, speed = seen
    energy = speed**2 / 2 + 15 * (cos - 1)
    holding = -10 * np.arctan2(sin, cos) - 2 * speed
    pumping = -energy * speed if abs(speed) > 0.05 else 2
    return np.clip([holding if cos > 0.9 else pumping], -2, 2).astype(np.float32)


def logs(task: str, seed: int, steps: int = 20_000) -> dict[str, np.ndarray]:
    """CartPole: random actions. Pendulum: one episode in five by a noisy rule, the rest random."""
    env, random = gym.make(task), np.random.default_rng(seed)
    env.action_space.seed(seed)
    seen, _ = env.reset(seed=seed)
    rows, episodes = [], 0
    for _ in range(steps):
        action = env.action_space.sample()
        if task == "Pendulum-v1" and episodes % 5 == 0:
            action = np.clip(swing_up(seen) + random.normal(0, 0.5), -2, 2).astype(np.float32)
        then, reward, terminated, truncated, _ = env.step(action)
        rows.append((seen, action, reward, then, terminated, truncated))
        episodes += terminated or truncated
        seen = env.reset()[0] if terminated or truncated else then
    return dict(zip(FIELDS, map(np.array, zip(*rows, strict=True)), strict=True))


def score(task: str, policy: Policy, episodes: int = 30) -> float:
    """The mean reward of an episode, from the same starts for every policy."""
    envs = gym.make_vec(task, episodes, vectorization_mode="sync")
    seen, _ = envs.reset(seed=10_000)
    totals, playing = np.zeros(episodes), np.ones(episodes, bool)
    while playing.any():
        seen, reward, terminated, truncated, _ = envs.step(policy(seen))
        totals += reward * playing
        playing &= ~(terminated | truncated)
    return float(totals.mean())
