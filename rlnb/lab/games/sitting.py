"""Game after game between a person and an opponent, with moves that can be taken back."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from rlnb.adapters.games.boards import Boards
from rlnb.adapters.games.checking import movers_views
from rlnb.adapters.games.opposed import Mover
from rlnb.envs.games.tensor_game import LONGEST_GAME

THE_GAME = np.ones(1, bool)  # the `rows` of boards that hold just one


class Turn(NamedTuple):
    before: object  # the position
    seen: list[bytes]  # what the player was shown in it
    player: int
    move: int


class Sitting:
    """With no opponent, the person makes both players' moves, and `seat` stays 0."""

    def __init__(self, boards: Boards, opponent: Mover | None, seed: int | None) -> None:
        self.boards, self.opponent = boards, opponent
        self.seat = 0
        self.turns: list[Turn] = []
        self._seeds = np.random.default_rng(seed)
        self._earlier = Counter[int]()  # the results of the games before this one
        self._begin()

    def restart(self, seat: int) -> None:
        """A game that is left unfinished counts for nobody."""
        record = self.record
        self._begin()
        self._earlier, self.seat = record, seat

    def move(self, move: int) -> None:
        """Make a move for whoever's turn it is."""
        turn = Turn(self.boards.position(), movers_views(self.boards), self.player, move)
        try:
            self.boards.move(THE_GAME, np.array([move]), self._chance(of_opponent=False))
        except BaseException:  # the game may have stopped halfway through the move
            self._go_back(turn)
            raise
        self.turns.append(turn)

    def reply(self) -> None:
        """Have the opponent move, for as long as the turn is its own."""
        while self.is_opponents_turn:
            self.move(self.opponents_choice())

    def opponents_choice(self) -> int:
        """What the opponent would play here, whoever's turn it is."""
        assert self.opponent is not None
        return int(self.opponent(self.boards, THE_GAME, self._chance(of_opponent=True))[0])

    def undo(self) -> None:
        """Take back the person's last move, and all that came after it."""
        if not self.can_undo:
            raise ValueError("You have made no move in this game, so there is none to undo.")
        last = len(self.turns) - len(self.replies) - 1
        self._go_back(self.turns[last])
        del self.turns[last:]

    @property
    def player(self) -> int:
        return int(self.boards.player[0])

    @property
    def is_opponents_turn(self) -> bool:
        return not self.over and not self._is_persons(self.player)

    @property
    def legal(self) -> list[int]:
        """The moves that the person may make now."""
        if self.over or self.is_opponents_turn:
            return []
        return np.flatnonzero(self.boards.legal[0]).tolist()

    @property
    def replies(self) -> list[int]:
        """The opponent's moves since the person's last."""
        moves = []
        for turn in reversed(self.turns):
            if self._is_persons(turn.player):
                break
            moves.append(turn.move)
        return moves[::-1]

    @property
    def can_undo(self) -> bool:
        return len(self.turns) > len(self.replies)

    @property
    def over(self) -> bool:
        return bool(self.boards.over[0]) or len(self.turns) >= LONGEST_GAME

    @property
    def was_cut_off(self) -> bool:
        return self.over and bool(self.boards.cut[0].any() or not self.boards.over[0])

    @property
    def totals(self) -> tuple[float, float]:
        """The rewards so far: first those of `seat`, and then the other player's."""
        totals = self.boards.totals[0]
        return float(totals[self.seat]), float(totals[1 - self.seat])

    @property
    def result(self) -> int | None:
        """+1 if `seat` has won, −1 if it has lost, 0 for a draw, and None until the end."""
        own, other = self.totals
        return int(np.sign(own - other)) if self.over else None

    @property
    def record(self) -> Counter[int]:
        """How many games have had each result."""
        return self._earlier + Counter([] if self.result is None else [self.result])

    def _begin(self) -> None:
        self._seed = int(self._seeds.integers(2**63))
        self.boards.refresh()
        self.boards.start(THE_GAME, self._seeds)
        self.turns = []

    def _go_back(self, turn: Turn) -> None:
        """A PettingZoo game is played again from its seed, which may lead somewhere else."""
        self.boards.go_to(turn.before)
        if movers_views(self.boards) != turn.seen:
            self._begin()
            raise ValueError(
                "The move cannot be taken back, as the same seed and moves did not lead to the "
                "same position, so a new game has begun. Have the game take all its chance from "
                "the seed that reset() is given."
            )

    def _is_persons(self, player: int) -> bool:
        return self.opponent is None or player == self.seat

    def _chance(self, of_opponent: bool) -> np.random.Generator:
        """Each turn has its own, so a move that is undone and made again meets the same luck."""
        return np.random.default_rng([self._seed, len(self.turns), of_opponent])
