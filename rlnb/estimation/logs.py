"""Logged episodes as the plain arrays that the estimators work on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlnb.maths.off_policy import Steps

FOLDS = 3
_MOST_ROWS_TO_FIT = 60_000


@dataclass(frozen=True)
class Logs:
    """A *point* is a state in which the policy would act. The first points are the steps' own.
    After those comes one for each episode that was cut, which is the state that it had reached.
    """

    steps: Steps
    states: np.ndarray  # [distinct state, number], each number of about 1 in size
    state: np.ndarray  # by point: which of those it is
    action: np.ndarray  # numbered from 0, or [step, number] for a Box
    reward: np.ndarray
    probability: np.ndarray | None  # of the action under the logging policy, or its density
    action_bounds: tuple[np.ndarray, np.ndarray] | None  # None for Discrete actions
    fold: np.ndarray  # by episode: a model that judges one fold is fitted to the others

    def __len__(self) -> int:
        return len(self.reward)

    @property
    def discrete(self) -> bool:
        return self.action_bounds is None

    @property
    def tabular(self) -> bool:
        """Whether states recur often enough for a table of them to be worth fitting."""
        return 10 * len(self.states) <= len(self)

    @cached_property
    def horizon(self) -> int:
        return int(self.steps.time.max()) + 1

    @cached_property
    def time(self) -> np.ndarray:
        """By point."""
        return np.append(self.steps.time, self.steps.time[self.steps.cut] + 1)

    @cached_property
    def point_fold(self) -> np.ndarray:
        return self.fold[np.append(self.steps.episode, self.steps.episode[self.steps.cut])]

    @cached_property
    def following(self) -> np.ndarray:
        """By step: the point that it led to, or −1 if its episode was over."""
        following = np.where(self.steps.is_last, -1, np.arange(len(self)) + 1)
        following[self.steps.cut] = np.arange(len(self), len(self.state))
        return following

    def next_values(self, values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Given a value for each point: that of where each of these steps led, or else 0."""
        following = self.following[rows]
        return np.where(following < 0, 0, values[following])

    def features(self, points: np.ndarray | slice) -> np.ndarray:
        return self.states[self.state[points]]


def thinned(rows: np.ndarray) -> np.ndarray:
    """As many of these rows as a model needs. They are the same ones at each call."""
    if len(rows) <= _MOST_ROWS_TO_FIT:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS_TO_FIT, replace=False))


def in_chunks(rows: np.ndarray) -> list[np.ndarray]:
    """So that the features of a million rows are never held at once."""
    return [rows[start : start + 10_000] for start in range(0, len(rows), 10_000)]
