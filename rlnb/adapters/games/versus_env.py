"""A PettingZoo game against random moves, as a Gymnasium environment to evaluate on."""

import operator
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from optree import tree_map

from rlnb.adapters.contract import MASK
from rlnb.adapters.games.boards import MatchBoards
from rlnb.adapters.games.match import Match
from rlnb.adapters.games.opposed import Opposed, at_random
from rlnb.backend.frameworks import Nest

if TYPE_CHECKING:
    from pettingzoo import AECEnv

_first = operator.itemgetter(0)


class VersusEnv(gym.Env):
    """The agent changes seats after each game."""

    def __init__(self, env: "AECEnv") -> None:
        self.game = env
        self.match = Match(env)
        self.observation_space = self.match.observation_space
        self.action_space = self.match.action_space
        self.spec = EnvSpec(self.match.name.replace(" ", "_"))
        self.metadata = {"render_modes": env.metadata.get("render_modes", []), "render_fps": 1}
        if getattr(env.unwrapped, "render_mode", None) == "human":  # each move would be drawn
            env.unwrapped.render_mode = None
        self._opposed = Opposed(MatchBoards([self.match]), at_random, None)
        self._has_started = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Nest, dict[str, Any]]:
        super().reset(seed=seed)
        if options is not None:
            raise ValueError("A game takes no options.")
        if seed is None and self._has_started:
            percept = self._opposed.begin(np.ones(1, bool), np.zeros(1, np.float32))
        else:
            percept = self._opposed.reset(
                int(self.np_random.integers(2**31)) if seed is None else seed
            )
        self._has_started = True
        return tree_map(_first, percept.observation), {MASK: np.asarray(percept.action_mask)[0]}

    def step(self, action: int) -> tuple[Nest, float, bool, bool, dict[str, Any]]:
        outcome = self._opposed.advance(np.array([action]))
        ends = bool(outcome.terminated[0]), bool(outcome.truncated[0])
        info = {
            MASK: np.asarray(outcome.next_action_mask)[0],
            "measures": self._opposed.measures(0),
        }
        return tree_map(_first, outcome.next_observation), float(outcome.reward[0]), *ends, info

    def render(self) -> Any:
        return self._opposed.render()

    def close(self) -> None:
        self._opposed.close()
