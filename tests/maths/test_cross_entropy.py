"""The cross-entropy method's maths, against numbers worked by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rlnb.backend.frameworks import tf
from rlnb.maths.cross_entropy import CategoricalPlans, GaussianPlans, drifting, elite_weights


def floats(values, *shape):
    return tf.reshape(tf.constant(values, tf.float32), shape)


@pytest.mark.parametrize(
    ("returns", "share", "weights"),
    [
        ([1, 5, -2, 3], 0.5, [0, 0.5, 0, 0.5]),
        ([1, 5, -2, 3], 0.0, [0, 1, 0, 0]),
        ([1, 5, -2, 3], 1.0, [0.25] * 4),
        ([2, 7, 2, 2], 0.5, [0.5, 0.5, 0, 0]),
        ([np.nan, -9, np.nan, -8], 0.5, [0, 0.5, 0, 0.5]),
    ],
)
def test_the_elites_share_the_weight(returns, share, weights):
    assert_allclose(elite_weights(floats(returns, 1, 4), share), [weights])


def test_each_search_has_its_own_elites():
    assert_allclose(elite_weights(floats([1, 2, 9, 8], 2, 2), 0.5), [[0, 1], [1, 0]])


@pytest.mark.parametrize(
    ("correlation", "wanted"), [(0.0, [1, 2, -1]), (0.6, [1, 2.2, 0.52]), (1.0, [1, 1, 1])]
)
def test_noise_drifts(correlation, wanted):
    # 0.6 × 1 + 0.8 × 2 = 2.2, and 0.6 × 2.2 − 0.8 × 1 = 0.52.
    noise = drifting(floats([1, 2, -1], 1, 3, 1), tf.constant(correlation))
    assert_allclose(np.ravel(noise), wanted, atol=1e-6)


def test_gaussian_plans_stay_in_bounds_and_move_to_the_elites():
    plans = GaussianPlans(floats([0.2], 1, 1, 1), floats([0.4], 1, 1, 1))
    candidates = plans.sample(floats([-1, 0.5, 3], 3, 1, 1))
    assert_allclose(np.ravel(candidates), [-0.2, 0.4, 1.0], atol=1e-6)
    # The elites are 0.4 and 1, which is 0.7 ± 0.3.
    mean, std = plans.refit(candidates, floats([0, 0.5, 0.5], 1, 3), 0.5)
    assert_allclose(np.ravel([mean, std]), [0.45, 0.35], atol=1e-6)


def test_categorical_plans_follow_their_chances_and_move_to_the_elites():
    plans = CategoricalPlans(floats([0.2, 0.5, 0.3], 1, 1, 3))
    # These stand at 0.16, 0.5, 0.69 and 0.84 of the way, and the borders at 0.2 and 0.7.
    candidates = plans.sample(floats([-1, 0, 0.5, 1], 4, 1, 1))
    assert np.argmax(candidates, -1).ravel().tolist() == [0, 1, 1, 2]
    refitted = plans.refit(candidates, floats([0.5, 0, 0, 0.5], 1, 4), 0.5)
    assert_allclose(np.ravel(refitted.chances), [0.35, 0.25, 0.4], atol=1e-6)
    assert np.ravel(refitted.mode()).tolist() == [0, 0, 1]
