"""Runs each estimator, chooses the one to believe, and says if none can be."""

from typing import NamedTuple

import numpy as np

from rlnb.estimation import fitted_q
from rlnb.estimation.features import group_means, ridge, smooth_basis
from rlnb.estimation.logs import Logs
from rlnb.estimation.ratios import Ratios, find_ratios
from rlnb.maths import off_policy
from rlnb.maths.intervals import Estimate
from rlnb.maths.off_policy import Smoother, Steps, Weights

FITTED_Q = "fitted Q evaluation"
SAMPLING = "weighted importance sampling"
ROBUST = "doubly robust"
MARGINAL = "doubly robust, marginal weights"

FEWEST_EPISODES = 30  # real or effective, for an interval to mean what it says
UNKNOWN = Estimate(np.nan, -np.inf, np.inf)
_PLENTY = 100  # effective episodes
_MOST_UNTRIED = 0.25  # of the policy's episodes


class Evidence(NamedTuple):
    """What the logs hold for one policy, with a row for each step of the episodes that count."""

    rows: np.ndarray  # in the logs
    ratios: np.ndarray
    untried: np.ndarray
    first_values: np.ndarray  # [model, episode]
    td_errors: np.ndarray  # [model, step]
    fitted: bool
    agreement: float


class Method(NamedTuple):
    estimate: Estimate
    difference: Estimate  # from the logging policy
    effective_episodes: float
    untried: float  # the chance that an episode of the policy's meets an untried action
    refusal: str  # why it cannot be believed, if so


class Findings(NamedTuple):
    methods: dict[str, Method]
    chosen: str
    logging: Estimate
    weights: np.ndarray  # the chosen method's, by step
    episodes: int
    fitted: bool
    agreement: float
