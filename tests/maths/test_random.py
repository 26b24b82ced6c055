import numpy as np
import pytest

from rlnb.backend.frameworks import tf
from rlnb.maths.random import Prefilled, Random


def test_matches_the_published_splitmix64_sequence():
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    random = Random(1234567)
    assert [*random._next(2).numpy(), *random._next(1).numpy()] == expected


def test_eager_and_compiled_draws_agree():
    def draw(key):
        random = Random(key).at(7)
        return random.integers([50], 10), random.uniform([50]), random.permutation(50)

    key = tf.constant(3, tf.int64)
    for eager, compiled in zip(draw(key), tf.function(draw, jit_compile=True)(key), strict=True):
        np.testing.assert_array_equal(eager, compiled)


def test_distributions():
    random, n = Random(0), 100_000
    uniform, normal = random.uniform([n], 2.0, 4.0).numpy(), random.normal([n]).numpy()
    assert 2 <= uniform.min() < uniform.max() <= 4
    assert [uniform.mean(), uniform.var()] == pytest.approx([3, 1 / 3], abs=0.01)
    assert [normal.mean(), normal.var(), (normal**4).mean() / 3] == pytest.approx(
        [0, 1, 1], abs=0.03
    )
    assert np.bincount(random.integers([n], 4)) / n == pytest.approx([0.25] * 4, abs=0.01)
    logits = tf.tile(tf.math.log([[0.1, 0.2, 0.7]]), [n, 1])
    assert np.bincount(random.categorical(logits)) / n == pytest.approx([0.1, 0.2, 0.7], abs=0.01)
    assert sorted(random.permutation(20).numpy()) == list(range(20))


def test_streams_and_neighbouring_keys_are_uncorrelated():
    streams = [Random(0), Random(1), Random(0).at(0), Random(0).at(1), Random(0).at(0).at(0)]
    correlations = np.corrcoef([stream.uniform([20_000]) for stream in streams])
    assert np.abs(correlations - np.eye(5)).max() < 0.03


def test_a_prefilled_stream_goes_on_when_its_supply_runs_out():
    random = Prefilled(tf.constant(np.random.PCG64(0).random_raw(5)))
    draws = np.concatenate([random.uniform([3]) for _ in range(4)])
    assert len(set(draws)) == 12
