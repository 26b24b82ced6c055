import tensorflow as tf


def td_errors(reward, value, next_value, terminated, gamma):
    return reward + gamma * (1 - terminated) * next_value - value


def gae(errors, ended, gamma, lam):
    advantages, later = [], 0.0
    for t in reversed(range(errors.shape[0])):
        later = errors[t] + gamma * lam * (1 - ended[t]) * later
        advantages.append(later)
    return tf.stack(advantages[::-1])


def actor_loss(log_prob, advantage):
    return -advantage * log_prob
