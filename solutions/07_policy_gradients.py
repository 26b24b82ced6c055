import numpy as np


def rewards_to_go(rewards, gamma):
    returns, later = [], 0
    for reward in rewards[::-1]:
        later = reward + gamma * later
        returns.append(later)
    return returns[::-1]


def ppo_loss(ratio, advantage, clip_range):
    clipped = ratio.clip(1 - clip_range, 1 + clip_range)
    return -np.minimum(ratio * advantage, clipped * advantage)
