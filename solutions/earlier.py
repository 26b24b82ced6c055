"""Exercises that no lesson sets any more. Notebooks that have them are still marked."""

import numpy as np


def ppo_loss(ratio, advantage, clip_range):
    clipped = ratio.clip(1 - clip_range, 1 + clip_range)
    return -np.minimum(ratio * advantage, clipped * advantage)
