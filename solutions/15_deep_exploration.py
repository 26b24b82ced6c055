import tensorflow as tf


def count_bonus(visits):
    return 1 / tf.sqrt(visits + 0.01)


def novelty(prediction, target):
    return tf.reduce_mean((prediction - target) ** 2, axis=1)
