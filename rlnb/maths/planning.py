"""Exact values of a small task whose rules are known (Sutton and Barto 2018, chapter 4).

`moves[s, a, s']` is the chance of going on in s', so a row adds up to less than 1 where the episode
may end. `rewards[s, a]` is the expected reward.
"""

from dataclasses import dataclass

import numpy as np

_TOLERANCE, _MOST_SWEEPS = 1e-10, 200_000


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    q: np.ndarray  # [state, action]
    sweeps: list[np.ndarray]  # the values after each sweep, or each policy's

    @property
    def values(self) -> np.ndarray:
        return self.q.max(1)

    @property
    def policy(self) -> np.ndarray:
        return self.q.argmax(1)

    def __repr__(self) -> str:
        return f"<Exact values of {len(self.q)} states, after {len(self.sweeps)} sweeps>"


def value_iteration(moves: np.ndarray, rewards: np.ndarray, gamma: float) -> Solution:
    """V ← max (r + γ E V(s')) for every state at once, until nothing changes."""
    values, sweeps = np.zeros(len(rewards)), []
    for _ in range(_MOST_SWEEPS):
        q = rewards + gamma * moves @ values
        change, values = np.abs(q.max(1) - values).max(), q.max(1)
        sweeps.append(values)
        if change < _TOLERANCE:
            return Solution(q, sweeps)
    raise ValueError(f"The values do not settle with gamma={gamma}: use a lower one.")


def policy_values(
    moves: np.ndarray, rewards: np.ndarray, gamma: float, policy: np.ndarray
) -> np.ndarray:
    """Solves V = r + γ E V(s') for a policy that gives each action's chance: [state, action]."""
    system = np.eye(len(rewards)) - gamma * np.einsum("sa,sat->st", policy, moves)
    if np.linalg.cond(system) > 1e12:
        raise ValueError("With gamma=1, a policy that may never finish has no value: use less.")
    return np.linalg.solve(system, (policy * rewards).sum(1))


def policy_iteration(moves: np.ndarray, rewards: np.ndarray, gamma: float) -> Solution:
    """From the random policy: find its values, act greedily on them, and repeat."""
    policy, sweeps = np.full(rewards.shape, 1 / rewards.shape[1]), []
    while True:
        sweeps.append(policy_values(moves, rewards, gamma, policy))
        q = rewards + gamma * moves @ sweeps[-1]
        if (q.max(1) - sweeps[-1]).max() < 1e-9 * (1 + np.abs(q).max()):
            return Solution(q, sweeps)
        best = q >= q.max(1, keepdims=True) - _TOLERANCE
        policy = best / best.sum(1, keepdims=True)
