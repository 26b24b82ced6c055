"""A game's rules, for an algorithm that searches ahead."""

import contextlib
from typing import Any

import numpy as np
from optree import tree_leaves, tree_map

from rlnb.adapters.games.boards import MatchBoards
from rlnb.adapters.games.checking import GAMES, stakes, why_not_searchable
from rlnb.adapters.games.rule_book import RuleBook
from rlnb.adapters.games.tree_search import stepped
from rlnb.backend.flow import where_rows
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.host import call_python
from rlnb.backend.state import variable
from rlnb.envs.games.tensor_game import TensorGame
from rlnb.envs.games.versus import Versus, legal_moves, observed, player_of
from rlnb.envs.interface import Percept
from rlnb.maths.random import Random
from rlnb.memory.rollout import Rollout
from rlnb.parts.context import Handle, HasContext
from rlnb.parts.part import Part


class Rules(Part):
    """Steps *positions*, which hold all of a game's state.

    The game must have no chance, hide nothing, and have rewards that sum to zero. In training this
    follows each game from its start, so its agent must have `plays_both_seats`.

    Attributes:
        stakes: The most that was won in a few random games, as a unit for the game's rewards.
    """

    not_state = (*Part.not_state, "_book")

    def __init__(self, agent: HasContext) -> None:
        super().__init__(agent)
        context, task = self._context, self._context.task
        if not task.is_game:
            raise ValueError(
                f"{context.name} needs a game for two players, such as rlnb.TicTacToe() or one of "
                f"PettingZoo's. To search in a task for one, such as {task.name}, use MCTS or PETS."
            )
        with contextlib.closing(task.boards(GAMES)) as boards:
            if why := why_not_searchable(boards):
                raise ValueError(
                    f"{context.name} cannot search {task.name}: {why}. Use PPO or DQN."
                )
            self.stakes = stakes(boards)
        self._strayed = variable(False)
        self._book: RuleBook | None = None
        if self._game is None:
            context.acts_in_python = True
            self._book = self._new_book()
            self._handle = Handle(self._book)

    def position(self, percept: Percept, state: Nest) -> Nest:
        """Where the games stand. None outside training, unless the game has `state_of`."""
        if "_position" in state:
            start = self._start(percept.reward.shape[0])
            return where_rows(percept.episode_start, start, state["_position"])
        return None if self._game is None else self._game.state_of(percept.observation)

    def step(self, position: Nest, move: Tensor) -> tuple[Nest, Tensor, Tensor]:
        """The next position, the mover's reward, and a sign.

        That is +1 if the same player moves again, −1 if the other does, and 0 if the game is over.
        """
        if self._game is not None:
            return stepped(self._game, position, move, Random(0))
        assert self._book is not None
        number = np.zeros(move.shape[0], np.float32)
        like = self._book.start(move.shape[0]), number, number
        return call_python(RuleBook.step, self._handle.number, position, move, like=like)

    def look(self, position: Nest) -> tuple[Nest, Tensor]:
        """The observation and the legal moves of the player whose turn it is."""
        if (game := self._game) is None:
            return position.observation, position.legal
        return observed(game, position, player_of(game, position)), legal_moves(game, position)

    def played(self, percept: Percept, position: Nest, move: Tensor) -> dict[str, Nest]:
        """For `act` to put in the state, in training. "_sign" is that of `step`."""
        pairs = zip(*map(tree_leaves, (self.look(position)[0], percept.observation)), strict=True)
        differs = [tf.reduce_any(tf.reshape(a != b, [move.shape[0], -1]), 1) for a, b in pairs]
        after, _, sign = self.step(position, move)
        return {"_position": after, "_sign": sign, "_strayed": tf.reduce_any(differs, axis=0)}

    def initial_state(self, n: int) -> dict[str, Nest]:
        return {
            "_position": self._start(n),
            "_sign": tf.zeros([n]),
            "_strayed": tf.zeros([n], bool),
        }

    def track(self, rollout: Rollout) -> None:
        strayed = rollout.next_state["_strayed"] & (rollout.valid > 0)
        self._strayed.assign(self._strayed | tf.reduce_any(strayed))

    def raise_if_faulty(self) -> None:
        if self._strayed.numpy():
            self._strayed.assign(False)
            raise ValueError(
                f"A move in {self._context.task.name} has not led where the search expected. The "
                "game has chance, or its observation hides something that matters. Use PPO or DQN."
            )

    def on_restart(self) -> None:
        if self._book is not None:  # the game may be another one now
            self._book = self._new_book()
            self._handle.number.assign(Handle(self._book).number)

    def traced_facts(self) -> Any:
        first = self._book and self._book.start(1)
        return super().traced_facts() | {"_book": first, "game": self._game}

    @property
    def _game(self) -> TensorGame | None:
        versus = self._context.task.tensor_env
        return versus.game if isinstance(versus, Versus) else None

    def _new_book(self) -> RuleBook:
        boards = self._context.task.boards(1)
        assert isinstance(boards, MatchBoards)
        return RuleBook(boards.matches[0])

    def _start(self, n: int) -> Nest:
        if self._game is not None:
            return self._game.start(n, Random(0))
        assert self._book is not None
        return tree_map(tf.constant, self._book.start(n))
