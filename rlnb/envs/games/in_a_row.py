"""Tic-tac-toe and Connect Four. Their observations and moves are the same as PettingZoo's."""

import itertools
from typing import ClassVar

import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

from rlnb.backend.frameworks import Tensor, tf
from rlnb.envs.games.tensor_game import TensorGame
from rlnb.maths.random import Random

_SIDE = 1080  # pixels. The picture is drawn large and then shrunk, which smooths its edges.
_SHRINK = 3
_FRAME = "#39414f"
_EMPTY = "#f4f4f4"
_COLOURS = {0: _EMPTY, 1: "#2b8fd6", -1: "#e69f00"}


class InARow(TensorGame):
    """The first to have `run` pieces in a line wins +1, and the other gets −1.

    The state has a number for each cell, row by row from the top: +1 for the first player's piece,
    −1 for the second's, and 0 for none. A player sees two planes: its own pieces, and the other's.
    """

    rows: ClassVar[int]
    columns: ClassVar[int]
    run: ClassVar[int]
    player_names = ("blue", "orange")

    def __init_subclass__(cls) -> None:
        cls.observation_space = spaces.Box(0, 1, (cls.rows, cls.columns, 2), np.int8)

    def landing(self, board: Tensor, action: Tensor) -> Tensor:
        """The cell that a move fills."""
        return action

    def start(self, n: int, random: Random) -> Tensor:
        return tf.zeros([n, self.rows * self.columns])

    def player(self, board: Tensor) -> Tensor:
        return tf.cast(tf.reduce_sum(board, axis=1), tf.int64)  # 1 if the first is a piece ahead

    def legal(self, board: Tensor) -> Tensor:
        return board[:, : self.action_space.n] == 0  # for a column, its top cell

    def step(self, board: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        piece = _piece_of(self.player(board))
        board += piece * tf.one_hot(self.landing(board, action), self.rows * self.columns)
        in_each_line = (piece * board) @ self.lines()
        won = tf.reduce_any(in_each_line == self.run, axis=1)
        full = tf.reduce_all(board != 0, axis=1)
        rewards = tf.cast(won[:, None], tf.float32) * piece * [1.0, -1.0]
        return board, rewards, won | full

    def observe(self, board: Tensor, player: Tensor) -> Tensor:
        mine = tf.reshape(_piece_of(player) * board, [-1, self.rows, self.columns])
        return tf.cast(tf.stack([mine > 0, mine < 0], axis=-1), tf.float32)

    def state_of(self, observation: Tensor) -> Tensor:
        planes = tf.cast(observation, tf.float32)
        mine = tf.reshape(planes[..., 0] - planes[..., 1], [-1, self.rows * self.columns])
        is_second = tf.reduce_sum(mine, axis=1) < 0
        return _piece_of(is_second) * mine

    def lines(self) -> np.ndarray:
        """[cell, line]: 1 where the cell is in the line."""
        found = []
        ways = (0, 1), (1, 0), (1, 1), (1, -1)
        starts = itertools.product(range(self.rows), range(self.columns), ways)
        for row, column, (down, right) in starts:
            rows = row + down * np.arange(self.run)
            columns = column + right * np.arange(self.run)
            if rows[-1] < self.rows and 0 <= columns[-1] < self.columns:
                line = np.zeros((self.rows, self.columns), np.float32)
                line[rows, columns] = 1
                found.append(line.ravel())
        return np.transpose(found)

    def render(self, board: np.ndarray) -> np.ndarray:
        side = _SIDE // max(self.rows, self.columns)  # of a cell
        picture = Image.new("RGB", (self.columns * side, self.rows * side), _FRAME)
        pen = ImageDraw.Draw(picture)
        rows, columns = np.divmod(np.arange(len(board)), self.columns)
        centres = (np.stack([columns, rows], axis=1) + 0.5) * side
        for centre, piece in zip(centres, board, strict=True):
            self.draw_cell(pen, centre, side, int(piece))

        lines = self.lines()
        for line in lines.T[abs(board @ lines) == self.run]:  # strike through what has won
            first, *_, last = centres[line > 0]
            pen.line([*first, *last], "#111111", width=side // 16)
        return np.asarray(picture.reduce(_SHRINK))

    def draw_cell(
        self, pen: ImageDraw.ImageDraw, centre: np.ndarray, side: int, piece: int
    ) -> None:
        pen.ellipse(_square(centre, 0.41 * side), _COLOURS[piece])


def _square(centre: np.ndarray, reach: float) -> list[float]:
    """Its left, top, right and bottom."""
    return [*(centre - reach), *(centre + reach)]


def _piece_of(player: Tensor) -> Tensor:
    """+1 or −1, as a column."""
    return 1 - 2 * tf.cast(player, tf.float32)[:, None]


class TicTacToe(InARow):
    """Three in a line, on 3 × 3 cells. A move is a cell's number, from 0, row by row."""

    rows, columns, run = 3, 3, 3
    action_space = spaces.Discrete(9)
    action_names = tuple(f"cell {cell}" for cell in range(9))
    player_names = ("X", "O")

    def move_grid(self) -> tuple[int, int]:
        return self.rows, self.columns

    def draw_cell(
        self, pen: ImageDraw.ImageDraw, centre: np.ndarray, side: int, piece: int
    ) -> None:
        pen.rounded_rectangle(_square(centre, 0.47 * side), 0.06 * side, _EMPTY)
        colour, width = _COLOURS[piece], side // 10
        if piece > 0:
            left, top, right, bottom = _square(centre, 0.25 * side)
            pen.line([left, top, right, bottom], colour, width)
            pen.line([left, bottom, right, top], colour, width)
        elif piece < 0:
            pen.ellipse(_square(centre, 0.3 * side), outline=colour, width=width)


class ConnectFour(InARow):
    """Four in a line, on 6 rows of 7. A move is a column, and the piece falls down it."""

    rows, columns, run = 6, 7, 4
    action_space = spaces.Discrete(7)
    action_names = tuple(f"column {column}" for column in range(7))

    def move_grid(self) -> tuple[int, int]:
        return 1, self.columns

    def landing(self, board: Tensor, action: Tensor) -> Tensor:
        column = tf.one_hot(action, self.columns)[:, None, :]
        pieces = tf.reshape(abs(board), [-1, self.rows, self.columns])
        height = tf.cast(tf.reduce_sum(pieces * column, axis=[1, 2]), tf.int64)
        return (self.rows - 1 - height) * self.columns + tf.cast(action, tf.int64)
