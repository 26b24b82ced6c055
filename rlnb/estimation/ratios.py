"""For each logged step, how much more the policy favours its action than the logging policy did.

A policy is given by its `choices` at each point: for Discrete actions their probabilities,
[point, action], and for a Box some draws, [point, draw, number].
"""

from typing import NamedTuple

import numpy as np
from scipy import special
from sklearn.isotonic import IsotonicRegression

from rlnb.estimation.logs import Logs
from rlnb.estimation.regression import cross_fitted, cross_fitted_odds
from rlnb.maths.off_policy import untried_steps

_BY_CHANCE = 1e-3  # the most that a gap in one category's actions may be likely to be luck
_REACH = 2.6  # of the neighbourhood of a continuous action, before it is scaled


class Ratios(NamedTuple):
    values: np.ndarray
    untried: np.ndarray  # by step: the chance that the policy does what the logs never try there
    fitted: bool  # whether the logging policy had to be fitted
    agreement: float  # the share of the logged actions that the policy would take, or nearly
    fault: str = ""  # what is wrong with the logged probabilities


def find_ratios(
    logs: Logs, choices: np.ndarray, counted: np.ndarray, random: np.random.Generator
) -> Ratios:
    """For the steps of the `counted` episodes. The policy may know the others' actions by heart."""
    choices, rows = choices[: len(logs)], counted[logs.steps.episode]
    if logs.discrete:
        hints, actions = choices, np.eye(choices.shape[1], dtype=np.float32)[logs.action]
    else:
        hints, actions = (_standardised(logs, x) for x in (choices.mean(1), logs.action))
    # A new policy often resembles the old one, so its choices help to predict those in the logs.
    hints = hints if counted.all() else hints[:, :0]
    usual = cross_fitted(logs, hints, actions, one_hot=logs.discrete)[rows]

    own = logs.of_episodes(counted)
    if logs.discrete:
        found = _discrete(own, choices[rows], usual, random)
    else:
        found = _continuous(own, choices[rows], _in_own_units(logs, usual))
    return found if found.fitted else _checked(found)


def _standardised(logs: Logs, actions: np.ndarray) -> np.ndarray:
    return (actions - logs.action.mean(0)) / logs.action_size


def _in_own_units(logs: Logs, actions: np.ndarray) -> np.ndarray:
    return actions * logs.action_size + logs.action.mean(0)


def _checked(ratios: Ratios) -> Ratios:
    """True probabilities give ratios that average 1, less the chance of an untried action."""
    accounted = ratios.values + ratios.untried
    excess, noise = accounted.mean() - 1, accounted.std() / np.sqrt(len(accounted))
    if (mean := ratios.values.mean()) > 1.05 + 4 * noise:
        return ratios._replace(
            fault=f"The policy's actions are {mean:.2f} times as common in the logs as their "
            "probabilities imply. Either the policy knows these very rows, or the probabilities "
            "are not those of the actions taken. To have them fitted, leave them out."
        )
    overlooked = max(-excess - 3 * noise, 0)
    return ratios._replace(untried=np.minimum(ratios.untried + overlooked, 1))


def _discrete(
    logs: Logs, policy: np.ndarray, scores: np.ndarray, random: np.random.Generator
) -> Ratios:
    """`scores` are rough probabilities of each action under the logging policy."""
    rows, count = np.arange(len(logs)), policy.shape[1]
    taken = logs.action[:, None] == np.arange(count)
    logging = logs.probability
    if logging is None:
        calibrated = [_calibrated(scores[:, a], taken[:, a], policy[:, a]) for a in range(count)]
        logging = np.stack(calibrated, 1)[rows, logs.action]
    chance = policy[rows, logs.action]

    # Coverage is judged on one draw of the policy's action for each step.
    drawn = (policy.cumsum(1)[:, :-1] <= random.random((len(logs), 1))).sum(1)
    matched = drawn == logs.action
    familiarity = cross_fitted_odds(logs, np.column_stack([drawn, scores[rows, drawn]]), matched)
    untried = untried_steps(_over(matched, logging), familiarity)
    untried |= _never_in_their_category(logs, drawn, count)
    return Ratios(_over(chance, logging), untried, logs.probability is None, float(chance.mean()))


def _never_in_their_category(logs: Logs, drawn: np.ndarray, count: int) -> np.ndarray:
    """Which steps have drawn an action that is never logged for one of their categories.

    A model would smooth over a small category. Its gap counts unless it may well be chance.
    """
    untried = np.zeros(len(logs), bool)
    usual = np.bincount(logs.action, minlength=count) / len(logs)
    for feature in logs.states.T:
        is_high = feature == feature.max()
        if not (is_high | (feature == feature.min())).all():  # so it is not one of a one-hot
            continue
        rows = np.flatnonzero(is_high[logs.state[: len(logs)]])
        never = np.bincount(logs.action[rows], minlength=count) == 0
        never &= (1 - usual) ** len(rows) < _BY_CHANCE / count
        untried[rows] |= never[drawn[rows]]
    return untried


def _continuous(logs: Logs, draws: np.ndarray, usual: np.ndarray) -> Ratios:
    """No logged action is exactly the policy's, so near ones count (Kallus and Zhou 2018).

    `usual` is the logging policy's mean action at each step.
    """
    assert logs.action_bounds is not None
    (low, high), numbers = logs.action_bounds, logs.action.shape[1]
    exploration = (logs.action - usual).std(0) + 1e-4 * logs.action_size
    # It narrows faster than by Scott's rule, so that its bias stays below the interval's width.
    reach = _REACH * exploration * logs.steps.episodes ** (-1 / (3 + numbers))
    is_near = (np.abs(draws - logs.action[:, None]) <= reach).all(-1)  # [step, draw]

    # Hints for the models: each draw, and its chance of a near action if the noise were Gaussian.
    above, below = (
        special.ndtr((draws + x - usual[:, None]) / exploration) for x in (reach, -reach)
    )
    hints = np.dstack([(above - below).prod(-1), _standardised(logs, draws)])

    # A clipped action has no density. A table's bounds are those of its rows, so some lie on them.
    on_bounds = ((logs.action <= low) | (logs.action >= high)).any(1).sum()
    density = None if on_bounds > 2 * numbers + 0.001 * len(logs) else logs.probability
    if density is None:
        scores = cross_fitted(logs, hints.mean(1), is_near.mean(1, keepdims=True))[:, 0]
        chances = _calibrated(scores, is_near.mean(1))[:, None]
    else:
        sides = np.minimum(draws + reach, high) - np.maximum(draws - reach, low)
        volumes = np.maximum(sides, reach).prod(-1)  # a draw beyond a bound gets no allowance
        chances = volumes * density[:, None]
    ratios = _over(is_near, chances)

    untried = untried_steps(ratios[:, 0], cross_fitted_odds(logs, hints[:, 0], is_near[:, 0]))
    return Ratios(ratios.mean(1), untried, density is None, float(is_near.mean()))


def _calibrated(
    scores: np.ndarray, outcomes: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """The mean outcome among steps with like scores, so that the ratios average 1 among them."""
    if weights is not None and not weights.any():
        return np.zeros(len(scores))
    isotonic = IsotonicRegression(out_of_bounds="clip")
    return isotonic.fit(scores, outcomes.astype(float), weights).predict(scores)


def _over(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """0 where nothing was seen that a ratio could be made from."""
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 1e-9)
