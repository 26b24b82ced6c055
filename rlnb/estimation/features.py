"""Features of a state, on which a linear model can fit a smooth function."""

from collections.abc import Callable

import numpy as np
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem

from rlnb.estimation.logs import Logs, thinned

Basis = Callable[[np.ndarray], np.ndarray]  # from some points to their features

_CONSTANT = 30.0  # large, so that a ridge hardly shrinks the mean


def smooth_basis(logs: Logs, size: int) -> Basis:
    """Up to `size` features: a constant, the state's own numbers, and Gaussian bumps."""
    sample = logs.features(thinned(np.arange(len(logs)))).astype(float)
    width, spread = sample.shape[1], sample.var(0).sum()
    parts: list[Callable[[np.ndarray], np.ndarray]] = [lambda x: np.full((len(x), 1), _CONSTANT)]
    linear = min(width, size - 1, len(sample)) if spread else 0
    if linear:
        parts.append(PCA(linear, svd_solver="covariance_eigh").fit(sample).transform)
    if linear and (bumps := min(size - 1 - linear, len(logs.states), len(sample))):
        kernel = Nystroem(gamma=1 / spread, n_components=bumps, random_state=0).fit(sample)
        parts.append(lambda x: 3 * kernel.transform(x))

    def basis(points: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(logs.state[points], return_inverse=True)
        states = logs.states[distinct].astype(float)
        return np.hstack([part(states) for part in parts])[places]

    return basis


def ridge(gram: np.ndarray, moments: np.ndarray, penalty: float) -> np.ndarray:
    """The weights w that minimise |Xw − y|² + penalty |w|², from XᵀX and Xᵀy."""
    return np.linalg.solve(gram + penalty * np.eye(len(gram)), moments)
