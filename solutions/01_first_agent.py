def discounted_return(rewards, gamma):
    return sum(gamma**k * reward for k, reward in enumerate(rewards))


def greedy_actions(q):
    return q.argmax(axis=1)
