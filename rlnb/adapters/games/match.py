"""One PettingZoo game of turns, move by move. The players are numbered 0 and 1."""

from typing import TYPE_CHECKING

import numpy as np
from gymnasium import Space, spaces

from rlnb.adapters.contract import MASK, checked_mask, require_a_choice
from rlnb.backend.frameworks import Nest
from rlnb.envs.errors import BrokenContract

if TYPE_CHECKING:
    from pettingzoo import AECEnv

BOARD = "observation"  # PettingZoo's customary key, beside the mask


def holds_board_and_mask(value: object) -> bool:
    """Whether it is an observation, or a space of them, in PettingZoo's customary form."""
    return isinstance(value, dict | spaces.Dict) and set(value.keys()) == {BOARD, MASK}


class Match:
    """It follows the game's own word on whose turn it is, who is paid, and who has finished.

    Attributes:
        seed, moves: All that it takes to play the present game again.
        player: Whose turn it is.
        over: Whether both players have finished. One may finish before the other.
        cut: For each player, whether it was cut off, though its game could have gone on.
    """

    def __init__(self, env: "AECEnv") -> None:
        self.env = env
        self.name: str = env.metadata.get("name") or type(env.unwrapped).__name__
        self._players = list(env.possible_agents)
        if len(self._players) != 2:
            raise ValueError(
                f"A game of turns must have two players, and {self.name} has "
                f"{len(self._players)}. If all its agents act at once, give its parallel_env."
            )
        whole = self._same_for_both("observation_space")
        self._is_wrapped = holds_board_and_mask(whole)
        self.observation_space: Space = whole[BOARD] if self._is_wrapped else whole  # type: ignore[index]
        actions = self._same_for_both("action_space")
        if not isinstance(actions, spaces.Discrete) or actions.start:
            raise ValueError(
                f"A game's moves must be Discrete and numbered from 0; {self.name} has {actions}."
            )
        self.action_space = actions

    def _same_for_both(self, kind: str) -> Space:
        first, second = (getattr(self.env, kind)(player) for player in self._players)
        if first != second:
            raise ValueError(
                f"One agent plays both seats, so they need the same {kind}. In {self.name}, they "
                f"have {first} and {second}."
            )
        return first

    def start(self, seed: int) -> None:
        self.seed, self.moves = seed, list[int]()
        self.cut = [False, False]
        self._last_seen: dict[int, Nest] = {}  # by the players that have finished
        self.env.reset(seed=seed)
        self._find_next_turn()

    def move(self, action: int) -> list[float]:
        """Make the present player's move. Returns what each player gets for it."""
        self.env.step(action)
        self.moves.append(action)
        rewards = [float(self.env.rewards.get(player, 0)) for player in self._players]
        self._find_next_turn()
        return rewards

    def replay(self, seed: int, moves: list[int]) -> None:
        """Not every game can be copied in the middle, so it is played again from its start."""
        self.start(seed)
        for action in moves:
            self.move(action)

    def observe(self, player: int) -> Nest:
        if player in self._last_seen:
            seen = self._last_seen[player]
        else:
            seen = self._seen if player == self.player else self.env.observe(self._players[player])
        return seen[BOARD] if self._is_wrapped else seen

    def _find_next_turn(self) -> None:
        env = self.env
        while env.agents:
            name = env.agent_selection
            self.player = self._players.index(name)
            self._seen = env.observe(name)
            if not (env.terminations[name] or env.truncations[name]):
                self.over, self.legal = False, self._legal_moves(name)
                return
            if self.player in self._last_seen:
                raise BrokenContract(
                    f"{self.name} keeps selecting {name!r}, who has finished. Its step(None) must "
                    "call self._was_dead_step(action)."
                )
            self._last_seen[self.player] = self._seen
            self.cut[self.player] = not env.terminations[name]
            env.step(None)  # PettingZoo's way to let a player leave
        if len(self._last_seen) < 2:
            raise BrokenContract(
                f"{self.name} has dropped a player from its agents without a last turn. Mark it "
                "in terminations or truncations, and let step(None) remove it."
            )
        self.over, self.legal = True, np.ones(self.action_space.n, bool)

    def _legal_moves(self, name: str) -> np.ndarray:
        mask = self._seen.get(MASK) if isinstance(self._seen, dict) else None
        if mask is None:
            mask = self.env.infos[name].get(MASK)
        if mask is None:
            return np.ones(self.action_space.n, bool)
        mask = checked_mask(mask, self.action_space)
        require_a_choice(mask)
        return mask
