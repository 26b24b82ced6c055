import numpy as np


def epsilon_greedy(q, epsilon):
    return epsilon / len(q) + (1 - epsilon) * (np.arange(len(q)) == q.argmax())


def epsilon_greedy_sharing_ties(q, epsilon):
    """Also right, with other numbers."""
    return epsilon / len(q) + (1 - epsilon) * (q == q.max()) / (q == q.max()).sum()


def sarsa_update(q, reward, next_q, next_action, rate, gamma):
    return q + rate * (reward + gamma * next_q[next_action] - q)


def q_learning_update(q, reward, next_q, rate, gamma):
    return q + rate * (reward + gamma * next_q.max() - q)
