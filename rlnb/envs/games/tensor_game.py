"""The interface of a game for two players, which can be compiled together with the agent."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from gymnasium import Space, spaces

from rlnb.backend.frameworks import Nest, Tensor
from rlnb.maths.random import Random

LONGEST_GAME = 10_000  # moves. A game that is longer is cut off.


class TensorGame(ABC):
    """Many copies of a game of turns at once, as functions of a state.

    The state is a tensor, or a tuple or dict of them, with one row for each copy. The players are
    numbered 0 and 1. They need not take turns about, and their rewards need not sum to zero. The
    methods keep nothing on `self`, and take all their chance from `random`.
    """

    observation_space: Space
    action_space: spaces.Discrete
    action_names: Sequence[str] | None = None  # for the views
    player_names: Sequence[str] | None = None  # as the picture shows them, such as ("X", "O")

    @abstractmethod
    def start(self, n: int, random: Random) -> Nest:
        """The states at the start of `n` games."""

    @abstractmethod
    def player(self, state: Nest) -> Tensor:
        """Whose move it is: 0 or 1 for each copy."""

    @abstractmethod
    def legal(self, state: Nest) -> Tensor:
        """True for each move that this player may make: [n, actions]."""

    @abstractmethod
    def step(self, state: Nest, action: Tensor, random: Random) -> tuple[Nest, Tensor, Tensor]:
        """The next state, both players' rewards [n, 2], and whether the game is over [n].

        A copy that is over, or waiting, may be given any move. Its results are then thrown away.
        """

    @abstractmethod
    def observe(self, state: Nest, player: Tensor) -> Nest:
        """What this player sees. One network plays both seats, so show "mine" and "theirs"."""

    def state_of(self, observation: Nest) -> Nest:
        """The state in which the player to move sees this, or None if the game does not say.

        With it, a search can start from an observation, as in `predict`.
        """
        return None

    def render(self, state: Nest) -> np.ndarray | None:
        """An RGB picture, [height, width, 3] bytes, of one copy's state, given as NumPy values."""
        return None

    def move_grid(self) -> tuple[int, int] | None:
        """The rows and columns that divide the picture evenly into places to click, if any do.

        The places are moves 0, 1, 2 and so on, row by row. Any further move gets a button.
        """
        return None
