"""Predicts something of each step from its state, by models that did not see its episode."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.optimize import nnls
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from rlnb.estimation.logs import FOLDS, Logs, in_chunks, thinned

BOOSTING = {
    "learning_rate": 0.2,
    "max_iter": 25,
    "max_leaf_nodes": 8,
    "max_bins": 63,
    "early_stopping": False,
    "random_state": 0,
}


def cross_fitted(
    logs: Logs, more: np.ndarray, targets: np.ndarray, one_hot: bool = False
) -> np.ndarray:
    """The expected `targets`, [step, number], given the state, the time and `more` numbers.

    Some logs follow rules, which a tree fits, and some follow scores, which a line or a curve
    fits. So it blends them all, in the shares that predict best (Breiman's stacking, 1996).
    """
    fold = logs.point_fold[: len(logs)]
    more = np.column_stack([more, logs.steps.time / logs.steps.horizon])

    def inputs(rows: np.ndarray) -> np.ndarray:
        return np.hstack([logs.features(rows), more[rows]])

    fitted = []
    for k in range(FOLDS):
        rows = thinned(np.flatnonzero(fold != k))
        fitted.append(list(_fitted_models(inputs(rows), targets[rows], one_hot)))

    def predictions(rows: np.ndarray) -> np.ndarray:
        found = np.zeros((len(rows), targets.shape[1], len(fitted[0])))
        for k in np.unique(fold[rows]):
            here = fold[rows] == k
            x = inputs(rows[here])
            found[here] = np.stack([_predict(x, m, targets.shape[1]) for m in fitted[k]], -1)
        return found

    everything = np.arange(len(logs))
    sample = thinned(everything)
    each = predictions(sample)
    shares, _ = nnls(each.reshape(-1, each.shape[-1]), targets[sample].ravel())
    if len(sample) == len(logs):
        return each @ shares
    return np.concatenate([predictions(rows) @ shares for rows in in_chunks(everything)])


def cross_fitted_odds(logs: Logs, more: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """The log-odds of an event, by boosted trees, which seek out where it never happens."""
    fold, odds = logs.point_fold[: len(logs)], np.zeros(len(logs))
    more = np.column_stack([more, logs.steps.time])
    for k in range(FOLDS):
        rows = thinned(np.flatnonzero(fold != k))
        if happened[rows].all() or not happened[rows].any():
            continue
        model = HistGradientBoostingClassifier(**BOOSTING)
        model.fit(np.hstack([logs.features(rows), more[rows]]), happened[rows])
        for rows in in_chunks(np.flatnonzero(fold == k)):
            odds[rows] = model.decision_function(np.hstack([logs.features(rows), more[rows]]))
    return odds


def _fitted_models(x: np.ndarray, y: np.ndarray, one_hot: bool) -> Iterator[BaseEstimator]:
    for leaves in 4, 16, 64:
        tree = DecisionTreeRegressor(max_leaf_nodes=leaves, min_samples_leaf=10, random_state=0)
        yield tree.fit(x, y)
    bumps = Nystroem(
        gamma=0.5 / (x.var(0).sum() or 1), n_components=min(60, len(x)), random_state=0
    )
    yield make_pipeline(bumps, Ridge(0.1)).fit(x, y)
    if not one_hot or len(np.unique(y.argmax(1))) < 2:
        yield Ridge().fit(x, y)
        return
    with warnings.catch_warnings():  # a rough fit only gets a smaller share
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = LogisticRegression(C=0.3, max_iter=50).fit(x, y.argmax(1))
    yield model


def _predict(x: np.ndarray, model: BaseEstimator, width: int) -> np.ndarray:
    if not isinstance(model, LogisticRegression):
        return model.predict(x).reshape(len(x), width)
    chances = np.zeros((len(x), width))
    chances[:, model.classes_] = model.predict_proba(x)
    return chances
