import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlnb.backend.frameworks import tf
from rlnb.maths.returns import discounted_sum, generalized_advantages, n_step_returns, v_trace


def column(*values):
    return tf.constant(values, tf.float32)[:, None]


def flat(tensor):
    return tensor.numpy().ravel().tolist()


# Three episodes: one terminates, one is truncated, and one is still going.
REWARD, VALUE, NEXT_VALUE = column(1, 2, 3, 4, 5), column(1, 1, 2, 2, 4), column(1, 99, 2, 8, 16)
TERMINATED, TRUNCATED = column(0, 1, 0, 0, 0), column(0, 0, 0, 1, 0)


def test_by_hand():
    assert flat(discounted_sum(column(1, 2, 4), column(0.5, 0.5, 0.5))) == [3, 4, 4]
    assert flat(n_step_returns(REWARD, NEXT_VALUE, TERMINATED, TRUNCATED, 0.5)) == [2, 2, 7, 8, 13]
    # The TD errors are 0.5, 1, 2, 6 and 9.
    advantages = generalized_advantages(REWARD, VALUE, NEXT_VALUE, TERMINATED, TRUNCATED, 0.5, 0.5)
    assert flat(advantages) == [0.75, 1, 3.5, 6, 9]


@given(st.integers(0, 999), st.integers(1, 8), st.floats(0, 1, width=32))
def test_gae_runs_from_the_td_error_to_the_return(seed, length, gamma):
    rng = np.random.default_rng(seed)
    reward, last_value = rng.normal(size=(2, length, 3)).astype("f4")
    values = rng.normal(size=(length + 1, 3)).astype("f4")
    ending = rng.integers(0, 5, (length, 3))
    ends = (ending == 0).astype("f4"), (ending == 1).astype("f4")
    value, next_value = values[:-1], np.where(ending < 2, last_value, values[1:])

    def gae(gae_lambda):
        return generalized_advantages(reward, value, next_value, *ends, gamma, gae_lambda)

    td_error = reward + gamma * (1 - ends[0]) * next_value - value
    np.testing.assert_allclose(gae(0.0), td_error, atol=1e-5)
    np.testing.assert_allclose(
        gae(1.0), n_step_returns(reward, next_value, *ends, gamma) - value, atol=1e-5
    )


def test_shapes_must_match():
    with pytest.raises(ValueError, match="value has shape"):
        generalized_advantages(REWARD, VALUE[..., None], NEXT_VALUE, TERMINATED, TRUNCATED, 1, 1)


def test_v_trace_by_hand():
    reward, value, next_value = column(1, 2, 3), column(4, 5, 6), column(5, 6, 8)
    no, ratio = tf.zeros([3, 1]), tf.constant([[0.5], [3.0], [0.25]])
    # δ = −0.5, 0 and 1, and ρ = 0.5, 1 and 0.25.
    advantages = v_trace(reward, value, next_value, no, no, 0.5, 1.0, ratio)
    np.testing.assert_allclose(advantages[:, 0], [0.5 * (-0.5 + 0.5 * 0.125), 0.125, 0.25])
    ends = tf.constant([[0.0], [1.0], [0.0]]), tf.constant([[1.0], [0.0], [0.0]])
    with_no_lag = v_trace(reward, value, next_value, *ends, 0.9, 0.8, no + 1)
    usual = generalized_advantages(reward, value, next_value, *ends, 0.9, 0.8)
    np.testing.assert_allclose(with_no_lag, usual, rtol=1e-6)
