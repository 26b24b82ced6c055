"""A board on which a person plays a game for two."""

import weakref
from collections.abc import Callable
from numbers import Integral

import ipywidgets as widgets
import pandas as pd

from rlnb.adapters.games.boards import Boards
from rlnb.adapters.games.players import OtherAgent, Player, mover_for
from rlnb.adapters.task import Task
from rlnb.backend.checks import Number, check_argument, flag
from rlnb.core.agent import Agent
from rlnb.envs.spaces import layout
from rlnb.lab.games import telling
from rlnb.lab.games.looks import Looks, picture_of_text
from rlnb.lab.games.opinion import Opinion, opinion_of
from rlnb.lab.games.sitting import Sitting
from rlnb.lab.games.style import STYLE
from rlnb.lab.games.surface import Surface
from rlnb.views.cells import close_on_rerun
from rlnb.views.page import Still


class GameBoard:
    """A game for two. `act`, `undo`, `restart` and `show_view` do what the controls do."""

    def __init__(
        self, task: Task, opponent: Player | None, seat: int | None, seed: int | None
    ) -> None:
        if isinstance(opponent, OtherAgent):
            opponent = opponent.agent
        boards = task.boards(1)
        weakref.finalize(self, boards.close)
        self._agent = opponent if isinstance(opponent, Agent) else None
        if self._agent is not None:
            _require_same_game(self._agent, boards, task.name)
        self._opponent_name = _name_of(opponent)
        mover = None if opponent is None else mover_for(opponent, boards)
        self._sitting = Sitting(boards, mover, seed)
        self._looks = Looks(task.name, task.action_names, boards)
        self._sitting.seat = self._checked_seat(seat)
        self._shows_view = False
        self._still: Still | None = None
        self._make_widgets()
        self._change(lambda: None)  # which has the opponent move, if it is first

    # ---- What the controls do ----

    def act(self, move: int | str) -> None:
        """Make a move, by its name or its number from 0. The opponent then replies."""
        number = self._checked_move(move)
        self._change(lambda: self._sitting.move(number))

    def undo(self) -> None:
        """Take back your last move, and the opponent's replies to it."""
        self._change(self._sitting.undo)

    def restart(self, seat: int | None = None) -> None:
        """Begin a new game, in the same seat unless another is given."""
        seat = self._checked_seat(seat)
        self._change(lambda: self._sitting.restart(seat))

    def show_view(self, shown: bool = True) -> None:
        """Show or hide what the agent thinks of each move that you may make."""
        shown = check_argument("shown", shown, flag)
        self._require_agent()
        self._shows_view = shown
        self._draw()
        self._draw_view()

    def view(self) -> pd.DataFrame:
        """What the agent thinks of each move that you may make, with a row for each."""
        moves = self._opinion().moves
        return moves.rename(lambda move: self._looks.moves[move]).rename_axis("move")

    # ---- How it stands ----

    @property
    def seat(self) -> int:
        return self._sitting.seat

    @property
    def legal(self) -> list[int]:
        """The moves that you may make now."""
        return self._sitting.legal

    @property
    def moves(self) -> list[int]:
        """Both players' moves in this game, in order."""
        return [turn.move for turn in self._sitting.turns]

    @property
    def over(self) -> bool:
        return self._sitting.over

    @property
    def won(self) -> bool | None:
        """Whether the player in `seat` has won. It is None for a draw, and until the end."""
        result = self._sitting.result
        return result > 0 if result else None

    @property
    def score(self) -> dict[str, int]:
        """Your wins, draws and losses on this board."""
        record = self._sitting.record
        return {"wins": record[1], "draws": record[0], "losses": record[-1]}

    def __repr__(self) -> str:
        lines = telling.status(self._sitting, self._looks, self._opponent_name)
        return " ".join(filter(None, lines))

    def _ipython_display_(self) -> None:
        self._still = Still(self.widget, self._still_picture, repr(self))

    # ---- Checks ----

    def _checked_seat(self, seat: int | None) -> int:
        if seat is None:
            return self.seat
        if self._sitting.opponent is None:
            raise ValueError("With no opponent you play both seats: give one, or leave seat out.")
        return check_argument("seat", seat, Number(0, 1, whole=True))

    def _checked_move(self, move: int | str) -> int:
        self._require_turn()
        names = self._looks.moves
        number = names.index(move) if isinstance(move, str) and move in names else move
        if not isinstance(number, Integral) or number not in self.legal:
            allowed = ", ".join(f"{legal} ({names[legal]!r})" for legal in self.legal)
            raise ValueError(f"{move!r} is not a legal move. The legal ones are {allowed}.")
        return int(number)

    def _require_turn(self) -> None:
        if self.over:
            raise ValueError("The game is over: use undo() or restart().")
        if self._sitting.is_opponents_turn:
            raise ValueError(f"{self._opponent_name} has not replied: use undo() or restart().")

    def _require_agent(self) -> Agent:
        if self._agent is None:
            raise ValueError("Only an agent has a view of the moves: give one as the opponent.")
        return self._agent

    def _opinion(self) -> Opinion:
        agent = self._require_agent()
        self._require_turn()
        return opinion_of(agent, self._sitting.boards)

    # ---- The widgets ----

    def _make_widgets(self) -> None:
        self._surface = Surface(self._looks, self._move_clicked)
        self._status, self._error, self._view = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self._undo = widgets.Button(description="Undo")
        self._undo.on_click(lambda _: self._on_click(self.undo))
        again = widgets.Button(description="New game", button_style="primary")
        again.on_click(lambda _: self._on_click(self.restart))
        seats = [(name, seat) for seat, name in enumerate(self._looks.players)]
        self._seat = widgets.Dropdown(description="You play", options=seats, value=self.seat)
        self._seat.observe(lambda _: self._seat_chosen(), "value")
        self._toggle = widgets.Checkbox(description="Show the agent's view", indent=False)
        self._toggle.observe(lambda _: self._view_toggled(), "value")
        # These are hidden, and not left out, so that they are closed with the rest.
        self._seat.layout.display = "none" if self._sitting.opponent is None else None
        self._toggle.layout.display = "none" if self._agent is None else None

        controls = widgets.HBox([self._undo, again, self._seat, self._toggle]).add_class("rlnb-row")
        side = widgets.VBox([controls, self._status, self._error, self._view])
        style = widgets.HTML(STYLE, layout={"display": "none"})
        self.widget = widgets.HBox([style, self._surface.widget, side.add_class("rlnb-side")])
        close_on_rerun(self.widget.add_class("rlnb-board"))

    def _move_clicked(self, move: int) -> None:
        if move in self.legal:  # a quick second click may have been queued
            self._on_click(lambda: self.act(move))

    def _seat_chosen(self) -> None:
        if self._seat.value != self.seat:  # or else the control is only following the board
            self._on_click(lambda: self.restart(self._seat.value))

    def _view_toggled(self) -> None:
        if self._toggle.value != self._shows_view:
            self._on_click(lambda: self.show_view(self._toggle.value))

    def _on_click(self, do: Callable[[], None]) -> None:
        try:
            do()
        except Exception as error:  # a notebook would only log it
            self._error.value = telling.error_html(error)

    def _change(self, change: Callable[[], None]) -> None:
        """Make the change, have the opponent reply, and show how the game then stands."""
        self._error.value = ""
        self._surface.widget.add_class("rlnb-waiting")
        try:
            change()
            if self._sitting.is_opponents_turn:
                self._draw(thinking=True)  # an agent's first reply has to be compiled
                self._sitting.reply()
        except Exception as error:
            self._error.value = telling.error_html(error)
            raise
        finally:  # after an interrupt too
            self._surface.widget.remove_class("rlnb-waiting")
            self._surface.allow(self.legal)
            self._undo.disabled = not self._sitting.can_undo
            self._draw()
        if self._still:
            self._still.update()
        self._draw_view()

    def _draw(self, thinking: bool = False) -> None:
        sitting = self._sitting
        self._seat.value, self._toggle.value = self.seat, self._shows_view
        self._status.value = telling.status_html(
            sitting, self._looks, self._opponent_name, thinking
        )
        self._view.value = ""
        self._surface.mark(sitting.replies, {}, None)
        self._surface.draw(self._viewer())

    def _draw_view(self) -> None:
        if not (self._shows_view and self.legal):
            return
        self._view.value = "The agent is thinking…"
        try:
            opinion, choice = self._opinion(), self._sitting.opponents_choice()
        finally:
            self._view.value = ""
        names = self._looks.moves
        self._view.value = telling.opinion_html(opinion, choice, names, self._opponent_name)
        self._surface.mark(self._sitting.replies, telling.labels(opinion), choice)

    def _viewer(self) -> int:
        """Whose observation the person may see."""
        return self._sitting.player if self._sitting.opponent is None else self.seat

    def _still_picture(self) -> bytes:
        looks = self._looks
        return looks.picture() or picture_of_text(f"Observed: {looks.observation(self._viewer())}")


def _name_of(opponent: Player | None) -> str:
    if isinstance(opponent, str):
        return opponent.capitalize()
    name = str(getattr(opponent, "__name__", type(opponent).__name__))
    return "Opponent" if name in ("<lambda>", "partial") else name


def _require_same_game(agent: Agent, boards: Boards, game: str) -> None:
    agents = agent.observation_space, agent.action_space
    games = boards.observation_space, boards.action_space
    if layout(*agents) != layout(*games):
        raise ValueError(
            f"{game} has observations {games[0]} and moves {games[1]}, but the opponent was built "
            f"for {agents[0]} and {agents[1]}. Give an agent that was made for this game."
        )
