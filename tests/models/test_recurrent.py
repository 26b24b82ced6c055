import numpy as np

from rlnb.backend.frameworks import keras, tf
from rlnb.models.recurrent import EpisodicLSTM


def test_it_equals_keras_within_each_episode():
    rng = np.random.default_rng(0)
    x, state = rng.normal(size=(6, 2, 3)).astype("f4"), rng.normal(size=(2, 8)).astype("f4")
    starts = np.zeros((6, 2, 1), "f4")
    starts[4] = 1
    layer = EpisodicLSTM(4)
    h, last = layer(tf.reshape(x, [12, 3]), tf.reshape(starts, [12, 1]), tf.constant(state))

    reference = keras.layers.LSTM(4, return_sequences=True, return_state=True)
    reference.build((2, 6, 3))
    reference.set_weights(layer.get_weights())
    first, *_ = reference(x[:4].swapaxes(0, 1), initial_state=tf.split(state, 2, 1))
    second, *final = reference(x[4:].swapaxes(0, 1))
    expected = np.concatenate([first, second], 1).swapaxes(0, 1)
    np.testing.assert_allclose(h.numpy().reshape(6, 2, 4), expected, atol=1e-5)
    np.testing.assert_allclose(last, np.concatenate(final, 1), atol=1e-5)
