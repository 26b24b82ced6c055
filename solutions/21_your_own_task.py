def shaped_reward(reward, potential, next_potential, terminated, gamma):
    return reward + gamma * (0 if terminated else next_potential) - potential
