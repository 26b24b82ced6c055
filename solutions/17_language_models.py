import tensorflow as tf


def group_advantages(rewards):
    mean = tf.reduce_mean(rewards, axis=1, keepdims=True)
    return (rewards - mean) / (tf.math.reduce_std(rewards, axis=1, keepdims=True) + 0.0001)


def preference_loss(better, worse):
    return -tf.math.log(tf.sigmoid(better - worse))
