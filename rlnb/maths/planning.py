"""Exact values of a task whose rules are known (Sutton and Barto 2018, chapter 4).

`moves[s, a, s']` is the chance of going on in s', so a row adds up to less than 1 where the episode
may end. `rewards[s, a]` is the expected reward.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

_TOLERANCE, _MOST_SWEEPS = 1e-10, 200_000
_LONGEST_EPISODE = 1e12  # in expected steps. Any more is an endless one, and a rounding error.


@dataclass(frozen=True, eq=False)
class Moves:
    """`moves[s, a, s']` without its zeros, which in a large task are nearly all of it.

    Being sent back to a start is kept apart, as it may link many states to many.
    """

    chances: sparse.csr_array  # [state × action, next state]
    restarts: np.ndarray  # [state, action]: the chance of being sent back
    starts: np.ndarray  # [next state]: where that leads

    @classmethod
    def from_dense(cls, moves: np.ndarray) -> Self:
        n = len(moves)
        return cls(sparse.csr_array(moves.reshape(-1, n)), np.zeros(moves.shape[:2]), np.zeros(n))

    def dense(self) -> np.ndarray:
        moves = self.chances.toarray().reshape(*self.restarts.shape, -1)
        for start in np.flatnonzero(self.starts):
            moves[:, :, start] += self.restarts * self.starts[start]
        return moves

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        """E V(s'), as [state, action]."""
        going_on = (self.chances @ values).reshape(self.restarts.shape)
        return going_on + self.restarts * np.sum(self.starts * values)


Sweep = tuple[np.ndarray, np.ndarray]  # values, and the Q that goes with them


class Solution:
    """Runs a method to its end. `q` is [state, action]."""

    def __init__(self, method: Callable[[], Iterator[Sweep]]) -> None:
        self._method = method
        self._count = 0
        for _, q in method():
            self.q = q
            self._count += 1

    @property
    def values(self) -> np.ndarray:
        return _highest(self.q)

    @property
    def policy(self) -> np.ndarray:
        return self.q.argmax(1)

    @functools.cached_property
    def sweeps(self) -> list[np.ndarray]:
        """The values after each sweep, or each policy's. They are large, so are found on demand."""
        return [values for values, _ in self._method()]

    def __repr__(self) -> str:
        return f"<Exact values of {len(self.q)} states, after {self._count} sweeps>"


def _highest(q: np.ndarray) -> np.ndarray:
    """As `q.max(1)`, which is ten times slower when there are few actions."""
    return functools.reduce(np.maximum, q.T)


def value_iteration(moves: Moves | np.ndarray, rewards: np.ndarray, gamma: float) -> Solution:
    """V ← max (r + γ E V(s')) for every state at once, until nothing changes."""
    return Solution(functools.partial(_value_sweeps, moves, rewards, gamma))


def _value_sweeps(moves: Moves | np.ndarray, rewards: np.ndarray, gamma: float) -> Iterator[Sweep]:
    values = np.zeros(len(rewards))
    for _ in range(_MOST_SWEEPS):
        q = rewards + gamma * (moves @ values)
        before, values = values, _highest(q)
        yield values, q
        if np.abs(values - before).max() < _TOLERANCE:
            return
    raise ValueError(f"The values do not settle with gamma={gamma}: use a lower one.")


def asynchronous_value_iteration(
    moves: Moves, rewards: np.ndarray, gamma: float, guess: np.ndarray
) -> np.ndarray:
    """The best Q, for γ < 1. It updates only the states that lead to one that changed (§4.5)."""
    n_states, n_actions = rewards.shape
    tolerance = 1e-12 * np.abs(rewards).max() / (1 - gamma)  # of the largest possible value
    leading_to = moves.chances.T.tocsr()  # [next state, state × action]
    starts = np.flatnonzero(moves.starts)
    restarting = moves.restarts.any(axis=1)

    values = guess.copy()
    stale = np.arange(n_states)
    while len(stale):
        rows = stale[:, None] * n_actions + np.arange(n_actions)
        next_values = (moves.chances[rows.ravel()] @ values).reshape(rows.shape)
        next_values += moves.restarts[stale] * np.sum(moves.starts[starts] * values[starts])
        new = _highest(rewards[stale] + gamma * next_values)
        changed = stale[np.abs(new - values[stale]) > tolerance]
        values[stale] = new

        is_stale = np.zeros(n_states, bool)
        is_stale[leading_to[changed].indices // n_actions] = True
        if moves.starts[changed].any():
            is_stale |= restarting
        stale = np.flatnonzero(is_stale)
    return rewards + gamma * (moves @ values)


def policy_values(
    moves: Moves, rewards: np.ndarray, gamma: float, policy: np.ndarray
) -> np.ndarray:
    """Solves V = r + γ E V(s') for a policy that gives each action's chance: [state, action]."""
    n_states, n_actions = policy.shape
    rows = np.arange(policy.size)
    choosing = sparse.csr_array((policy.ravel(), (rows // n_actions, rows)), dtype=float)
    restarts = (policy * moves.restarts).sum(1, keepdims=True)
    # One more unknown, the mean value of the starts, keeps the equations sparse.
    following = sparse.block_array(
        [
            [gamma * (choosing @ moves.chances), sparse.csr_array(gamma * restarts)],
            [sparse.csr_array(moves.starts[None]), None],
        ]
    )
    endless = ValueError("With gamma=1, a policy that may never finish has no value: use less.")
    try:
        system = splu((sparse.eye_array(n_states + 1) - following).tocsc())
    except RuntimeError:  # the equations have no single solution
        raise endless from None
    steps = system.solve(np.ones(n_states + 1))  # the values, if every step paid 1
    if not np.abs(steps).max() < _LONGEST_EPISODE:
        raise endless
    return system.solve(np.append((policy * rewards).sum(1), 0))[:-1]


def policy_iteration(moves: Moves, rewards: np.ndarray, gamma: float) -> Solution:
    """From the random policy: find its values, act greedily on them, and repeat."""
    return Solution(functools.partial(_policy_sweeps, moves, rewards, gamma))


def _policy_sweeps(moves: Moves, rewards: np.ndarray, gamma: float) -> Iterator[Sweep]:
    policy = np.full(rewards.shape, 1 / rewards.shape[1])
    while True:
        values = policy_values(moves, rewards, gamma, policy)
        q = rewards + gamma * (moves @ values)
        yield values, q
        if (_highest(q) - values).max() < 1e-9 * (1 + np.abs(q).max()):
            return
        best = q >= _highest(q)[:, None] - _TOLERANCE
        policy = best / best.sum(1, keepdims=True)
