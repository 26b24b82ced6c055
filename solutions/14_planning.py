import numpy as np


def planned(q, steps, rate, gamma):
    for state, action, reward, next_state in steps:
        q[state, action] += rate * (reward + gamma * q[next_state].max() - q[state, action])
    return q


def tree_choice(totals, visits, c):
    return np.argmax(totals / visits + c * np.sqrt(np.log(visits.sum()) / visits))
