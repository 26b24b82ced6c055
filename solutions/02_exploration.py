import numpy as np


def updated_mean(estimate, reward, n):
    return estimate + (reward - estimate) / n


def ucb_scores(q, pulls, c):
    return q + c * np.sqrt(np.log(pulls.sum()) / pulls)
