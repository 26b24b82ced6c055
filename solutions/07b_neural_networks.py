import numpy as np
import tensorflow as tf


def relu_layer(inputs, weights, biases):
    return np.maximum(0, inputs @ weights + biases)


def backpropagate(x, y, w, b, v):
    z = w * x + b
    h = np.maximum(0, z)
    slope_prediction = v @ h - y
    slope_z = slope_prediction * v * (z > 0)
    return slope_z * x, slope_z, slope_prediction * h


def batch_loss(outputs, targets):
    return tf.reduce_mean((outputs[:, 0] - targets) ** 2) / 2
