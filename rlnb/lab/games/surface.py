"""The part of a board that a person moves on: the picture, and something to click for each move."""

from collections.abc import Callable, Collection, Mapping

import ipywidgets as widgets

from rlnb.lab.games.looks import Looks
from rlnb.views import markup

_MOST_BUTTONS = 40  # With more moves than this, those that are not legal have no button.
_WHOLE_GRID = "1 / 1 / -1 / -1"


class Surface:
    """A move in the game's grid is a clear button that lies over its place in the picture."""

    def __init__(self, looks: Looks, on_click: Callable[[int], None]) -> None:
        self._looks, self._on_click = looks, on_click
        self._buttons: dict[int, widgets.Button] = {}  # by move
        rows, self._columns = looks.grid or (0, 1)
        self._places = range(rows * self._columns)
        self._others = range(len(self._places), len(looks.moves))

        self._picture = widgets.Image(layout={"grid_area": _WHOLE_GRID})
        self._marks = widgets.HTML(layout={"grid_area": _WHOLE_GRID}).add_class("rlnb-marks")
        places = [self._button(move).add_class("rlnb-place") for move in self._places]
        for move, button in enumerate(places):
            button.layout.grid_area = self._area(move)
        tracks = {
            "grid_template_rows": f"repeat({max(rows, 1)}, minmax(0, 1fr))",
            "grid_template_columns": f"repeat({self._columns}, minmax(0, 1fr))",
        }
        self._tracks = ";".join(f"{name.replace('_', '-')}:{x}" for name, x in tracks.items())
        self._stack = widgets.GridBox([self._picture, self._marks, *places], layout=tracks)
        self._stack.add_class("rlnb-stack")
        self._text = widgets.HTML()
        self._row = widgets.HBox().add_class("rlnb-row")
        self.widget = widgets.VBox([self._stack, self._text, self._row]).add_class("rlnb-surface")

    def draw(self, player: int) -> None:
        """Show the game's picture, or if it has none, what this player observes."""
        picture = self._looks.picture()
        self._picture.value = picture or b""
        self._stack.layout.display = None if picture else "none"
        if picture:
            self._text.value = ""
        else:
            title = markup.text(f"What {self._looks.players[player]} observes")
            self._text.value = title + markup.equation(self._looks.observation(player))

    def allow(self, legal: Collection[int]) -> None:
        """Let these moves be clicked, and no others."""
        offered: Collection[int] = self._others
        if len(self._others) > _MOST_BUTTONS:
            offered = [move for move in legal if move in self._others]
        for move in offered:
            self._button(move)
        for move, button in self._buttons.items():
            button.disabled = move not in legal
            button.layout.display = None if move in self._places or move in offered else "none"
        self._row.children = [self._buttons[m] for m in sorted(self._buttons) if m in self._others]

    def mark(self, replies: Collection[int], labels: Mapping[int, str], choice: int | None) -> None:
        """Underline the places where the opponent has just moved, and write labels on others."""
        marks = []
        for move in self._places:
            area = f'style="grid-area:{self._area(move)}"'
            if move in replies:
                marks.append(f'<div class="rlnb-reply" {area}></div>')
            if move in labels:
                kind = "rlnb-label rlnb-choice" if move == choice else "rlnb-label"
                marks.append(f'<div class="{kind}" {area}>{markup.text(labels[move])}</div>')
        self._marks.value = f'<div aria-hidden="true" style="{self._tracks}">{"".join(marks)}</div>'

    def _button(self, move: int) -> widgets.Button:
        if move not in self._buttons:
            name = self._looks.moves[move]
            self._buttons[move] = widgets.Button(description=name, tooltip=name)
            self._buttons[move].on_click(lambda _: self._on_click(move))
        return self._buttons[move]

    def _area(self, move: int) -> str:
        row, column = divmod(move, self._columns)
        return f"{row + 1} / {column + 1}"
