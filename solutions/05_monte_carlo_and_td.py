def rewards_to_go(rewards, gamma):
    returns, later = [], 0
    for reward in rewards[::-1]:
        later = reward + gamma * later
        returns.append(later)
    return returns[::-1]


def td_update(value, reward, next_value, terminated, rate, gamma):
    return value + rate * (reward + gamma * (1 - terminated) * next_value - value)
