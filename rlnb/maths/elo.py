"""Elo ratings. A lead of 400 points means an expected score of 10 to 1, where a draw is half."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit

_POINTS = 400 / np.log(10)  # for each unit of log-odds


def expected_score(lead: ArrayLike) -> np.ndarray:
    return expit(np.asarray(lead) / _POINTS)


def performance_rating(ratings: ArrayLike, scores: ArrayLike, games: int) -> float:
    """The likeliest rating of a player who has these mean scores against opponents so rated.

    One draw is added to the `games` against each, so that winning them all gives a finite rating.
    """
    ratings = np.asarray(ratings, float)
    total = ((np.asarray(scores) * games + 0.5) / (games + 1)).sum()
    reach = _POINTS * np.log(4 * games + 4)

    def surplus(rating: float) -> float:
        return expected_score(rating - ratings).sum() - total

    return float(brentq(surplus, ratings.min() - reach, ratings.max() + reach))
