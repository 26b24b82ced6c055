import numpy as np


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def log_policy_gradient(chances, action):
    return (np.arange(len(chances)) == action) - chances
