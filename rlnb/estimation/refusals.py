"""How well the logs support an estimate, and why they cannot, if so."""

from typing import NamedTuple, Self

import numpy as np

from rlnb.estimation.ratios import Ratios
from rlnb.maths import off_policy
from rlnb.maths.off_policy import Steps, Weights

FEWEST_EPISODES = 30  # real or effective, for an interval to mean what it says
_FEWEST_STEPS = 200  # effective ones
_MOST_UNTRIED = 0.25  # of the policy's episodes
_RARE = 0.02  # so few of the logged episodes reach a time that it is hardly a time limit
_MOST_OUTLASTING = 0.1  # of the policy's episodes


class Support(NamedTuple):
    """What one estimator's weights say of the logs."""

    effective_episodes: float
    untried: float  # the chance that an episode of the policy's does what the logs never try
    outlasting: float  # the chance that it lasts longer than nearly all that were logged
    collapsed: bool  # whether the weights rest on too few steps for an interval
    weights: np.ndarray  # by step

    @classmethod
    def of(cls, steps: Steps, weights: Weights, ratios: Ratios, gamma: float) -> Self:
        # Where an episode may meet one at every step, the meetings add up to more than the chance.
        meetings = weights.state * ratios.untried / steps.episodes
        at_each_time = np.minimum(np.bincount(steps.time, meetings), 1)
        untried = max(1 - np.prod(1 - at_each_time), weights.lost)

        rare = np.flatnonzero(np.bincount(steps.time) <= max(_RARE * steps.episodes, 1))
        outlasting = gamma ** rare[0] * weights.going[rare[0]] if len(rare) else 0.0
        effective = off_policy.effective_episodes(steps, weights, gamma)
        collapsed = effective < FEWEST_EPISODES
        if weights.marginal and effective >= FEWEST_EPISODES / 3:
            # These fall on other episodes at each time, so many steps make up for few episodes.
            collapsed &= weights.step.sum() ** 2 < _FEWEST_STEPS * (weights.step**2).sum()
        return cls(effective, float(untried), float(outlasting), bool(collapsed), weights.step)

    def unknown_share(self, episodes: int) -> float:
        """How many of the policy's episodes may return anything, as a share.

        They are those that meet an untried action, at the top of that share's own interval, and
        one more effective episode, which keeps a few lucky ones from looking certain.
        """
        error = np.sqrt(self.untried * (1 - self.untried) / episodes)
        return float(self.untried + 2 * error + 1 / self.effective_episodes)


def refusal_of(
    support: Support, ratios: Ratios, returns: np.ndarray, horizon_is_known: bool
) -> str:
    """Why an estimate cannot be believed, as a sentence. It is empty if it can."""
    if ratios.fault:
        return ratios.fault
    if ratios.untried.mean() > _MOST_UNTRIED:
        return (
            f"In {ratios.untried.mean():.0%} of the logged steps, the policy would take an action "
            "that the logs never try in such a state. Logs must vary their actions to tell what "
            "another policy would earn."
        )
    if support.collapsed:
        return (
            "The policy strays so far from the logs that the weights collapse onto a few episodes. "
            "It takes more episodes, or a policy nearer to the logging one. If the episodes are "
            "long, a short horizon= asks about their first steps."
        )
    if support.untried > _MOST_UNTRIED:
        return (
            f"About {support.untried:.0%} of the policy's episodes would come to a state in which "
            "no logged episode does as it would."
        )
    if support.outlasting > _MOST_OUTLASTING and not horizon_is_known:
        return (
            f"About {support.outlasting:.0%} of the policy's episodes would outlast nearly all "
            "that were logged. To estimate the return of an episode's first steps, give horizon=."
        )
    if not np.ptp(returns):
        return "Every logged episode has the same return, so nothing shows what would change it."
    return ""
