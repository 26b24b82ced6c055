import tensorflow as tf


def probability_ratio(log_prob, old_log_prob):
    return tf.exp(log_prob - old_log_prob)


def clipped_loss(ratio, advantage, clip_range):
    clipped = tf.clip_by_value(ratio, 1 - clip_range, 1 + clip_range)
    return -tf.minimum(ratio * advantage, clipped * advantage)
