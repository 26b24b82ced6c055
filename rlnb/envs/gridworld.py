"""Gridworlds drawn from a text map. Their rules are known, so their values can be found exactly."""

import copy
import math
import os
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from PIL import Image, ImageColor, ImageDraw
from scipy import sparse

from rlnb.backend.checks import COUNT, FRACTION, Number, check_argument
from rlnb.backend.data import DATA
from rlnb.backend.frameworks import Tensor, tf
from rlnb.backend.worker_pool import free_memory
from rlnb.envs.tensor_env import TensorEnv, Verdict
from rlnb.envs.text_maps import describe, read_cells, read_text
from rlnb.envs.wording import times
from rlnb.maths import planning
from rlnb.maths.random import Random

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
_MOST_CELLS = 10**7
_PICTURE_SIDE = 360  # in pixels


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
        size = sum(map(text.upper().count, _LEGEND))
        if size > _MOST_CELLS:
            raise ValueError(
                f"The map has {size:,} cells, and a gridworld may have {_MOST_CELLS:,}. An agent "
                "sees only its cell's number, so it must keep and learn values for each cell "
                "apart. Use a smaller map, or a task of your own that observes row and column."
            )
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
        numbers = {name: np.asarray(getattr(self, name)).item() for name in names}
        return {"text": self.text()} | numbers

    @property
    def _text(self) -> str:
        """Where a setting looks for the constructor's argument, as `text` is a method."""
        return self.text()

    def text(self) -> str:
        """The map, with a line for each row."""
        return "\n".join(map("".join, self.cells.tolist()))

    # ---- The task ----

    def reset(self, n: int, random: Random) -> Tensor:
        starts = self.find("S")
        return tf.gather(starts, random.integers([n], len(starts)))

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        n, codes, letters = action.shape[0], self.codes(), np.array([*_LEGEND])
        turn = tf.where(random.uniform([n]) < self.slip, 2 * random.integers([n], 2) - 1, 0)
        cell = tf.gather(self._beside().ravel(), 4 * state + (action + turn) % 4)
        cell = tf.where(tf.gather(letters == "#", tf.gather(codes, cell)), state, cell)
        code = tf.gather(codes, cell)
        state = tf.where(tf.gather(letters == "C", code), self.reset(n, random), cell)
        return state, tf.gather(self._pay(), code), tf.gather(np.isin(letters, [*"GX"]), code)

    def verdict(self, state: np.ndarray, terminated: bool, rewards: np.ndarray) -> Verdict:
        falls = ""
        # The state does not count the falls, but the rewards do if a fall pays unlike other steps.
        fall = np.float32(self.cliff_reward)
        if fall != np.float32(self.step_reward):
            on_the_way = rewards[:-1] if terminated else rewards
            if count := np.count_nonzero(on_the_way == fall):
                falls = f" You fell off the cliff {times(count)}."
        if terminated and self.cells.flat[state] == "G":
            return True, f"You reached the goal.{falls}"
        if terminated:
            return False, f"You fell into a pit.{falls}"
        if "G" in self.cells:
            return False, f"Time ran out before you reached the goal.{falls}"
        return None, f"Time ran out, and this map has no goal.{falls}"

    def codes(self) -> np.ndarray:
        """A number for each cell's letter."""
        return np.argmax(self.cells.reshape(-1, 1) == [*_LEGEND], axis=1)

    def _beside(self) -> np.ndarray:
        """[cell, direction]: the next cell that way, or at an edge the same one."""
        numbers = np.arange(self.cells.size).reshape(self.cells.shape)
        framed = np.pad(numbers, 1, mode="edge")
        up, down = framed[:-2, 1:-1], framed[2:, 1:-1]
        left, right = framed[1:-1, :-2], framed[1:-1, 2:]
        return np.stack([up, right, down, left], axis=-1).reshape(-1, 4)

    def _neighbours(self) -> np.ndarray:
        """The same, with moves into a wall staying where they are too."""
        there = self._beside()
        return np.where(self.cells.ravel()[there] == "#", np.arange(len(there))[:, None], there)

    def _pay(self) -> np.ndarray:
        """For entering a cell, by its code."""
        special = {"G": self.goal_reward, "X": self.pit_reward, "C": self.cliff_reward}
        return np.array([special.get(letter, self.step_reward) for letter in _LEGEND], float)

    def colours(self) -> np.ndarray:
        """Red, green and blue for each cell's letter, from 0 to 255."""
        palette = np.array([ImageColor.getrgb(COLOURS[letter]) for letter in _LEGEND], np.uint8)
        return palette[self.codes()]

    def render(self, state: np.ndarray) -> np.ndarray:
        longest = max(self.cells.shape)
        side = max(1, _PICTURE_SIDE // longest)  # of a cell
        pixels = self.colours().reshape(*self.cells.shape, 3)
        pixels = pixels.repeat(side, axis=0).repeat(side, axis=1)
        if side >= 4:  # there is room for lines between the cells
            pixels[::side] = pixels[:, ::side] = 255
        image = Image.fromarray(pixels)

        row, column = divmod(int(state), self.cells.shape[1])
        box = side * np.array([column, row, column + 1, row + 1])
        # On a large map the agent's dot spills over its cell, so that it can be seen.
        margin = side // 5 if side >= 4 else -max(2, longest // 120)
        dot = box + margin * np.array([1, 1, -1, -1])
        ImageDraw.Draw(image).ellipse(dot.tolist(), "steelblue")
        return np.asarray(image)

    # ---- Exact values. They leave the time limit out, as agents do. ----

    @property
    def has_model(self) -> bool:
        """False for a subclass that has rules of its own, and no `model` that describes them."""
        rules = ["step", "reset"] if "C" in self.cells else ["step"]
        return self._overrides("model") or not any(map(self._overrides, rules))

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Gridworld, method)

    def model(self) -> tuple[np.ndarray, np.ndarray]:
        """The chances of going on, [cell, action, next cell], and the rewards, [cell, action]."""
        need = 4 * self.cells.size**2 * np.dtype(float).itemsize
        if need > free_memory(need):
            raise MemoryError(
                f"model() has a chance for each pair of the {self.cells.size:,} cells, which takes "
                f"{need / 1e9:,.0f} GB. value_iteration and policy_values do without it."
            )
        moves, rewards = self._usual_model()
        return moves.dense(), rewards

    def _usual_model(self) -> tuple[planning.Moves, np.ndarray]:
        """From the rules of this class, in memory that is in proportion to the cells."""
        n = self.cells.size
        live = np.isin(self.cells.ravel(), [*".S"])
        cliff = self.cells.ravel() == "C"
        start = self.cells.ravel() == "S"
        pay = self._pay()[self.codes()]
        neighbours = self._neighbours()

        chances = sparse.csr_array((4 * n, n))
        falls, rewards = np.zeros((2, n, 4))
        for turn, chance in (0, 1 - self.slip), (1, self.slip / 2), (-1, self.slip / 2):
            entered = np.roll(neighbours, -turn, axis=1)  # [cell, action]
            happens = chance * live[:, None]
            rewards += happens * pay[entered]
            falls += happens * cliff[entered]
            goes_on = (happens * live[entered]).ravel()
            chances += sparse.csr_array(
                (goes_on, entered.ravel(), np.arange(4 * n + 1)), (4 * n, n)
            )
        return planning.Moves(chances, falls, start / start.sum()), rewards

    def _sparse_model(self) -> tuple[planning.Moves, np.ndarray]:
        if not self.has_model:
            raise ValueError(
                f"{type(self).__name__} has rules of its own, so its exact values are unknown. "
                "Give it a model() that describes them."
            )
        if self._overrides("model"):
            moves, rewards = self.model()
            return planning.Moves.from_dense(moves), rewards
        return self._usual_model()

    def best_q(self, gamma: float) -> np.ndarray:
        """The best Q, [cell, action], for a gamma below 1. On a large map it is the quickest."""
        # Until news of a goal reaches it, a cell is worth what wandering for ever would pay.
        guess = np.zeros(self.cells.size)
        guess[self.find(".S")] = self.step_reward / (1 - gamma)
        return planning.asynchronous_value_iteration(*self._sparse_model(), gamma, guess)

    def value_iteration(self, gamma: float = 0.99) -> planning.Solution:
        """The best `values`, `q` and `policy`, and the values after each of the `sweeps`."""
        gamma = check_argument("gamma", gamma, FRACTION)
        return planning.value_iteration(*self._sparse_model(), gamma)

    def policy_iteration(self, gamma: float = 0.99) -> planning.Solution:
        """The same, with the values of each policy on the way as `sweeps`."""
        gamma = check_argument("gamma", gamma, FRACTION)
        return planning.policy_iteration(*self._sparse_model(), gamma)

    def policy_values(self, policy: Any, gamma: float = 0.99) -> np.ndarray:
        """The value of each cell, given an action for each, or chances [cell, action]."""
        policy, n = np.asarray(policy, float), self.cells.size
        chances = policy[:, None] == np.arange(4) if policy.shape == (n,) else policy
        if chances.shape != (n, 4) or chances.min() < 0 or not np.allclose(chances.sum(1), 1):
            raise ValueError(f"policy must be {n} actions from 0 to 3, or {n} rows of 4 chances.")
        gamma = check_argument("gamma", gamma, FRACTION)
        return planning.policy_values(*self._sparse_model(), gamma, chances)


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
