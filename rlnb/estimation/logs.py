"""Logged episodes as the plain arrays that the estimators work on."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from rlnb.maths.off_policy import Steps

FOLDS = 3
_MOST_ROWS_TO_FIT = 60_000
_ROWS_IN_A_STATE = 10
_ROWS_IN_A_CLUSTER = 60
_FEWEST_AROUND = 15  # of the steps that a cluster is formed round, on average
_MOST_CLUSTERS = 500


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
        """Whether states recur often enough for each to be learned about by itself."""
        return _ROWS_IN_A_STATE * len(self.states) <= len(self)

    def groups(self, around: np.ndarray) -> np.ndarray:
        """By point: the number of its state, or if they seldom recur, of a cluster of states.

        Each cluster has some of the steps `around`.
        """
        if self.tabular or not len(around):
            return self.state
        sample = self.features(thinned(around))
        count = min(len(self) // _ROWS_IN_A_CLUSTER, len(sample) // _FEWEST_AROUND, _MOST_CLUSTERS)
        count = max(count, 1)
        with warnings.catch_warnings():  # that some clusters are alike
            warnings.simplefilter("ignore", ConvergenceWarning)
            clusters = KMeans(count, init="random", n_init=1, max_iter=8, random_state=0).fit(
                sample
            )
        return clusters.predict(self.states).astype(np.int64)[self.state]

    @cached_property
    def action_size(self) -> np.ndarray:
        """For a Box: the standard deviation of each number of the logged actions, if it varies."""
        spread = self.action.std(0)
        return np.where(spread > 0, spread, 1e-3 * np.abs(self.action[0]) + 1e-9)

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

    def of_episodes(self, chosen: np.ndarray) -> "Logs":
        """The logs of some episodes alone, given a flag for each."""
        rows = chosen[self.steps.episode]
        time = self.steps.time[rows]
        return replace(
            self,
            steps=Steps(np.cumsum(time == 0) - 1, time, self.steps.cut[rows]),
            state=self.state[np.append(rows, rows[self.steps.cut])],
            action=self.action[rows],
            reward=self.reward[rows],
            probability=None if self.probability is None else self.probability[rows],
            fold=self.fold[chosen],
        )

    def next_values(self, values: np.ndarray, rows: np.ndarray, at_end: int = 0) -> np.ndarray:
        """Given a value for each point: that of where each of these steps led."""
        following = self.following[rows]
        return np.where(following < 0, at_end, values[following])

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
