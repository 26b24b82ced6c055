def td_targets(reward, next_q, terminated, gamma):
    return reward + gamma * (1 - terminated) * next_q.max(axis=1)


def soft_update(target_weights, weights, tau):
    return (1 - tau) * target_weights + tau * weights
