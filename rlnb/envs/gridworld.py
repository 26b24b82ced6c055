"""Gridworlds drawn from a text map. Their rules are known, so their values can be found exactly."""

import copy
import math
import os
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

from rlnb.envs.tensor_env import TensorEnv
from rlnb.envs.text_maps import describe, read_cells, read_text
from rlnb.maths import planning
from rlnb.maths.random import Random
from rlnb.runtime.backend import Tensor, tf
from rlnb.runtime.checks import COUNT, FRACTION, Number, check_argument
from rlnb.runtime.data import DATA

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # (rows down, columns right)
COLOURS = {
    ".": "#f7f3ea",
    "#": "#555555",
    "S": "#dbe9f6",
    "G": "#7bc47f",
    "X": "#e06666",
    "C": "#f0b27a",
}
_LEGEND = {".": "floor", "#": "wall", "S": "start", "G": "goal", "X": "pit", "C": "cliff"}
_REWARD = Number(-math.inf)


class Gridworld(TensorEnv):
    """Observes its cell, numbered row by row, and moves up, right, down or left.

    In the map, `.` is floor, `#` a wall, and `S` a start; with several, one is drawn. Entering a
    goal `G` or a pit `X` ends the episode, and a cliff `C` sends the agent back to a start. Those
    three pay their own rewards, and any other move `step_reward`. With chance `slip`, a move goes
    to the left or right of where it was meant to.
    """

    action_space = spaces.Discrete(4)
    action_names = "up", "right", "down", "left"
    render_fps = 4

    def __init__(
        self,
        text: str,
        *,
        step_reward: float = 0.0,
        goal_reward: float = 1.0,
        pit_reward: float = -1.0,
        cliff_reward: float = -100.0,
        slip: float = 0.0,
        max_episode_steps: int = 200,
    ) -> None:
        if not isinstance(text, str):
            raise TypeError("The map must be text. For a file, use Gridworld.from_file(path).")
        self.cells, _ = read_cells(text, _LEGEND, "the map")
        if "S" not in self.cells:
            raise ValueError(f"The map has no start. Use: {describe(_LEGEND)}.")
        self.step_reward = check_argument("step_reward", step_reward, _REWARD)
        self.goal_reward = check_argument("goal_reward", goal_reward, _REWARD)
        self.pit_reward = check_argument("pit_reward", pit_reward, _REWARD)
        self.cliff_reward = check_argument("cliff_reward", cliff_reward, _REWARD)
        self.slip = check_argument("slip", slip, FRACTION)
        self.max_episode_steps = check_argument("max_episode_steps", max_episode_steps, COUNT)
        self.observation_space = spaces.Discrete(self.cells.size)
        self._preset = "gridworlds"

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        return cls(read_text(path), **options)

    def find(self, letters: str) -> np.ndarray:
        """The numbers of the cells that have any of these letters."""
        return np.flatnonzero(np.isin(self.cells, list(letters)))

    def with_cell(self, row: int, column: int, letter: str) -> Self:
        """A copy in which one cell has another letter."""
        row = check_argument("row", row, Number(0, self.cells.shape[0] - 1, whole=True))
        column = check_argument("column", column, Number(0, self.cells.shape[1] - 1, whole=True))
        if letter not in [*_LEGEND]:
            raise ValueError(f"There is no letter {letter!r}. Use: {describe(_LEGEND)}.")
        world = copy.copy(self)
        world.cells = self.cells.copy()
        world.cells[row, column] = letter
        if "S" not in world.cells:
            raise ValueError("That is the only start, and the map needs one.")
        return world

    def arguments(self) -> dict[str, Any]:
        """Those that make it again."""
        names = [
            "step_reward",
            "goal_reward",
            "pit_reward",
            "cliff_reward",
            "slip",
            "max_episode_steps",
        ]
        text = "\n".join(map("".join, self.cells))
        return {"text": text} | {name: np.asarray(getattr(self, name)).item() for name in names}

    # ---- The task ----

    def reset(self, n: int, random: Random) -> Tensor:
        return tf.gather(self.find("S"), random.integers([n], len(self.find("S"))))

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        return self.step_on(self.codes(), state, action, random)

    def codes(self) -> np.ndarray:
        """A number for each cell's letter."""
        return np.argmax(self.cells.reshape(-1, 1) == [*_LEGEND], axis=1)

    def step_on(self, codes: Tensor, state: Tensor, action: Tensor, random: Random) -> Any:
        """A program that is given the `codes` need not be compiled again when the map changes."""
        n, letters = action.shape[0], np.array([*_LEGEND])
        turn = tf.where(random.uniform([n]) < self.slip, 2 * random.integers([n], 2) - 1, 0)
        cell = tf.gather(self._beside().ravel(), 4 * state + (action + turn) % 4)
        cell = tf.where(tf.gather(letters == "#", tf.gather(codes, cell)), state, cell)
        code = tf.gather(codes, cell)
        state = tf.where(tf.gather(letters == "C", code), self.reset(n, random), cell)
        return state, tf.gather(self._pay(), code), tf.gather(np.isin(letters, [*"GX"]), code)

    def _beside(self) -> np.ndarray:
        """[cell, direction]: the next cell that way, or at an edge the same one."""
        here = np.arange(self.cells.size)
        places = np.stack(np.unravel_index(here, self.cells.shape), 1)[:, None] + MOVES
        return np.ravel_multi_index(tuple(places.T), self.cells.shape, mode="clip").T

    def _neighbours(self) -> np.ndarray:
        """The same, with moves into a wall staying where they are too."""
        there = self._beside()
        return np.where(self.cells.ravel()[there] == "#", np.arange(len(there))[:, None], there)

    def _pay(self) -> np.ndarray:
        """For entering a cell, by its code."""
        special = {"G": self.goal_reward, "X": self.pit_reward, "C": self.cliff_reward}
        return np.array([special.get(letter, self.step_reward) for letter in _LEGEND])

    def render(self, state: np.ndarray) -> np.ndarray:
        side = max(4, 360 // max(self.cells.shape))
        image = Image.new("RGB", (side * self.cells.shape[1], side * self.cells.shape[0]))
        draw = ImageDraw.Draw(image)
        for cell, ((row, column), letter) in enumerate(np.ndenumerate(self.cells)):
            box = side * np.array([column, row, column + 1, row + 1])
            draw.rectangle(box.tolist(), COLOURS[letter], "white")
            if cell == state:
                draw.ellipse((box + side // 5 * np.array([1, 1, -1, -1])).tolist(), "steelblue")
        return np.asarray(image)

    # ---- Exact values. They leave the time limit out, as agents do. ----

    def model(self) -> tuple[np.ndarray, np.ndarray]:
        """The chances of going on, [cell, action, next cell], and the rewards, [cell, action]."""
        n, live = self.cells.size, self.find(".S")
        enters = np.zeros((n, 4, n))
        for turn, chance in (0, 1 - self.slip), (1, self.slip / 2), (-1, self.slip / 2):
            cells = np.roll(self._neighbours(), -turn, axis=1)[live]
            enters[live[:, None], np.arange(4), cells] += chance
        moves = enters * np.isin(np.arange(n), live)
        falls = enters[:, :, self.find("C")].sum(2, keepdims=True)
        moves[:, :, self.find("S")] += falls / len(self.find("S"))
        return moves, enters @ self._pay()[self.codes()]

    def value_iteration(self, gamma: float = 0.99) -> planning.Solution:
        """The best `values`, `q` and `policy`, and the values after each of the `sweeps`."""
        return planning.value_iteration(*self.model(), check_argument("gamma", gamma, FRACTION))

    def policy_iteration(self, gamma: float = 0.99) -> planning.Solution:
        """The same, with the values of each policy on the way as `sweeps`."""
        return planning.policy_iteration(*self.model(), check_argument("gamma", gamma, FRACTION))

    def policy_values(self, policy: Any, gamma: float = 0.99) -> np.ndarray:
        """The value of each cell, given an action for each, or chances [cell, action]."""
        policy, n = np.asarray(policy, float), self.cells.size
        chances = policy[:, None] == np.arange(4) if policy.shape == (n,) else policy
        if chances.shape != (n, 4) or chances.min() < 0 or not np.allclose(chances.sum(1), 1):
            raise ValueError(f"policy must be {n} actions from 0 to 3, or {n} rows of 4 chances.")
        gamma = check_argument("gamma", gamma, FRACTION)
        return planning.policy_values(*self.model(), gamma, chances)


def small(**options: Any) -> Gridworld:
    """After Russell and Norvig's 4 × 3 world."""
    return _built_in("small", {"step_reward": -0.04, "slip": 0.2} | options)


def cliff(**options: Any) -> Gridworld:
    """After Sutton and Barto's example 6.6."""
    return _built_in("cliff", {"step_reward": -1, "goal_reward": -1} | options)


def four_rooms(**options: Any) -> Gridworld:
    """After Sutton, Precup and Singh 1999."""
    return _built_in("four_rooms", {"step_reward": -0.01} | options)


def dyna_maze(**options: Any) -> Gridworld:
    """After Sutton and Barto's example 8.1. A first episode of random steps is long."""
    return _built_in("dyna_maze", {"max_episode_steps": 5000} | options)


def _built_in(name: str, options: dict[str, Any]) -> Gridworld:
    return Gridworld.from_file(DATA / "maps" / f"{name}.txt", **options)
