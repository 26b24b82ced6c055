"""A game as a task for one player, to whom the opponent is part of the environment.

One step is the agent's move and all the opponent's replies, until it is the agent's turn again.
The reward is all that the agent got meanwhile, so a loss counts against the move that allowed it.
"""

import copy
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from rlnb.backend.flow import scan, where_rows
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.games.in_a_row import ConnectFour, TicTacToe
from rlnb.envs.games.tensor_game import LONGEST_GAME, TensorGame
from rlnb.envs.spaces import dtype_of, map_space
from rlnb.envs.tensor_env import TensorEnv, Verdict
from rlnb.maths.actions import random_action
from rlnb.maths.random import Random

Opponent = Callable[[Nest, Tensor, Random], Tensor]  # of observations and legal moves: the moves
IDS: dict[type, str] = {TicTacToe: "rlnb/TicTacToe-v0", ConnectFour: "rlnb/ConnectFour-v0"}


class Seated(NamedTuple):
    position: Nest  # the game's own state
    seat: Tensor  # which player the agent is
    totals: Tensor  # both players' rewards so far
    paid: Tensor  # how much of its total the agent has been given
    over: Tensor


def at_random(observation: Nest, legal: Tensor, random: Random) -> Tensor:
    return random_action(random, legal.shape[0], legal.shape[1], legal)


def results(own: float, other: float) -> dict[str, float]:
    """The measures of a game that ended with these total rewards. The higher one wins."""
    return {"wins": float(own > other), "draws": float(own == other), "losses": float(own < other)}


def observed(game: TensorGame, position: Nest, player: Tensor) -> Nest:
    """What the player sees, in the types that agents take."""
    seen = game.observe(position, player)
    return map_space(lambda part, x: tf.cast(x, dtype_of(part)), game.observation_space, seen)


def moved(game: TensorGame, position: Nest, action: Tensor, random: Random) -> Nest:
    """The results of the game's `step`, as floats and flags."""
    position, rewards, over = game.step(position, action, random)
    return position, tf.cast(rewards, tf.float32), tf.cast(over, tf.bool)


def player_of(game: TensorGame, position: Nest) -> Tensor:
    return tf.cast(game.player(position), tf.int64)


def legal_moves(game: TensorGame, position: Nest) -> Tensor:
    return tf.cast(game.legal(position), tf.bool)


class Versus(TensorEnv):
    """The agent has the first seat in half of the games. Its opponent moves at random."""

    render_fps = 1

    def __init__(self, game: TensorGame) -> None:
        self.game = game
        self.observation_space = game.observation_space
        self.action_space = game.action_space
        self.action_names = game.action_names
        self._opponent: Opponent | None = at_random

    def facing(self, opponent: Opponent | None) -> Self:
        """The same with another opponent. With None, the agent makes both players' moves."""
        other = copy.copy(self)
        vars(other)["_opponent"] = opponent
        return other

    def reset(self, n: int, random: Random) -> Seated:
        seat = (tf.range(n, dtype=tf.int64) + random.integers([1], 2)) % 2
        position = self.game.start(n, random)
        state = Seated(position, seat, tf.zeros([n, 2]), tf.zeros([n]), tf.zeros([n], tf.bool))
        return self._until_agents_turn(state, random)

    def step(self, state: Seated, action: Tensor, random: Random) -> tuple[Seated, Tensor, Tensor]:
        # A game may be over before the agent's first move. This step then only pays its reward.
        after = where_rows(state.over, state, self._move(state, action, random))
        after = self._until_agents_turn(after, random)
        reward = _of_player(after.totals, state.seat) - state.paid
        return after._replace(paid=_of_player(after.totals, after.seat)), reward, after.over

    def observe(self, state: Seated) -> Nest:
        return self.game.observe(state.position, state.seat)

    def info(self, state: Seated) -> dict[str, Tensor]:
        return {"action_mask": legal_moves(self.game, state.position) | state.over[:, None]}

    def measures(self, state: Seated) -> dict[str, float]:
        return results(state.totals[state.seat], state.totals[1 - state.seat])

    def verdict(self, state: Seated, terminated: bool, rewards: np.ndarray) -> Verdict:
        own, other = state.totals[state.seat], state.totals[1 - state.seat]
        return None if own == other else bool(own > other), f"The score is {own:g} to {other:g}."

    def render(self, state: Seated) -> np.ndarray | None:
        return self.game.render(state.position)

    def _move(self, state: Seated, action: Tensor, random: Random) -> Seated:
        position, rewards, over = moved(self.game, state.position, action, random)
        return state._replace(position=position, totals=state.totals + rewards, over=over)

    def _until_agents_turn(self, state: Seated, random: Random) -> Seated:
        game, opponent = self.game, self._opponent
        if opponent is None:
            return state._replace(seat=player_of(game, state.position))
        own_stream = Random(random.integers([], 2**62))

        def is_opponents_turn(state: Seated) -> Tensor:
            return ~state.over & (player_of(game, state.position) != state.seat)

        def reply(state: Seated, t: Tensor) -> tuple[Seated, tuple[()]]:
            chance = own_stream.at(t)
            seen = observed(game, state.position, 1 - state.seat)
            action = opponent(seen, legal_moves(game, state.position), chance)
            after = self._move(state, action, chance)
            return where_rows(is_opponents_turn(state), after, state), ()

        def goes_on(state: Seated, _: Tensor) -> Tensor:
            return tf.reduce_any(is_opponents_turn(state))

        return scan(reply, state, LONGEST_GAME, goes_on)[0]


def _of_player(totals: Tensor, player: Tensor) -> Tensor:
    return tf.where(player == 0, totals[:, 0], totals[:, 1])


def tic_tac_toe() -> Versus:
    return Versus(TicTacToe())


def connect_four() -> Versus:
    return Versus(ConnectFour())
