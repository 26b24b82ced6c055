"""Plain Monte Carlo tree search, as a fixed opponent that has learned nothing."""

import dataclasses
import math

import numpy as np

from rlnb.adapters.games.boards import Boards, TensorBoards
from rlnb.backend.checks import Number, check_argument
from rlnb.backend.compiler.program import Program
from rlnb.backend.flow import scan, where_rows
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.games.tensor_game import LONGEST_GAME, TensorGame
from rlnb.envs.games.versus import at_random, legal_moves, moved, player_of
from rlnb.maths.actions import greedy, pick
from rlnb.maths.random import Random
from rlnb.maths.tree import Moves, Node, grow_tree

_EXPLORATION = math.sqrt(2)  # UCT's customary c, with returns from −1 to 1


@dataclasses.dataclass(frozen=True)
class TreeSearch:
    """An opponent that grows a tree by UCT, and values each new node by one random game.

    It takes the move that it has tried most. It needs a tensor game that `AlphaZero` could search.
    """

    playouts: int = 100

    def __post_init__(self) -> None:
        check_argument("playouts", self.playouts, Number(1, 100_000, whole=True))


class Searcher:
    """A `TreeSearch` at these boards, as a `Mover`."""

    def __init__(self, search: TreeSearch, boards: TensorBoards) -> None:
        parts = search, boards.game
        self._program = Program(_best_moves, *parts, key=lambda: parts, device="CPU:0")

    def __call__(self, boards: Boards, rows: np.ndarray, chance: np.random.Generator) -> np.ndarray:
        assert isinstance(boards, TensorBoards)
        return self._program(boards.state, boards.legal, chance.integers(2**63))


def stepped(game: TensorGame, position: Nest, move: Tensor, random: Random) -> Nest:
    """The next position, the mover's reward, and a sign, as `Rules.step` describes them."""
    mover = player_of(game, position)
    position, rewards, over = moved(game, position, move, random)
    sign = tf.where(player_of(game, position) == mover, 1.0, -1.0)
    return position, pick(rewards, mover), tf.where(over, 0.0, sign)


def _best_moves(
    search: TreeSearch, game: TensorGame, root: Nest, legal: Tensor, key: Tensor
) -> Tensor:
    no_prior = tf.zeros(legal.shape)
    for_playouts, for_ties = Random(key).at(0), Random(key).at(1)

    def expand(position: Nest, move: Tensor, i: Tensor) -> tuple[Node, Tensor, Tensor]:
        random = for_playouts.at(i)
        position, reward, sign = stepped(game, position, move, random)
        value = _playout(game, position, sign != 0, random)
        return Node(position, legal_moves(game, position), no_prior, value), reward, sign

    def most_promising(moves: Moves, i: Tensor) -> Tensor:
        passes = tf.reduce_sum(moves.visits, axis=1, keepdims=True)
        bonus = tf.sqrt(tf.math.log(passes + 1) / tf.maximum(moves.visits, 1))
        untried = 1e6 * (1 + for_ties.at(i).uniform(legal.shape))
        scores = tf.where(moves.visits > 0, moves.q + _EXPLORATION * bonus, untried)
        return greedy(scores, moves.legal)

    first = Node(root, legal, no_prior, no_prior[:, 0])
    moves = grow_tree(first, expand, most_promising, most_promising, search.playouts).moves()
    return greedy(moves.visits + 0.4 * tf.tanh(moves.q), legal)  # Q only breaks ties


def _playout(game: TensorGame, position: Nest, going: Tensor, random: Random) -> Tensor:
    """What the player to move gets, if both move at random."""

    def one_move(carry: Nest, t: Tensor) -> Nest:
        position, total, scale = carry
        chance = random.at(t)
        move = at_random(None, legal_moves(game, position), chance)
        after, reward, sign = stepped(game, position, move, chance)
        return where_rows(scale != 0, (after, total + scale * reward, scale * sign), carry), ()

    start = position, tf.zeros(going.shape), tf.cast(going, tf.float32)
    (_, total, _), _ = scan(one_move, start, LONGEST_GAME, lambda x, _: tf.reduce_any(x[2] != 0))
    return total
