"""How the names of some families of settings and figures begin. The rest of a name is free."""

FAMILY = "env__"  # the task's parameters
WEIGHT = "reward__"  # the weights of the reward's terms
HELD_OUT = "held_out_"  # before the name of a figure that is measured on held-out episodes
