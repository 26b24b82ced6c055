"""Games side by side that Python moves in, whether they are PettingZoo's or made of tensors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import Space, spaces
from optree import tree_map

from rlnb.adapters.drawing import drawing
from rlnb.adapters.games.match import Match
from rlnb.backend.compiler.fingerprint import fingerprint
from rlnb.backend.compiler.program import Program
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.games.tensor_game import TensorGame
from rlnb.envs.games.versus import legal_moves, moved, observed, player_of
from rlnb.envs.spaces import stack
from rlnb.maths.random import Random


class Boards(ABC):
    """`rows` is always True for the games that a call is about. Call `start` before the rest.

    Attributes:
        player: Whose turn it is in each game.
        legal: [n, moves]: what that player may do. In a game that is over, all are True.
        over: Whether each game has ended.
        cut: [n, player]: whether the game was cut off, though it could have gone on.
        totals: [n, player]: the rewards so far.
    """

    player: np.ndarray
    legal: np.ndarray
    over: np.ndarray

    def __init__(self, n: int, observation_space: Space, action_space: spaces.Discrete) -> None:
        self.n = n
        self.observation_space, self.action_space = observation_space, action_space
        self.totals = np.zeros((n, 2))
        self.cut = np.zeros((n, 2), bool)

    @abstractmethod
    def start(self, rows: np.ndarray, chance: np.random.Generator) -> None:
        """Begin new games."""

    @abstractmethod
    def move(self, rows: np.ndarray, actions: np.ndarray, chance: np.random.Generator) -> None:
        """Make a move for whoever's turn it is. `actions` has an entry for every game."""

    @abstractmethod
    def observe(self, player: np.ndarray) -> Nest:
        """A batch of what this player of each game sees."""

    @abstractmethod
    def position(self) -> object:
        """Where all the games stand, as a small value that does not change."""

    @abstractmethod
    def go_to(self, position: Nest) -> None:
        """Go back to what `position` gave, here or on other boards of the same game and number."""

    @abstractmethod
    def render(self, i: int) -> np.ndarray | None:
        """A picture of one game, if it draws any."""

    def refresh(self) -> None:  # noqa: B027
        """Take up any change that the user has made to the game."""

    def close(self) -> None:  # noqa: B027
        """Release the games."""


class MatchBoards(Boards):
    def __init__(self, matches: Sequence[Match]) -> None:
        super().__init__(len(matches), matches[0].observation_space, matches[0].action_space)
        self.matches = matches

    def start(self, rows: np.ndarray, chance: np.random.Generator) -> None:
        for i in np.flatnonzero(rows).tolist():
            self.matches[i].start(int(chance.integers(2**31)))
        self.totals = np.where(rows[:, None], 0.0, self.totals)
        self._follow()

    def move(self, rows: np.ndarray, actions: np.ndarray, chance: np.random.Generator) -> None:
        rewards = np.zeros((self.n, 2))
        for i in np.flatnonzero(rows).tolist():
            rewards[i] = self.matches[i].move(int(actions[i]))
        self.totals = self.totals + rewards
        self._follow()

    def observe(self, player: np.ndarray) -> Nest:
        pairs = zip(self.matches, player.tolist(), strict=True)
        return stack(self.observation_space, [match.observe(seat) for match, seat in pairs])

    def position(self) -> object:
        return [(match.seed, list(match.moves)) for match in self.matches], self.totals

    def go_to(self, position: Nest) -> None:
        games, self.totals = position
        for match, (seed, moves) in zip(self.matches, games, strict=True):
            match.replay(seed, moves)
        self._follow()

    def render(self, i: int) -> np.ndarray | None:
        with drawing(self.matches[i].env, render=True) as env:
            return env.render() if env.unwrapped.render_mode == "rgb_array" else None

    def close(self) -> None:
        for match in self.matches:
            match.env.close()

    def _follow(self) -> None:
        self.player = np.array([match.player for match in self.matches])
        self.legal = np.array([match.legal for match in self.matches])
        self.over = np.array([match.over for match in self.matches])
        self.cut = np.array([match.cut for match in self.matches])


class _Standing(NamedTuple):
    """Tensor games, with all that Python may ask of them."""

    state: Nest
    over: Tensor
    player: Tensor
    legal: Tensor
    seen: tuple[Nest, Nest]  # by each player


def _standing(game: TensorGame, state: Nest, over: Tensor) -> _Standing:
    player = player_of(game, state)
    seen = observed(game, state, 0 * player), observed(game, state, 0 * player + 1)
    return _Standing(state, over, player, legal_moves(game, state) | over[:, None], seen)


def _start(game: TensorGame, rows: Tensor, key: Tensor) -> _Standing:
    return _standing(game, game.start(rows.shape[0], Random(key)), tf.zeros_like(rows))


def _move(game: TensorGame, state: Nest, actions: Tensor, key: Tensor) -> tuple[_Standing, Tensor]:
    state, rewards, over = moved(game, state, actions, Random(key))
    return _standing(game, state, over), rewards


class TensorBoards(Boards):
    def __init__(self, game: TensorGame, n: int, eager: bool = False) -> None:
        super().__init__(n, game.observation_space, game.action_space)
        self.game, self._eager = game, eager
        self._now: _Standing | None = None
        self._key: object = None
        self.refresh()

    @property
    def state(self) -> Nest:
        """The games' own state, as NumPy values."""
        assert self._now is not None
        return self._now.state

    def refresh(self) -> None:
        if (key := fingerprint(self.game)) != self._key:
            self._key = key
            self._start, self._move = self._program(_start), self._program(_move)

    def _program(self, function: Callable[..., Nest]) -> Program:
        game = self.game
        return Program(function, game, key=lambda: game, device="CPU:0", eager=self._eager)

    def start(self, rows: np.ndarray, chance: np.random.Generator) -> None:
        self._take(rows, self._start(rows, chance.integers(2**63)))
        self.totals = np.where(rows[:, None], 0.0, self.totals)

    def move(self, rows: np.ndarray, actions: np.ndarray, chance: np.random.Generator) -> None:
        actions = np.asarray(actions, np.int64)
        after, rewards = self._move(self.state, actions, chance.integers(2**63))
        self._take(rows, after)
        self.totals = self.totals + np.where(rows[:, None], rewards, 0.0)

    def observe(self, player: np.ndarray) -> Nest:
        assert self._now is not None
        return _rows_where(player == 0, *self._now.seen)

    def position(self) -> object:
        return self._now, self.totals

    def go_to(self, position: Nest) -> None:
        standing, self.totals = position
        self._take(np.ones(self.n, bool), standing)

    def render(self, i: int) -> np.ndarray | None:
        return self.game.render(tree_map(lambda x: x[i], self.state))

    def _take(self, rows: np.ndarray, new: _Standing) -> None:
        self._now = now = new if self._now is None else _rows_where(rows, new, self._now)
        self.player, self.legal, self.over = now.player, now.legal, now.over


def _rows_where(rows: np.ndarray, chosen: Nest, otherwise: Nest) -> Nest:
    """As `where_rows`, for arrays."""
    return tree_map(lambda a, b: np.where(rows, a.T, b.T).T, chosen, otherwise)
