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

_REACH = 2.6  # of the neighbourhood of a continuous action, before it is scaled


class Ratios(NamedTuple):
    values: np.ndarray
    untried: np.ndarray  # by step: the chance that the policy does what the logs never try there
    fitted: bool  # whether the logging policy had to be fitted
    agreement: float  # the share of the logged actions that the policy would take, or nearly
    fault: str = ""  # what is wrong with the logged probabilities

    def of(self, rows: np.ndarray) -> "Ratios":
        return self._replace(values=self.values[rows], untried=self.untried[rows])


def find_ratios(logs: Logs, choices: np.ndarray, random: np.random.Generator) -> Ratios:
    choices = choices[: len(logs)]
    found = _discrete(logs, choices, random) if logs.discrete else _continuous(logs, choices)
    return found if found.fitted else _checked(found)


def _checked(ratios: Ratios) -> Ratios:
    """True probabilities give ratios that average 1, less the chance of an untried action."""
    accounted = ratios.values + ratios.untried
    excess, noise = accounted.mean() - 1, accounted.std() / np.sqrt(len(accounted))
    if ratios.values.mean() - 1 > 0.05 + 4 * noise:
        return ratios._replace(
            fault="The logged probabilities cannot be right: the policy's actions are "
            f"{ratios.values.mean():.2f} times as common in the logs as they imply. Each must be "
            "the chance of the action that was taken. To have them fitted, leave them out."
        )
    overlooked = max(-excess - 3 * noise, 0)
    return ratios._replace(untried=np.minimum(ratios.untried + overlooked, 1))


def _discrete(logs: Logs, policy: np.ndarray, random: np.random.Generator) -> Ratios:
    rows, count = np.arange(len(logs)), policy.shape[1]
    taken = logs.action[:, None] == np.arange(count)
    # A new policy often resembles the old one, so its choices help to predict those in the logs.
    scores = cross_fitted(logs, policy, taken.astype(np.float32), one_hot=True)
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
    return Ratios(_over(chance, logging), untried, logs.probability is None, float(chance.mean()))


def _continuous(logs: Logs, draws: np.ndarray) -> Ratios:
    """No logged action is exactly the policy's, so near ones count (Kallus and Zhou 2018)."""
    assert logs.action_bounds is not None
    middle, size = logs.action.mean(0), logs.action.std(0) + 1e-6
    action, scaled = (logs.action - middle) / size, (draws - middle) / size
    usual = cross_fitted(logs, scaled.mean(1), action)
    exploration = (action - usual).std(0) + 1e-4
    # Scott's rule, by which the neighbourhood narrows as the logs grow.
    reach = _REACH * exploration * len(logs) ** (-1 / (4 + action.shape[1]))
    is_near = (np.abs(scaled - action[:, None]) <= reach).all(-1)
    near = is_near.mean(1)

    def gaussian_chance(at: np.ndarray) -> np.ndarray:
        """Of an action near each draw, if the logging policy's noise were Gaussian."""
        above, below = (
            special.ndtr((at + x - usual[:, None]) / exploration) for x in (reach, -reach)
        )
        return (above - below).prod(-1)

    guess = gaussian_chance(scaled)
    low, high = logs.action_bounds
    # A clipped action has no density. A table's bounds are those of its rows, so some lie on them.
    on_bounds = ((logs.action <= low) | (logs.action >= high)).any(1).sum()
    fitted = logs.probability is None or on_bounds > 2 * action.shape[1] + 0.001 * len(logs)
    if fitted:
        more = np.column_stack([guess.mean(1), scaled.mean(1)])
        chance = _calibrated(cross_fitted(logs, more, near[:, None])[:, 0], near)
        ratios, first_ratios = _over(near, chance), _over(is_near[:, 0], chance)
    else:
        half = reach * size
        sides = np.minimum(draws + half, high) - np.maximum(draws - half, low)
        volumes = np.maximum(sides, half).prod(-1)  # beyond a bound, it is not made up for
        each = is_near / (volumes * np.reshape(logs.probability, (-1, 1)))
        ratios, first_ratios = each.mean(1), each[:, 0]

    familiarity = cross_fitted_odds(
        logs, np.column_stack([guess[:, 0], scaled[:, 0]]), is_near[:, 0]
    )
    return Ratios(
        ratios, untried_steps(first_ratios, familiarity), bool(fitted), float(near.mean())
    )


def _calibrated(
    scores: np.ndarray, outcomes: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """The mean outcome among steps with like scores, so that the ratios average 1 among them."""
    if weights is not None and not weights.any():
        return np.zeros(len(scores))
    isotonic = IsotonicRegression(out_of_bounds="clip")
    return isotonic.fit(scores, outcomes.astype(float), weights).predict(scores)


def _over(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    # Below this, nothing was seen that a ratio could be made from.
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 1e-9)
