import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.maths.actions import greedy, pick, random_action
from rlnb.maths.losses import huber, squared, weighted_mean
from rlnb.maths.random import Random
from rlnb.maths.running import RunningMoments


def test_losses():
    errors = tf.constant([-3.0, 0.5, 2.0])
    assert huber(errors).numpy().tolist() == [2.5, 0.125, 1.5]
    assert squared(errors).numpy().tolist() == [4.5, 0.125, 2.0]
    assert weighted_mean(errors, tf.constant([1.0, 0.0, 1.0])) == -0.5
    with pytest.raises(ValueError, match=r"\[3, 1\]"):
        weighted_mean(errors, errors[:, None])


def test_choosing_actions():
    values = tf.constant([[1.0, 5.0, 2.0], [3.0, 0.0, 4.0]])
    mask = tf.constant([[True, False, True], [False, False, False]])
    assert greedy(values).numpy().tolist() == [1, 2]
    assert greedy(values, mask).numpy().tolist() == [2, 2]
    assert pick(values, tf.constant([0, 2], tf.int64)).numpy().tolist() == [1, 4]
    drawn = random_action(Random(0), 4000, 3, tf.tile(mask[:1], [4000, 1]))
    assert np.bincount(drawn) / 4000 == pytest.approx([0.5, 0, 0.5], abs=0.03)


def test_linear_schedule():
    assert [rlnb.linear(1, 0.5, 10)(step) for step in (0, 5, 10, 99)] == [1, 0.75, 0.5, 0.5]
    for arguments in (1, 0, 0), (1, float("nan"), 5), ("1", 0, 5):
        with pytest.raises(ValueError, match="linear"):
            rlnb.linear(*arguments)


@given(st.lists(st.integers(1, 20), min_size=1, max_size=5))
def test_running_moments_do_not_depend_on_the_batches(sizes):
    data = np.random.default_rng(0).normal(1, 2, (sum(sizes), 2))
    moments = RunningMoments([2])
    for batch in np.split(data, np.cumsum(sizes)[:-1]):
        moments.update(np.r_[batch, [[99, 99]]], np.r_[np.ones(len(batch)), 0])
    np.testing.assert_allclose(moments.mean, data.mean(0), atol=1e-3)
    np.testing.assert_allclose(moments.variance, data.var(0), atol=1e-3)
