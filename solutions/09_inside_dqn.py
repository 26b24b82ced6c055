import numpy as np


def double_q_value(next_q, next_q_target):
    return next_q_target[np.arange(len(next_q)), next_q.argmax(axis=1)]


def dueling_q(value, advantage):
    return value[:, None] + advantage - advantage.mean(axis=1, keepdims=True)
