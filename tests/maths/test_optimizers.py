import numpy as np
import pytest

import rlnb
from rlnb.backend.frameworks import keras, tf
from rlnb.maths.optimizers import clip_by_norm

PAIRS = [
    (rlnb.SGD(), lambda: keras.optimizers.SGD(0.1)),
    (rlnb.SGD(momentum=0.9), lambda: keras.optimizers.SGD(0.1, momentum=0.9)),
    (rlnb.Adam(), lambda: keras.optimizers.Adam(0.1)),
    (rlnb.RMSprop(epsilon=0.1), lambda: keras.optimizers.RMSprop(0.1, rho=0.99, epsilon=0.1)),
    (rlnb.Adadelta(), lambda: keras.optimizers.Adadelta(0.1)),
]


@pytest.mark.parametrize(("rule", "make_reference"), PAIRS, ids=[repr(p[0]) for p in PAIRS])
def test_steps_equal_those_of_keras(rule, make_reference):
    ours, theirs = tf.Variable(tf.zeros([2, 3])), keras.Variable(np.zeros((2, 3), "f4"))
    reference = make_reference()

    class OneVariable(rlnb.QLearning):
        def build(self):
            self.descent = rlnb.Descent(self, ours)

    agent = OneVariable("rlnb/Bandit-v0", optimizer=rule, learning_rate=0.1, max_grad_norm=1e30)
    for gradient in np.random.default_rng(0).normal(size=(10, 6)).astype("f4"):
        agent.descent.apply(tf.constant(gradient), {"loss": 0.0})
        reference.apply([tf.constant(gradient.reshape(2, 3))], [theirs])
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-4, atol=1e-6)


def test_clipping_keeps_the_direction():
    clipped, norm = clip_by_norm(tf.constant([3.0, 4.0]), 1.0)
    assert [*clipped.numpy(), float(norm)] == pytest.approx([0.6, 0.8, 5])
    assert clip_by_norm(tf.constant([3.0, 4.0]), 9.0)[0].numpy().tolist() == [3, 4]


def test_an_impossible_decay_is_refused():
    with pytest.raises(ValueError, match="beta_1"):
        rlnb.Adam(beta_1=1.0)
