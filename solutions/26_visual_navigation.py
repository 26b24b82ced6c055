import numpy as np


def spl(success, shortest, taken):
    return np.mean(success * shortest / np.maximum(shortest, taken))
