def n_step_returns(rewards, terminated, last_value, gamma):
    returns, later = [], last_value
    for reward, ended in zip(rewards[::-1], terminated[::-1], strict=True):
        later = reward + gamma * (1 - ended) * later
        returns.append(later)
    return returns[::-1]
