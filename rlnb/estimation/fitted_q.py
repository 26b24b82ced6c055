"""Fitted Q evaluation (Le et al. 2019), with a table, with smooth features and with trees.

From the last time back to the first:  fit Qₜ(s, a) to r + γ Vₜ₊₁(s′),  where Vₜ = E_π Qₜ.
So the time that is left is part of the state. No model judges an episode that it was fitted to.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor

from rlnb.estimation.features import ridge, smooth_basis
from rlnb.estimation.logs import FOLDS, Logs, in_chunks, thinned
from rlnb.estimation.regression import BOOSTING

_FEATURES = 450  # of a state and an action together
_PENALTIES = 3.0, 30.0, 300.0
_LONGEST_FOR_TREES = 10  # they are fitted afresh for each time


class Values(NamedTuple):
    q: np.ndarray  # by step
    v: np.ndarray  # by point


def candidates(logs: Logs, choices: np.ndarray, gamma: float) -> Iterator[Values]:
    """The fits of each model that suits these logs."""
    if logs.discrete:
        yield _by_table(logs, choices, gamma)
    yield from _by_features(logs, choices, gamma)
    if logs.steps.horizon <= _LONGEST_FOR_TREES:
        yield _by_trees(logs, choices, gamma)


def _showing_dynamics(logs: Logs) -> np.ndarray:
    """The steps for a model that serves all times. The last time's do not show what follows."""
    return np.flatnonzero(logs.steps.time < max(logs.steps.horizon - 1, 1))


def _by_table(logs: Logs, policy: np.ndarray, gamma: float) -> Values:
    points, count = policy.shape
    groups = logs.groups(around=np.arange(len(logs)))
    size = (groups.max() + 1) * count
    pair = groups[: len(logs)] * count + logs.action
    point, action = np.nonzero(policy)
    places = point, groups[point] * count + action
    expectation = sparse.csr_array((policy[point, action], places), (points, size))  # V from Q

    values = Values(np.zeros(len(logs)), np.zeros(points))
    usable = _showing_dynamics(logs)
    for k in range(FOLDS):
        rows = usable[logs.point_fold[usable] != k]
        visits = np.bincount(pair[rows], minlength=size)
        rewards = np.bincount(pair[rows], logs.reward[rows], size)
        rows = rows[logs.following[rows] >= 0]
        places = pair[rows], logs.following[rows]
        transitions = sparse.csr_array((np.ones(len(rows)), places), (size, points)) @ expectation

        q = np.zeros(size)
        for judged in _backwards(logs, k):
            totals = rewards + gamma * (transitions @ q)
            q = np.where(
                visits, totals / np.maximum(visits, 1), totals.sum() / max(visits.sum(), 1)
            )
            values.v[judged] = expectation[judged] @ q
            judged = judged[judged < len(logs)]
            values.q[judged] = q[pair[judged]]
    return values


def _backwards(logs: Logs, fold: int) -> list[np.ndarray]:
    """The points of one fold at each time, from the last time to the first."""
    points = np.flatnonzero(logs.point_fold == fold)
    ends = np.cumsum(np.bincount(logs.time[points], minlength=logs.steps.horizon))
    return np.split(points[np.argsort(logs.time[points], kind="stable")], ends[:-1])[::-1]


