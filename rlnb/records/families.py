"""How the names of two families of settings begin. The rest of each name is the user's."""

FAMILY = "env__"  # the task's parameters
WEIGHT = "reward__"  # the weights of the reward's terms
