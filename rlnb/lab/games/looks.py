"""What a game says of how to show it: its names, its picture, and the places to click in that."""

import pprint
import textwrap
from collections.abc import Sequence
from numbers import Integral

import numpy as np
from optree import tree_map
from PIL import Image, ImageDraw

from rlnb.adapters.games.boards import Boards, MatchBoards, TensorBoards
from rlnb.views.playback import fitted, png


class Looks:
    """Nothing is guessed: a game that declares no grid has none."""

    def __init__(self, name: str, move_names: Sequence[str] | None, boards: Boards) -> None:
        self._name, self._boards = name, boards
        n = int(boards.action_space.n)
        self.moves = self._names("action_names", move_names, "move", n)
        self.grid: tuple[int, int] | None = None
        players = None
        if isinstance(boards, MatchBoards):
            players = boards.matches[0].env.possible_agents
        elif isinstance(boards, TensorBoards):
            players = boards.game.player_names
            self.grid = self._checked_grid(boards.game.move_grid())
        self.players = self._names("player_names", players, "player", 2)

    def picture(self) -> bytes | None:
        """The game as a PNG, if it draws any."""
        frame = self._boards.render(0)
        return None if frame is None else png(fitted(frame))

    def observation(self, player: int) -> str:
        seen = self._boards.observe(np.array([player]))
        return pprint.pformat(tree_map(lambda x: x[0].tolist(), seen), width=50, compact=True)

    def _names(self, what: str, given: Sequence[str] | None, each: str, n: int) -> tuple[str, ...]:
        if given is None:
            return tuple(f"{each} {i}" for i in range(n))
        if len(given) != n:
            raise ValueError(
                f"{self._name}'s {what} must have {n} names, one for each {each}; got {given!r}."
            )
        return tuple(map(str, given))

    def _checked_grid(self, grid: tuple[int, int] | None) -> tuple[int, int] | None:
        if grid is None:
            return None
        is_pair = np.shape(grid) == (2,) and all(isinstance(x, Integral) and x > 0 for x in grid)
        if not is_pair or grid[0] * grid[1] > len(self.moves):
            raise ValueError(
                f"{self._name}.move_grid() must give (rows, columns), with no more places than "
                f"its {len(self.moves)} moves; got {grid!r}."
            )
        if self.picture() is None:
            raise ValueError(f"{self._name} has a move_grid(), but no render() to draw under it.")
        return grid


def picture_of_text(text: str) -> bytes:
    """A still picture, for a game that draws none."""
    lines = [part for line in text.splitlines() for part in textwrap.wrap(line, 70)]
    picture = Image.new("RGB", (480, 16 + 20 * len(lines)), "white")
    pen = ImageDraw.Draw(picture)
    for i, line in enumerate(lines):
        pen.text((8, 8 + 20 * i), line, "black")
    return png(picture)
