def bellman_sweep(values, rewards, chances, gamma):
    return (rewards + gamma * chances @ values).max(axis=1)


def sarsa_update(q, reward, next_q, next_action, rate, gamma):
    return q + rate * (reward + gamma * next_q[next_action] - q)
