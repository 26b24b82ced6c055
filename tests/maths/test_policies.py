from math import e, log, pi

import numpy as np
import pytest

from rlnb import maths
from rlnb.backend.frameworks import tf
from rlnb.maths.distributions import Categorical, Gaussian
from rlnb.maths.losses import clipped_surrogate, policy_gradient, standardized
from rlnb.maths.random import Random


def test_categorical_with_a_mask():
    policy = Categorical(tf.math.log([[1.0, 3.0, 50.0]]), tf.constant([[True, True, False]]))
    assert policy.probabilities().numpy()[0] == pytest.approx([0.25, 0.75, 0])
    assert policy.log_prob(tf.constant([0])).numpy() == pytest.approx(log(0.25))
    assert policy.entropy().numpy() == pytest.approx(-0.25 * log(0.25) - 0.75 * log(0.75))
    assert policy.mode().numpy() == 1
    assert {policy.sample(Random(key)).numpy()[0] for key in range(40)} == {0, 1}


def test_gaussian():
    policy = Gaussian(tf.tile([[1.0, -1.0]], [20_000, 1]), tf.math.log([1.0, 2.0]))
    log_prob = policy.log_prob(tf.constant([2.0, 3.0])).numpy()  # 1 and 2 deviations out
    assert log_prob == pytest.approx(-0.5 - 2 - log(2) - log(2 * pi))
    assert policy.entropy().numpy() == pytest.approx(log(2) + log(2 * pi * e))
    sample = policy.sample(Random(0)).numpy()
    np.testing.assert_allclose([sample.mean(0), sample.std(0)], [[1, -1], [1, 2]], atol=0.04)


def test_the_surrogate_stops_pushing_only_in_the_wanted_direction():
    ratio, advantage = tf.constant([1.5, 0.5, 1.5, 0.5]), tf.constant([2.0, 2.0, -2.0, -2.0])
    with tf.GradientTape() as tape:
        tape.watch(ratio)
        loss = clipped_surrogate(ratio, advantage, 0.2)
    assert loss.numpy() == pytest.approx([-2.4, -1, 3, 1.6])
    assert tape.gradient(loss, ratio).numpy().tolist() == [0, -2, 2, 0]
    assert policy_gradient(-ratio, advantage).numpy().tolist() == [3, 1, -3, -1]


def test_standardising_ignores_padding():
    values = tf.constant([1.0, 3.0, 99.0])
    assert standardized(values, tf.constant([1.0, 1.0, 0.0])).numpy()[:2] == pytest.approx([-1, 1])
    assert standardized(values, tf.constant([0.0, 1.0, 0.0])).numpy()[1] == 3


def test_a_gaussian_with_a_spread_for_each_state_keeps_its_rows():
    policy = maths.Gaussian(tf.zeros([2, 3]), tf.constant([[0.0] * 3, [1.0] * 3]))
    assert policy.log_prob(tf.zeros([2, 3])).numpy() == pytest.approx([-2.7568, -5.7568], abs=1e-4)
    assert policy.entropy().numpy() == pytest.approx([4.2568, 7.2568], abs=1e-4)


def test_pick_keeps_the_axes_after_the_actions():
    values, action = tf.reshape(tf.range(8.0), (2, 2, 2)), tf.constant([0, 1], tf.int64)
    assert maths.pick(values, action).numpy().tolist() == [[0, 1], [6, 7]]
