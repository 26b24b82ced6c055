import numpy as np


def weighted_rewards(terms, weights):
    return terms @ weights


def lap_value(rewards, gamma):
    one_lap = sum(gamma**k * reward for k, reward in enumerate(rewards))
    return one_lap / (1 - gamma ** len(rewards))


def shaping_bonuses(potentials, gamma):
    potentials = np.asarray(potentials)
    return gamma * potentials[1:] - potentials[:-1]
