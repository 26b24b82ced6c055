import numpy as np


def thompson_choice(means, counts, std, noise):
    return np.argmax(means + std / np.sqrt(counts) * noise)


def ips_estimate(reward, new_chance, old_chance):
    return np.mean(new_chance / old_chance * reward)


def doubly_robust(reward, ratio, guess_logged, guess_new):
    return np.mean(guess_new + ratio * (reward - guess_logged))


def expectile_loss(q, value, tau):
    error = q - value
    return np.mean(np.where(error > 0, tau, 1 - tau) * error**2)
