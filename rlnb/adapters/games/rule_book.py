"""What each move of a PettingZoo game leads to, for a search that tries many."""

import operator
from typing import NamedTuple

import numpy as np
from optree import tree_leaves, tree_map

from rlnb.adapters.games.match import Match
from rlnb.backend.frameworks import Nest
from rlnb.envs.spaces import stack

_MOST_MOVES = 1024  # in a game
_MOST_BYTES = 200e6  # of the results that are kept
_BYTES_OF_AN_ENTRY = 500  # beside its arrays


class Played(NamedTuple):
    """Positions, each as the moves that lead to it and what the player to move then sees."""

    moves: np.ndarray  # [n, most moves]
    length: np.ndarray
    observation: Nest
    legal: np.ndarray


class _Result(NamedTuple):
    observation: Nest
    legal: np.ndarray
    reward: float  # the mover's
    sign: float  # +1 if the mover moves again, −1 if the other does, and 0 at the end


class RuleBook:
    """It plays a game again to find a move's result, and keeps that for the same observation."""

    def __init__(self, match: Match) -> None:
        self._match = match
        self._results: dict[tuple[bytes, int], _Result] = {}
        match.start(0)
        seen = stack(match.observation_space, [match.observe(match.player)])
        no_moves = np.zeros((1, _MOST_MOVES), np.int16)
        self._first = Played(no_moves, np.zeros(1, np.int64), seen, match.legal[None])

    def start(self, n: int) -> Played:
        return tree_map(lambda x: np.repeat(x, n, axis=0), self._first)

    def step(self, played: Played, moves: np.ndarray) -> tuple[Played, np.ndarray, np.ndarray]:
        """The next positions, and each mover's reward and sign."""
        if played.length.max() >= _MOST_MOVES:
            raise ValueError(
                f"A search cannot follow a PettingZoo game for more than {_MOST_MOVES:,} moves. "
                "Set max_episode_steps."
            )
        parts = [*tree_leaves(played.observation), played.legal]
        results = []
        for i, move in enumerate(moves.tolist()):
            key = b"".join(part[i].tobytes() for part in parts), move
            if (result := self._results.get(key)) is None:
                result = self._find(tree_map(operator.itemgetter(i), played), move)
                self._keep(key, result)
            results.append(result)

        seen, legal, rewards, signs = zip(*results, strict=True)
        longer = played.moves.copy()
        longer[np.arange(len(moves)), played.length] = moves
        observations = stack(self._match.observation_space, seen)
        after = Played(longer, played.length + 1, observations, np.array(legal))
        return after, np.array(rewards, np.float32), np.array(signs, np.float32)

    def _find(self, played: Played, move: int) -> _Result:
        match, earlier = self._match, played.moves[: played.length].tolist()
        if match.over or match.moves != earlier[: len(match.moves)]:
            match.start(0)
        for action in earlier[len(match.moves) :]:
            if not match.over:
                match.move(action)
        if match.over or not match.legal[move]:  # as in a row that is only padding
            return _Result(played.observation, played.legal, 0.0, 0.0)
        mover = match.player
        reward = match.move(move)[mover]
        sign = 0.0 if match.over else 1.0 if match.player == mover else -1.0
        return _Result(tree_map(np.array, match.observe(match.player)), match.legal, reward, sign)

    def _keep(self, key: tuple[bytes, int], result: _Result) -> None:
        if len(self._results) * (2 * len(key[0]) + _BYTES_OF_AN_ENTRY) > _MOST_BYTES:
            self._results.clear()
        if not any(self._match.cut):  # a cut-off may depend on the number of moves, which is unseen
            self._results[key] = result