def _by_features(logs: Logs, choices: np.ndarray, gamma: float) -> Iterator[Values]:
    """Q is linear in products of a state's and an action's features, so a step back in time is a
    product with one small matrix, however many rows there are.
    """
    taken, expected = _action_features(logs, choices)
    basis = smooth_basis(logs, max(_FEATURES // taken.shape[1], 1))

    def features(points: np.ndarray, of_action: np.ndarray) -> np.ndarray:
        return (of_action[points, :, None] * basis(points)[:, None]).reshape(len(points), -1)

    # For each fold: XᵀX, and Xᵀ times the reward and the next point's features.
    size = features(np.arange(1), taken).shape[1]
    grams, moments = np.zeros((FOLDS, size, size)), np.zeros((FOLDS, size, 1 + size))
    usable = thinned(_showing_dynamics(logs))
    for k in range(FOLDS):
        for rows in in_chunks(usable[logs.point_fold[usable] == k]):
            x, following = features(rows, taken), logs.following[rows]
            grams[k] += x.T @ x
            moments[k, :, 0] += x.T @ logs.reward[rows]
            if (goes_on := following >= 0).any():
                moments[k, :, 1:] += x[goes_on].T @ features(following[goes_on], expected)

    q, v = np.zeros((len(_PENALTIES), len(logs))), np.zeros((len(_PENALTIES), len(logs.state)))
    for k in range(FOLDS):
        others = grams.sum(0) - grams[k], moments.sum(0) - moments[k]
        weights = [_iterated(ridge(*others, x), logs.steps.horizon, gamma) for x in _PENALTIES]
        for points in in_chunks(np.flatnonzero(logs.point_fold == k)):
            shape = len(points), taken.shape[1], -1
            state, is_step = basis(points), points < len(logs)
            for i, by_time in enumerate(weights):
                by_action = np.einsum(
                    "pas,ps->pa", by_time[logs.time[points]].reshape(shape), state
                )
                v[i, points] = (by_action * expected[points]).sum(1)
                q[i, points[is_step]] = (by_action[is_step] * taken[points[is_step]]).sum(1)
    for fit in zip(q, v, strict=True):
        yield _within_reach(logs, Values(*fit), gamma)


def _action_features(logs: Logs, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of each logged action, and their mean under the policy at each point."""
    if logs.discrete:
        taken, expected = (logs.action[:, None] == np.arange(choices.shape[1])) / 2, choices / 2
    else:
        # Measured from the policy's own action, so that V is not found by extrapolating.
        own, size = choices.mean(1), logs.action_size
        taken = _shapes((logs.action - own[: len(logs)]) / size)
        expected = _shapes((choices - own[:, None]) / size).mean(1)
    # The constant lets the actions share what they have in common.
    return np.insert(taken, 0, 1, axis=1), np.insert(expected, 0, 1, axis=1)


def _shapes(x: np.ndarray) -> np.ndarray:
    """A slope, a valley and a step."""
    return np.concatenate([x / 2, np.hypot(1, x) - 1, np.tanh(x)], axis=-1)


def _iterated(solution: np.ndarray, horizon: int, gamma: float) -> np.ndarray:
    """The weights of Q at each time, given those that fit the reward and the next features."""
    reward, transition = solution[:, 0], np.ascontiguousarray(solution[:, 1:])
    weights = np.zeros((horizon + 1, len(reward)))
    for t in reversed(range(horizon)):
        # Unlike a table, a linear fit can grow without end.
        weights[t] = np.clip(reward + gamma * transition @ weights[t + 1], -1e100, 1e100)
    return weights


def _within_reach(logs: Logs, values: Values, gamma: float) -> Values:
    """No value is beyond what the logged rewards could add up to in the time that is left."""
    left = np.cumsum(gamma ** np.arange(logs.steps.horizon))[::-1][logs.time]
    least, most = logs.reward.min(), logs.reward.max()
    low, high = np.minimum(least, least * left), np.maximum(most, most * left)
    return Values(values.q.clip(low[: len(logs)], high[: len(logs)]), values.v.clip(low, high))


def _by_trees(logs: Logs, choices: np.ndarray, gamma: float) -> Values:
    values = Values(np.zeros(len(logs)), np.zeros(len(logs.state)))
    for k in range(FOLDS):
        v = np.zeros(len(logs.state))  # by this fold's models, at every point
        for t in reversed(range(logs.steps.horizon)):
            points = np.flatnonzero(logs.time == t)
            now = points[points < len(logs)]
            rows, judged = thinned(now[logs.point_fold[now] != k]), now[logs.point_fold[now] == k]
            if not len(rows):
                continue
            targets = logs.reward[rows] + gamma * logs.next_values(v, rows)
            model = HistGradientBoostingRegressor(**BOOSTING)
            model.fit(_with_action(logs, rows, logs.action[rows]), targets)
            v[points] = _expected(model, logs, points, choices[points])
            if len(judged):
                values.q[judged] = model.predict(_with_action(logs, judged, logs.action[judged]))
        values.v[logs.point_fold == k] = v[logs.point_fold == k]
    return values


def _with_action(logs: Logs, points: np.ndarray, action: np.ndarray) -> np.ndarray:
    return np.column_stack([logs.features(points), action])


def _expected(
    model: HistGradientBoostingRegressor, logs: Logs, points: np.ndarray, choices: np.ndarray
) -> np.ndarray:
    """V at these points: the model's Q, averaged over the policy's choices."""
    if not logs.discrete:
        draws = choices.swapaxes(0, 1)
        return np.mean([model.predict(_with_action(logs, points, x)) for x in draws], 0)
    v = np.zeros(len(points))
    for action in np.flatnonzero(choices.any(0)):
        some = np.flatnonzero(choices[:, action])
        q = model.predict(_with_action(logs, points[some], np.full(len(some), action)))
        v[some] += choices[some, action] * q
    return v
