def bellman_sweep(values, rewards, chances, gamma):
    return (rewards + gamma * chances @ values).max(axis=1)


def bellman_sweep_in_place(values, rewards, chances, gamma):
    """Also right, with other numbers: each state uses the new values of those before it."""
    for state in range(len(values)):
        values[state] = (rewards[state] + gamma * chances[state] @ values).max()
    return values


def improved_policy(values, rewards, chances, gamma):
    return (rewards + gamma * chances @ values).argmax(axis=1)
