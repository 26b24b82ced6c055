"""Names of tasks' numbers: a bandit's regret, and those that Gymnasium's tasks do not declare."""

REGRET = "regret"  # in a bandit's `info`: how much more the best action is expected to have paid

_ARM = "cos_shoulder", "sin_shoulder", "cos_elbow", "sin_elbow", "shoulder_speed", "elbow_speed"
_CART = "position", "velocity", "angle", "angular_velocity"
_CAR = "position", "velocity"
_LANDER = "x", "y", "x_velocity", "y_velocity", "angle", "angular_velocity", "left_leg", "right_leg"

# By the name of the task's class.
OBSERVATION_NAMES: dict[str, tuple[str, ...]] = {
    "AcrobotEnv": _ARM,
    "BlackjackEnv": ("player_sum", "dealer_card", "usable_ace"),
    "CartPoleEnv": _CART,
    "CartPoleVectorEnv": _CART,
    "Continuous_MountainCarEnv": _CAR,
    "LunarLander": _LANDER,
    "MountainCarEnv": _CAR,
    "PendulumEnv": ("cos_angle", "sin_angle", "angular_velocity"),
}
ACTION_NAMES: dict[str, tuple[str, ...]] = {
    "BlackjackEnv": ("stick", "hit"),
    "CartPoleEnv": ("push left", "push right"),
    "CartPoleVectorEnv": ("push left", "push right"),
    "LunarLander": ("nothing", "left engine", "main engine", "right engine"),
    "MountainCarEnv": ("push left", "coast", "push right"),
}
