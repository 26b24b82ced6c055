"""Users' Keras models that several tests share. Two have checkpoints among the fixtures."""

import numpy as np

from rlnb.backend.frameworks import keras

layers = keras.layers


def adapted(mean, width=4, spread=1.0):
    layer = layers.Normalization()
    layer.adapt(np.random.default_rng(0).normal(mean, spread, (64, width)).astype("f4"))
    return layer


def frozen_attention(*_):
    """For CartPole. Only the last layer's bias is trainable."""
    x = keras.Input((4,))
    tokens = layers.Reshape((2, 2))(adapted(3.0)(x))
    attended = layers.MultiHeadAttention(1, 2)(tokens, tokens)
    encoder = keras.Model(x, layers.Flatten()(attended), name="encoder")
    encoder.trainable = False
    model = keras.Sequential([keras.Input((4,)), encoder, layers.Dense(2, name="head")])
    model.get_layer("head").kernel.trainable = False
    return model


def tanh_actor(*_):
    """For Pendulum."""
    return keras.Sequential([keras.Input((3,)), layers.Dense(1, "tanh")])
