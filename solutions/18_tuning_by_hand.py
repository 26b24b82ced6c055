import rlnb


def epsilon_at(step, start, end, steps):
    return start + (end - start) * min(step / steps, 1)


def largest_value(reward, gamma):
    return reward / (1 - gamma)


def quick_learner(env, seed):
    return rlnb.QLearning(env, seed=seed, learning_rate=1.0)
