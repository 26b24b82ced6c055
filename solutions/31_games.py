import numpy as np


def negamax_value(next_values):
    return np.max(-next_values)


def puct_scores(q, prior, visits, c):
    return q + c * prior * np.sqrt(1 + visits.sum()) / (1 + visits)


def alternating_returns(length, final_value):
    returns, value = [], final_value
    for _ in range(length):
        value = -value
        returns.append(value)
    return returns[::-1]


def visit_policy(visits, temperature):
    weights = visits ** (1 / temperature)
    return weights / weights.sum()
