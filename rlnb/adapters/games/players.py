"""Whatever a user may give as a player, as a `Mover`; and games between two of those."""

import dataclasses
import inspect
import operator
from collections.abc import Callable
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from optree import tree_map

from rlnb.adapters.contract import MASK
from rlnb.adapters.games.boards import Boards, TensorBoards
from rlnb.adapters.games.checking import GAMES, why_not_searchable
from rlnb.adapters.games.match import BOARD
from rlnb.adapters.games.opposed import Mover, at_random
from rlnb.adapters.games.tree_search import Searcher, TreeSearch
from rlnb.backend.frameworks import Nest
from rlnb.backend.state import Stateful
from rlnb.envs.games.tensor_game import LONGEST_GAME


@runtime_checkable
class Predicts(Protocol):
    """An agent."""

    def predict(self, observation: Nest, *, action_mask: ArrayLike) -> tuple[np.ndarray, Nest]: ...


@dataclasses.dataclass(frozen=True, repr=False)
class OtherAgent(Stateful):
    """An agent as another's setting. Only Python calls it, so no program depends on it."""

    not_state = ("agent",)
    agent: Predicts

    def traced_facts(self) -> str:
        return "another agent"

    @property
    def __name__(self) -> str:
        return type(self.agent).__name__

    def __repr__(self) -> str:
        return repr(self.agent)


Player: TypeAlias = str | TreeSearch | Predicts | OtherAgent | Callable[..., object]


def mover_for(player: Player, boards: Boards) -> Mover:
    if isinstance(player, OtherAgent):
        player = player.agent
    if isinstance(player, TreeSearch):
        if why := why_no_tree_search(boards):
            raise ValueError(f"TreeSearch cannot play this game, because {why}.")
        assert isinstance(boards, TensorBoards)
        return Searcher(player, boards)
    if isinstance(player, Predicts) and not isinstance(player, type):
        return _by_agent(player)
    if callable(player) and not isinstance(player, type):
        return _by_function(player)
    if player != "random":
        raise TypeError(
            "A player must be an agent, a function of an observation, an rlnb.TreeSearch or "
            f"'random'; got {player!r}."
        )
    return at_random


def why_no_tree_search(boards: Boards) -> str:
    if not isinstance(boards, TensorBoards):
        return "it is not an rlnb.TensorGame, and its playouts would take too long in Python"
    return why_not_searchable(TensorBoards(boards.game, GAMES))


def _by_agent(agent: Predicts) -> Mover:
    def move(boards: Boards, rows: np.ndarray, chance: np.random.Generator) -> np.ndarray:
        moves, memory = agent.predict(boards.observe(boards.player), action_mask=boards.legal)
        if memory is not None:
            raise ValueError(
                f"{agent!r} remembers earlier steps, in a window or a recurrent layer. A player "
                "in a game must choose from the present observation alone."
            )
        return moves

    return move


def _by_function(function: Callable[..., object]) -> Mover:
    names_the_mask = MASK in inspect.signature(function).parameters

    def one_move(board: Nest, legal: np.ndarray) -> int:
        mask = legal.astype(np.int8)
        if names_the_mask:
            given = function(board, action_mask=mask)
        else:
            given = function({BOARD: board, MASK: mask})
        allowed = np.flatnonzero(legal).tolist()
        if np.size(given) != 1 or (chosen := np.asarray(given).item()) not in allowed:  # type: ignore[arg-type]
            name = getattr(function, "__name__", "The player")
            raise ValueError(f"{name} gave the move {given!r}, and the legal ones are {allowed}.")
        return int(chosen)

    def move(boards: Boards, rows: np.ndarray, chance: np.random.Generator) -> np.ndarray:
        seen, moves = boards.observe(boards.player), np.zeros(boards.n, np.int64)
        for i in np.flatnonzero(rows):
            moves[i] = one_move(tree_map(operator.itemgetter(i), seen), boards.legal[i])
        return moves

    return move


def play_out(
    boards: Boards, first: Mover, second: Mover, chance: np.random.Generator, random_moves: int
) -> np.ndarray:
    """One game on each board. For each: +1 if `first` has won, −1 if it has lost, and 0 if neither.

    They swap seats from board to board. Each player's first `random_moves` are made for it, or two
    that always choose alike would play the same game every time.
    """
    seat = np.arange(boards.n) % 2  # of `first`
    boards.start(np.ones(boards.n, bool), chance)
    made = np.zeros((boards.n, 2), np.int64)
    every = np.arange(boards.n)
    for _ in range(LONGEST_GAME):
        if not (going := ~boards.over).any():
            break
        moves = at_random(boards, going, chance)
        chooses = going & (made[every, boards.player] >= random_moves)
        for mover, its_seat in (first, seat), (second, 1 - seat):
            if (rows := chooses & (boards.player == its_seat)).any():
                moves = np.where(rows, mover(boards, rows, chance), moves)
        made[every[going], boards.player[going]] += 1
        boards.move(going, moves, chance)
    return np.sign(boards.totals[every, seat] - boards.totals[every, 1 - seat])
