"""Turns a game or a team into a task of a kind that the rest of rlnb knows."""

import sys
from collections.abc import Callable

from rlnb.adapters.copying import true_copy
from rlnb.adapters.games.checking import check_match, check_tensor_game
from rlnb.adapters.games.team import Team
from rlnb.adapters.games.versus_env import VersusEnv
from rlnb.envs.games.tensor_game import TensorGame
from rlnb.envs.games.versus import IDS, Versus


def as_task(env: object) -> object:
    """Anything else is returned as it is."""
    if isinstance(env, TensorGame):
        if type(env) in IDS and not vars(env):  # an id can be saved in a checkpoint
            return IDS[type(env)]
        check_tensor_game(env)
        return Versus(env)
    pettingzoo = sys.modules.get("pettingzoo")  # which whoever made such an object has imported
    if pettingzoo and isinstance(env, pettingzoo.AECEnv):
        versus = VersusEnv(env)
        check_match(versus.match)
        return versus
    if pettingzoo and isinstance(env, pettingzoo.ParallelEnv):
        return Team(env)
    return env


def left_alone(source: object) -> object:
    """For a `Task` that must not move in the user's own game, as an agent may be training on it."""
    pettingzoo = sys.modules.get("pettingzoo")
    if pettingzoo is None:
        return source
    env = source
    if callable(source) and (made := source()) is source():  # as `lambda: env` does
        env = made
    return true_copy(env) if isinstance(env, pettingzoo.AECEnv) else source


class Making:
    """A function that makes PettingZoo's environments, as one that makes tasks like `first`."""

    def __init__(self, function: Callable[[], object], first: object) -> None:
        self.function = function
        self._is_team = isinstance(first, Team)
        self.__name__ = getattr(function, "__name__", "The function")

    def __call__(self) -> Team | VersusEnv:
        env = self.function()
        return Team(env) if self._is_team else VersusEnv(env)
