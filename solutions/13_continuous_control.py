import tensorflow as tf


def cautious_value(next_q1, next_q2):
    return tf.minimum(next_q1, next_q2)


def soft_target(reward, next_value, next_log_prob, terminated, alpha, gamma):
    return reward + gamma * (1 - terminated) * (next_value - alpha * next_log_prob)
