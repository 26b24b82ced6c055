"""Buttons that let a person play a task."""

import weakref
from typing import Any

import ipywidgets as widgets
import numpy as np
from gymnasium import spaces

from rlnb.adapters.games.players import Player
from rlnb.adapters.games.recognising import left_alone
from rlnb.adapters.task import Task
from rlnb.backend.checks import Number, check_argument
from rlnb.lab.games.board import GameBoard
from rlnb.lab.referee import Referee
from rlnb.training.loops.scoring import in_words
from rlnb.views import markup
from rlnb.views.cells import close_on_rerun
from rlnb.views.page import Still
from rlnb.views.playback import drawn, fitted, png

# By whether the player has won: the headline, and the colour of the bar beside it.
_HEADLINES = {
    True: ("✓ You won.", markup.GOOD),
    False: ("✗ You lost.", markup.BAD),
    None: ("■ The episode is over.", markup.DIM),
}


def play(
    env: Any, *, opponent: Player | None = None, seat: int | None = None, seed: int | None = None
) -> "Game | GameBoard":
    """A task or a game for you to play by clicking. Make it the last line of a cell.

    Args:
        opponent: In a game for two: an agent, a function of an observation, a `TreeSearch` or
            "random". With none, you make both players' moves.
        seat: Which player you are against the opponent: 0, which is the default, or 1.
    """
    seed = check_argument("seed", seed, Number(0, whole=True, optional=True))
    task = Task(left_alone(env), in_parts=False)
    if task.is_game:
        return GameBoard(task, opponent, seat, seed)
    if opponent is not None or seat is not None:
        raise ValueError(
            f"{task.name} is a task for one player, so leave out opponent and seat. They are for "
            "games for two, such as rlnb.TicTacToe(). To see an agent play it, use agent.watch()."
        )
    return Game(task, seed)


class Game:
    """A task that a person plays. `act(action)` and `restart()` do what the buttons do.

    Once it is `over`, `reason` says how it went, and `won` is True or False. Before that, and in a
    task that has no winning or losing, `won` is None.
    """

    def __init__(self, task: Task, seed: int | None) -> None:
        space = task.action_space
        if not isinstance(space, spaces.Discrete):
            raise ValueError(f"Buttons need Discrete actions, and {task.name} has {space}.")
        self._name = task.name
        self._seeds = np.random.default_rng(seed)
        self._names = task.action_names or tuple(f"action {a}" for a in range(space.n))
        self._referee = Referee(task)
        weakref.finalize(self, self._referee.envs.close)

        self._picture = widgets.Image(layout={"max_width": "100%", "align_self": "flex-start"})
        self._status = widgets.HTML()
        self._buttons = [widgets.Button(description=name) for name in self._names]
        again = widgets.Button(description="New episode", button_style="primary")
        for action, button in enumerate(self._buttons):
            button.on_click(lambda _, action=action: self._pressed(action))
        again.on_click(lambda _: self._pressed(None))
        for button in *self._buttons, again:
            button.layout.width = "auto"
        row = widgets.HBox([*self._buttons, again], layout={"flex_flow": "row wrap"})
        self.widget = widgets.VBox([self._picture, row, self._status]).add_class("rlnb-game")
        close_on_rerun(self.widget)
        self.restart()

    def restart(self) -> None:
        self._referee.reset(int(self._seeds.integers(2**31)))
        self._follow()

    def act(self, action: int | str) -> None:
        """Take an action, by its name or its number from 0."""
        if action in self._names:
            action = self._names.index(action)
        if isinstance(action, str) or action not in range(len(self._names)):
            raise ValueError(f"There is no action {action!r}; there are {list(self._names)}.")
        if self._buttons[action].disabled:
            raise ValueError("The episode is over." if self.over else "That action is masked.")
        self._referee.step(int(action))
        self._follow()

    def _pressed(self, action: int | None) -> None:
        try:
            if action is None:
                self.restart()
            elif not self._buttons[action].disabled:  # a quick second click may have been queued
                self.act(action)
        except Exception as error:  # a notebook would only log it
            self._status.value = markup.text(repr(error), f"color:{markup.BAD}")

    def _follow(self) -> None:
        """Bring the attributes and the widgets up to date with the episode."""
        referee = self._referee
        self.reward = float(sum(referee.rewards))
        self.length = len(referee.rewards)
        self.over = referee.over
        self.won: bool | None = None
        self.reason = ""
        self._picture.value = png(fitted(drawn(referee.frame, self._name)))
        for action, button in enumerate(self._buttons):
            button.disabled = self.over or not (referee.mask is None or referee.mask[0, action])
        if not self.over:
            self._status.value = markup.text(self._score())
            return

        self.won, self.reason = referee.verdict()
        headline, colour = _HEADLINES[self.won]
        # The words keep the theme's own colour, so that they can be read in a light or a dark one.
        style = f"border-left:5px solid {colour};padding:0.2em 0.7em;line-height:1.5;max-width:40em"
        lines = markup.text(headline, "font-weight:700;font-size:130%")
        lines += markup.text(self.reason) + markup.text(self._score())
        self._status.value = f'<div role="status" style="{style}">{lines}</div>'

    def _score(self) -> str:
        steps = "1 step" if self.length == 1 else f"{self.length} steps"
        so_far = f"{steps}, reward {self.reward:.4g}"
        if self.over:
            return f"Over after {so_far}{in_words(self._referee.envs.measures(0))}"
        return so_far

    def __repr__(self) -> str:
        if self.over:
            return f"{_HEADLINES[self.won][0]} {self.reason} {self._score()}"
        return self._score()

    def _ipython_display_(self) -> None:
        Still(self.widget, lambda: self._picture.value, repr(self))
