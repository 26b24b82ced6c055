"""PettingZoo's parallel tasks."""

from gymnasium.vector import VectorEnv


class Team(VectorEnv):
    def __init__(self, env: object, make: object = None) -> None:
        raise ValueError("Parallel tasks are not supported.")
