"""Games as tasks for one player, stepped from Python. `Versus` is the same in tensors."""

from collections.abc import Callable

import numpy as np

from rlnb.adapters.games.boards import Boards
from rlnb.backend.frameworks import Nest
from rlnb.envs.games.tensor_game import LONGEST_GAME
from rlnb.envs.games.versus import results
from rlnb.envs.interface import Outcome, Percept

# Of the boards, the rows in which it is to move, and a source of chance: a move for every row.
Mover = Callable[[Boards, np.ndarray, np.random.Generator], np.ndarray]


def at_random(boards: Boards, rows: np.ndarray, chance: np.random.Generator) -> np.ndarray:
    return np.argmax(boards.legal * (1 + chance.random(boards.legal.shape)), axis=1)


class Opposed:
    """A batch of environments. With no opponent, the agent makes both players' moves."""

    def __init__(self, boards: Boards, opponent: Mover | None, time_limit: int | None) -> None:
        self.boards, self.n = boards, boards.n
        self.opponent = opponent
        self._time_limit = time_limit or LONGEST_GAME
        self._all = np.ones(self.n, bool)

    def reset(self, seed: int, group_size: int = 1) -> Percept:
        if group_size > 1:
            raise ValueError("Games cannot start alike in groups, as the opponent may move first.")
        self._chance = np.random.default_rng(seed)
        self._seat = (np.arange(self.n) + seed) % 2
        self._paid, self._elapsed = np.zeros(self.n), np.zeros(self.n, np.int64)
        return self.begin(self._all, np.zeros(self.n, np.float32))

    def step(self, action: np.ndarray) -> tuple[Outcome, Percept]:
        outcome = self.advance(action)
        return outcome, self.begin(outcome.terminated | outcome.truncated, outcome.reward)

    def begin(self, rows: np.ndarray, last_reward: np.ndarray) -> Percept:
        """Start new games in these rows, in which the agent changes seats."""
        if rows.any():
            self.boards.start(rows, self._chance)
            self._seat = np.where(rows, 1 - self._seat, self._seat)
            self._paid = np.where(rows, 0.0, self._paid)
            self._elapsed = np.where(rows, 0, self._elapsed)
            self._until_agents_turn()
        reward = np.where(rows, np.float32(0), last_reward)
        return Percept(self.boards.observe(self._seat), rows, reward, self.boards.legal)

    def advance(self, action: np.ndarray) -> Outcome:
        """The agent's move and the opponent's replies, with no new game."""
        boards, seat = self.boards, self._seat
        # A game may be over before the agent's first move. This step then only pays its reward.
        boards.move(~boards.over, action, self._chance)
        stuck = self._until_agents_turn()
        reward = _of_player(boards.totals, seat) - self._paid
        self._paid = _of_player(boards.totals, self._seat)
        self._elapsed = self._elapsed + 1
        self._last_totals, self._last_seat = boards.totals, seat

        terminated = boards.over & ~_of_player(boards.cut, seat)
        truncated = ~terminated & (boards.over | stuck | (self._elapsed >= self._time_limit))
        seen = boards.observe(self._seat)
        return Outcome(
            reward.astype(np.float32), terminated, truncated, seen, boards.legal, self._all
        )

    def _until_agents_turn(self) -> np.ndarray:
        """Returns the rows in which that turn never came."""
        boards = self.boards
        if self.opponent is None:
            self._seat = boards.player
        for _ in range(LONGEST_GAME):
            theirs = ~boards.over & (boards.player != self._seat)
            if self.opponent is None or not theirs.any():
                break
            boards.move(theirs, self.opponent(boards, theirs, self._chance), self._chance)
        return theirs

    def measures(self, i: int) -> dict[str, float]:
        seat = self._last_seat[i]
        return results(self._last_totals[i, seat], self._last_totals[i, 1 - seat])

    def position(self) -> Nest:
        own = self._seat, self._paid, self._elapsed, self._chance.bit_generator.state
        return self.boards.position(), own

    def go_to(self, position: Nest) -> None:
        games, (self._seat, self._paid, self._elapsed, chance) = position
        self._chance.bit_generator.state = chance
        self.boards.go_to(games)

    def render(self) -> np.ndarray | None:
        return self.boards.render(0)

    def close(self) -> None:
        self.boards.close()


def _of_player(values: np.ndarray, player: np.ndarray) -> np.ndarray:
    return np.where(player == 0, values[:, 0], values[:, 1])
