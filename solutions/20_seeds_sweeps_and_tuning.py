import numpy as np


def interquartile_mean(scores):
    quarter = len(scores) // 4
    return np.sort(scores)[quarter:-quarter].mean()


def chance_to_beat(a, b):
    return np.mean(a[:, None] > b) + np.mean(a[:, None] == b) / 2
