def updated_belief(belief, heard_left, accuracy):
    chance = accuracy if heard_left else 1 - accuracy  # of this hearing, if it is on the left
    return belief * chance / (belief * chance + (1 - belief) * (1 - chance))


def last_observations(observations, k):
    return ([observations[0]] * k + list(observations))[-k:]
