"""Runs each estimator, and chooses the one to believe."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from rlnb.estimation import fitted_q
from rlnb.estimation.logs import Logs
from rlnb.estimation.ratios import Ratios, find_ratios
from rlnb.estimation.refusals import FEWEST_EPISODES, Support, refusal_of
from rlnb.maths import off_policy
from rlnb.maths.intervals import Estimate
from rlnb.maths.off_policy import Steps, Weights

FITTED_Q = "fitted Q evaluation"
SAMPLING = "weighted importance sampling"
ROBUST = "doubly robust"
MARGINAL = "doubly robust, marginal weights"

UNKNOWN = Estimate(np.nan, -np.inf, np.inf)
_PLENTY = 100  # of effective episodes
_CREDIBLE = 2  # a model's parts may have this many times the spread of the steadiest one's


class Question(NamedTuple):
    """What is to be estimated, and from which episodes."""

    choices: np.ndarray  # the policy's, at each point
    counted: np.ndarray  # by episode. The models are fitted to all, and the means are of these.
    gamma: float
    markov: bool  # whether the choices follow from the observation alone
    horizon_is_known: bool  # if not, it is only the length of the longest episode


class Method(NamedTuple):
    """What one estimator finds. If it has a `refusal`, its intervals have no ends."""

    estimate: Estimate
    difference: Estimate  # from the logging policy
    support: Support
    refusal: str
    model_value: float = np.nan  # before the weights corrected it


class Findings(NamedTuple):
    methods: dict[str, Method]  # all but fitted Q evaluation, which is the chosen one's model
    chosen: str
    logging: Estimate
    fitted: bool  # whether the logging policy was
    agreement: float

    @property
    def effective_episodes(self) -> float:
        return self.methods[self.chosen].support.effective_episodes


def compare_methods(logs: Logs, question: Question, random: np.random.Generator) -> Findings:
    if question.counted.sum() < FEWEST_EPISODES:
        return _too_few(logs.of_episodes(question.counted), question.gamma)

    ratios = find_ratios(logs, question.choices, question.counted, random)
    estimators = _Estimators(logs, question, ratios)
    methods = {SAMPLING: estimators.importance_sampling(), ROBUST: estimators.doubly_robust()}
    chosen = ROBUST
    if question.markov and logs.steps.horizon > 1:
        # Each of these assumes more than the one before, and so is used only if it has to be.
        methods[MARGINAL] = estimators.marginal(by_time=True)
        if _gives_way(methods[MARGINAL], over_all_times := estimators.marginal(by_time=False)):
            methods[MARGINAL] = over_all_times
        if _gives_way(methods[ROBUST], methods[MARGINAL]):
            chosen = MARGINAL
    logging = off_policy.mean_interval(estimators.logged)
    return Findings(methods, chosen, logging, ratios.fitted, ratios.agreement)


def _as_logged(steps: Steps, rewards: np.ndarray, gamma: float) -> np.ndarray:
    """Each episode's part in the logging policy's own return, allowing for those that are cut."""
    weights = off_policy.product_weights(steps, np.ones(len(rewards)), gamma)
    return off_policy.normalised_sums(steps, weights, rewards, gamma)


def _too_few(logs: Logs, gamma: float) -> Findings:
    steps = logs.steps
    refusal = f"It takes at least {FEWEST_EPISODES} episodes, and there are {steps.episodes}."
    support = Support(np.nan, np.nan, np.nan, collapsed=True, weights=np.zeros(0))
    logging = UNKNOWN
    if steps.episodes:
        logging = off_policy.mean_interval(_as_logged(steps, logs.reward, gamma))
    methods = {ROBUST: Method(UNKNOWN, UNKNOWN, support, refusal)}
    return Findings(methods, ROBUST, logging, fitted=False, agreement=np.nan)


def _gives_way(safer: Method, bolder: Method) -> bool:
    ours, theirs = safer.support, bolder.support
    if safer.refusal:
        return not bolder.refusal or ours.effective_episodes < theirs.effective_episodes
    is_short = ours.effective_episodes < min(_PLENTY, theirs.effective_episodes / 2)
    return not bolder.refusal and (is_short or ours.untried > theirs.untried + 0.02)


def _steadiest(fits: list[np.ndarray]) -> int:
    """Which model's parts vary least."""
    return int(np.argmin(np.var(fits, axis=1)))


def _spanning(fits: list[np.ndarray]) -> Estimate:
    """The first one's mean, with an interval that holds the interval of each."""
    each = [off_policy.mean_interval(parts) for parts in fits]
    return Estimate(each[0].value, min(x.low for x in each), max(x.high for x in each))


