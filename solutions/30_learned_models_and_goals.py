import numpy as np


def disagreement(predictions):
    return predictions.std(axis=0)


def elite_fit(plans, returns, n_elites):
    elites = plans[np.argsort(returns)[-n_elites:]]
    return elites.mean(axis=0), elites.std(axis=0)


def goal_rewards(achieved, goal):
    reached = (achieved == goal).all(axis=1)
    return np.where(reached, 0.0, -1.0)
