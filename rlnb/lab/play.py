"""Buttons that let a person play a task."""

import weakref
from typing import Any

import ipywidgets as widgets
import numpy as np
from gymnasium import spaces

from rlnb.adapters.task import Task
from rlnb.backend.checks import Number, check_argument
from rlnb.training.loops.scoring import in_words
from rlnb.views import markup
from rlnb.views.cells import close_on_rerun
from rlnb.views.page import Still
from rlnb.views.playback import drawn, fitted, no_screen, png


def play(env: Any, *, seed: int | None = None) -> "Game":
    """A task's picture, with a button for each action. Make it the last line of a cell."""
    seed = check_argument("seed", seed, Number(0, whole=True, optional=True))
    return Game(Task(env, in_parts=False), seed)


class Game:
    """A task that a person plays. `act(action)` and `restart()` do what the buttons do."""

    def __init__(self, task: Task, seed: int | None) -> None:
        space = task.action_space
        if not isinstance(space, spaces.Discrete):
            raise ValueError(f"Buttons need Discrete actions, and {task.name} has {space}.")
        self._name = task.name
        self._actions = task.actions
        self._seeds = np.random.default_rng(seed)
        self._names = task.action_names or tuple(f"action {a}" for a in range(space.n))
        with no_screen():
            self._envs = task.open_copies(1, render=True)
        weakref.finalize(self, self._envs.close)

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
        self.reward = 0.0
        self.length = 0
        self.over = False
        self._show(self._envs.reset(int(self._seeds.integers(2**31))).action_mask)

    def act(self, action: int | str) -> None:
        """Take an action, by its name or its number from 0."""
        if action in self._names:
            action = self._names.index(action)
        if isinstance(action, str) or action not in range(len(self._names)):
            raise ValueError(f"There is no action {action!r}; there are {list(self._names)}.")
        if self._buttons[action].disabled:
            raise ValueError("The episode is over." if self.over else "That action is masked.")
        outcome, percept = self._envs.step(self._actions.values(np.full(self._envs.n, action)))
        self.reward += float(outcome.reward[0])
        self.length += 1
        self.over = bool(outcome.terminated[0] or outcome.truncated[0])
        self._show(percept.action_mask)

    def _pressed(self, action: int | None) -> None:
        try:
            if action is None:
                self.restart()
            elif not self._buttons[action].disabled:  # a quick second click may have been queued
                self.act(action)
        except Exception as error:  # a notebook would only log it
            self._status.value = markup.text(repr(error), f"color:{markup.BAD}")

    def _show(self, mask: np.ndarray | None) -> None:
        if not self.over:  # or the environment has begun its next episode already
            with no_screen():
                self._picture.value = png(fitted(drawn(self._envs.render(), self._name)))
        for action, button in enumerate(self._buttons):
            button.disabled = self.over or (mask is not None and not mask[0, action])
        self._status.value = markup.text(repr(self))

    def __repr__(self) -> str:
        so_far = f"{self.length} steps, reward {self.reward:.4g}"
        if self.over:
            return f"Over after {so_far}{in_words(self._envs.measures(0))}"
        return so_far

    def _ipython_display_(self) -> None:
        Still(self.widget, lambda: self._picture.value, repr(self))
