def action_values(values, rewards, chances, gamma):
    return rewards + gamma * chances @ values


def state_values(q, policy):
    return (policy * q).sum(axis=1)