class _Estimators:
    """Holds the fitted models. Its own arrays are of the episodes that count."""

    def __init__(self, logs: Logs, question: Question, ratios: Ratios) -> None:
        self.question, self.gamma = question, question.gamma
        self.logs = logs.of_episodes(question.counted)
        self.steps = self.logs.steps
        rows = np.flatnonzero(question.counted[logs.steps.episode])
        starts = rows[self.steps.time == 0]
        self.rewards, self.ratios = logs.reward[rows], ratios
        self.returns = np.bincount(logs.steps.episode, self.gamma**logs.steps.time * logs.reward)

        # For each model: V(s₀) by episode, and δ = r + γV(s′) − Q(s, a) by step.
        self.models = [
            (v[starts], self.rewards + self.gamma * logs.next_values(v, rows) - q[rows])
            for q, v in fitted_q.candidates(logs, question.choices, self.gamma)
        ]
        self.products = off_policy.product_weights(self.steps, self.ratios.values, self.gamma)
        self.logged = _as_logged(self.steps, self.rewards, self.gamma)

    @cached_property
    def _groups(self) -> np.ndarray:
        """Each has steps in which the logs do as the policy would, and show what follows."""
        shows = (self.ratios.values > 0) & (self.steps.time < self.steps.horizon - 1)
        return self.logs.groups(around=np.flatnonzero(shows))

    def importance_sampling(self) -> Method:
        """Σₜ mean(wₜ rₜ)."""
        parts = off_policy.normalised_sums(self.steps, self.products, self.rewards, self.gamma)
        return self._judged([parts], self.products)

    def doubly_robust(self) -> Method:
        """mean V(s₀) + Σₜ mean(wₜ δₜ) (Thomas and Brunskill 2016)."""
        fits = [
            first + off_policy.normalised_sums(self.steps, self.products, errors, self.gamma)
            for first, errors in self.models
        ]
        best = _steadiest(fits)
        first, _ = self.models[best]
        return self._judged([fits[best]], self.products)._replace(model_value=float(first.mean()))

    def marginal(self, by_time: bool) -> Method:
        """The same with marginal weights (Kallus and Uehara 2020)."""
        logs, steps, ratios = self.logs, self.steps, self.ratios.values
        state, rows = self._groups, np.arange(len(logs))
        if by_time:
            _, state = np.unique(state * logs.steps.horizon + logs.time, return_inverse=True)
        next_state = logs.next_values(state, rows, at_end=-1)
        weights = off_policy.marginal_weights(steps, ratios, self.gamma, state[rows], next_state)
        fits = [first + off_policy.weighted_sums(steps, weights, x) for first, x in self.models]
        best = _steadiest(fits)
        first, errors = self.models[best]

        # These weights are a model too. If they were right, every model of Q would be corrected to
        # the same value. So the interval spans those of all the credible ones.
        credible = [x for x in fits if x.std() <= _CREDIBLE * fits[best].std()]
        # The models may share an error. The weights may leave as much of it as they have corrected,
        # and more if sharper ones change the value by more than chance would.
        credible.append(fits[best] + fits[best].mean() - first.mean())
        sharp = off_policy.sharpened(steps, weights, ratios)
        by_plain, by_sharp = (off_policy.weighted_sums(steps, x, errors) for x in (weights, sharp))
        change = off_policy.mean_interval(by_sharp - by_plain)
        doubt = max(change.low, -change.high, 0)
        method = self._judged([fits[best], *credible], weights, doubt)
        return method._replace(model_value=float(first.mean()))

    def _judged(self, fits: list[np.ndarray], weights: Weights, doubt: float = 0.0) -> Method:
        """Each fit is a part for each episode. The first gives the value."""
        support = Support.of(self.steps, weights, self.ratios, self.gamma)
        estimate = _spanning(fits)
        difference = _spanning([parts - self.logged for parts in fits])
        refusal = refusal_of(support, self.ratios, self.returns, self.question.horizon_is_known)
        below = above = np.inf
        if not refusal:
            unknown = support.unknown_share(self.steps.episodes)
            below = doubt + unknown * max(estimate.low - self.returns.min(), 0)
            above = doubt + unknown * max(self.returns.max() - estimate.high, 0)
        estimate, difference = (
            Estimate(x.value, float(x.low - below), float(x.high + above))
            for x in (estimate, difference)
        )
        return Method(estimate, difference, support, refusal)
