"""A first-person maze with fruit and a goal, after Mirowski et al. 2017."""

import functools

import numpy as np
from gymnasium import spaces

from rlnb.backend.checks import COUNT, Number, check_argument, flag
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.navigation.first_person import FirstPerson, extended, new_trail
from rlnb.envs.navigation.renderer import Camera, Scene
from rlnb.envs.navigation.scenery import BLOCK_OF, TILE_OF
from rlnb.envs.tensor_env import Verdict
from rlnb.envs.wording import times
from rlnb.maths.random import Random

# For each action: the push ahead, the push to the right, and the turn to the right.
PUSHES = np.array([(1, 0, 0), (-1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1)], "f4")
SPEED, GLIDE, TURN = 0.5, 0.5, np.pi / 6  # cells a step at most; the share kept; radians
RADIUS, REACH = 0.2, 0.5  # how close the agent gets to a wall, and must get to take something


class Maze(FirstPerson):
    """Eat fruit, and reach the goal as often as possible. The goal sends the agent elsewhere.

    Args:
        layouts: How many mazes there are. Each episode draws one, so 1 is a fixed maze.
        seed: Which mazes those are.
        size: Pixels along each side of the picture.
        junctions: How many corridors run each way.
        fruit: How many apples there are. They do not grow back within an episode.
        shuffle: Place the goal and the fruit anew in each episode.
    """

    action_space = spaces.Discrete(6)
    action_names = "forward", "back", "step left", "step right", "turn left", "turn right"
    cell_metres = 1.0

    fruit_reward = 1.0
    goal_reward = 10.0

    def __init__(
        self,
        layouts: int = 1,
        *,
        seed: int = 0,
        size: int = 84,
        junctions: int = 4,
        fruit: int = 6,
        shuffle: bool = False,
        max_episode_steps: int = 300,
    ) -> None:
        super().__init__(size)
        velocity = spaces.Box(-1, 1, (3,))  # ahead, right and turning, as shares of the most
        self.observation_space = spaces.Dict({"picture": self._pictures, "velocity": velocity})
        self.layouts = check_argument("layouts", layouts, Number(1, 10_000, whole=True))
        self.seed = check_argument("seed", seed, Number(0, whole=True))
        self.junctions = check_argument("junctions", junctions, Number(2, 16, whole=True))
        self.fruit = check_argument("fruit", fruit, Number(0, self._cells.shape[1] - 2, whole=True))
        self.shuffle = check_argument("shuffle", shuffle, flag)
        self.max_episode_steps = check_argument("max_episode_steps", max_episode_steps, COUNT)
        self._preset = "mazes"

    def _mazes(self) -> tuple[np.ndarray, np.ndarray]:
        """The blocks of each maze, and the centres of its open cells."""
        return _layouts(self.layouts, self.seed, self.junctions)

    @property
    def _blocks(self) -> np.ndarray:
        return self._mazes()[0]

    @property
    def _cells(self) -> np.ndarray:
        return self._mazes()[1]

    def reset(self, n: int, random: Random) -> Nest:
        layout = random.integers([n], len(self._blocks))
        # The goal, then the fruit, then the cells to start from.
        cells = tf.gather(self._cells, layout)
        if self.shuffle:
            order = tf.argsort(random.uniform(cells.shape[:2]), stable=True)
            cells = tf.gather(cells, order, batch_dims=1)
        position, heading = self._start(cells, random)
        return {
            "layout": layout,
            "cells": cells,
            "position": position,
            "heading": heading,
            "motion": tf.zeros([n, 2]),  # the last step, east and south
            "turn": tf.zeros([n]),
            "eaten": tf.zeros([n, self.fruit], tf.bool),
            "goals": tf.zeros([n], tf.int64),
            "trail": new_trail(position),
        }

    def step(self, state: Nest, action: Tensor, random: Random) -> tuple[Nest, Tensor, Tensor]:
        forward, sideways, turn = tf.unstack(tf.gather(PUSHES, action), axis=1)
        heading = (state["heading"] + TURN * turn) % (2 * np.pi)
        ahead, right = _axes(heading)
        push = SPEED * (forward[:, None] * ahead + sideways[:, None] * right)
        position = self._slide(state, GLIDE * state["motion"] + (1 - GLIDE) * push)

        things = state["cells"][:, : 1 + self.fruit]
        touched = tf.reduce_all(tf.abs(things - position[:, None]) < REACH, axis=2)
        goal, fruit = touched[:, 0], touched[:, 1:] & ~state["eaten"]
        reward = self.goal_reward * tf.cast(goal, tf.float32)
        reward += self.fruit_reward * tf.reduce_sum(tf.cast(fruit, tf.float32), axis=1)

        elsewhere, new_heading = self._start(state["cells"], random)
        motion = tf.where(goal[:, None], 0.0, position - state["position"])
        position = tf.where(goal[:, None], elsewhere, position)
        state = state | {
            "position": position,
            "heading": tf.where(goal, new_heading, heading),
            "motion": motion,
            "turn": tf.where(goal, 0.0, turn),
            "eaten": state["eaten"] | fruit,
            "goals": state["goals"] + tf.cast(goal, tf.int64),
            "trail": extended(state["trail"], position),
        }
        return state, reward, tf.zeros_like(goal)

    def observe(self, state: Nest) -> Nest:
        along = [
            tf.reduce_sum(state["motion"] * axis, 1) / SPEED for axis in _axes(state["heading"])
        ]
        velocity = tf.clip_by_value(tf.stack([*along, state["turn"]], 1), -1, 1)
        return {"picture": self.view(state)[0], "velocity": velocity}

    def measures(self, state: Nest) -> dict[str, float]:
        return {"goals": float(state["goals"]), "fruit": float(state["eaten"].sum())}

    def verdict(self, state: Nest, terminated: bool, rewards: np.ndarray) -> Verdict:
        reason = (
            f"Time ran out, as it always does here. You reached the goal {times(state['goals'])}"
        )
        if self.fruit:
            reason += f", and ate {state['eaten'].sum()} of the {self.fruit} apples"
        return None, f"{reason}."

    def _start(self, cells: Tensor, random: Random) -> tuple[Tensor, Tensor]:
        n, empty = cells.shape[0], cells[:, 1 + self.fruit :]
        position = tf.gather(empty, random.integers([n], empty.shape[1]), batch_dims=1)
        return position, TURN * tf.cast(random.integers([n], 12), tf.float32)

    def _slide(self, state: Nest, motion: Tensor) -> Tensor:
        """Move east and then south, each only if no corner of the agent would be in a wall."""
        position, (height, width) = state["position"], self._blocks.shape[1:]
        corners = RADIUS * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)], "f4")
        for axis in np.eye(2, dtype=np.float32):
            tried = position + motion * axis
            x, y = tf.unstack(tf.cast(tried[:, None] + corners, tf.int64), axis=2)
            blocks = tf.gather(
                self._blocks.ravel(), (state["layout"][:, None] * height + y) * width + x
            )
            position = tf.where(tf.reduce_any(blocks > 0, 1, keepdims=True), position, tried)
        return position

    def _scene(self, state: Nest) -> tuple[Scene, Camera]:
        x, y = tf.unstack(state["position"], axis=1)
        cos, sin, n = tf.cos(state["heading"]), tf.sin(state["heading"]), x.shape[0]
        things = state["cells"][:, : 1 + self.fruit]
        scene = Scene(
            blocks=tf.gather(self._blocks, state["layout"]),
            floor=tf.fill([n], TILE_OF["floor 3"]),
            ceiling=TILE_OF["sky"],
            ceiling_height=1.0,
            tile_width=1.0,
            objects=[TILE_OF["goal"], *[TILE_OF["apple"]] * self.fruit],
            centres=tf.pad(things, [(0, 0), (0, 0), (0, 1)], constant_values=0.35),
            sizes=tf.concat([tf.fill([n, 1], 0.7), tf.where(state["eaten"], 0.0, 0.35)], axis=1),
        )
        return scene, Camera(x, y, tf.fill([n], 0.5), cos, sin, tf.zeros([n]))


def _axes(heading: Tensor) -> tuple[Tensor, Tensor]:
    """Unit vectors ahead and to the right."""
    cos, sin = tf.cos(heading), tf.sin(heading)
    return tf.stack([cos, sin], 1), tf.stack([-sin, cos], 1)


@functools.lru_cache(8)
def _layouts(count: int, seed: int, junctions: int) -> tuple[np.ndarray, np.ndarray]:
    """The blocks of each maze, and the centres of its open cells in a random order."""
    blocks, cells = [], []
    for number in range(count):
        random = np.random.default_rng([seed, number])
        walls = _dig(junctions, random)
        # Patches of wall share a colour, and serve as landmarks.
        rows, columns = np.indices(walls.shape) // 3
        patches = BLOCK_OF["bricks 0"] + random.integers(6, size=walls.shape)
        blocks.append(walls * patches[rows, columns])
        cells.append(random.permutation(np.argwhere(~walls)[:, ::-1] + 0.5))
    return np.array(blocks, np.int32), np.array(cells, np.float32)


def _dig(junctions: int, random: np.random.Generator) -> np.ndarray:
    """Kruskal's maze: in a random order, open each wall between junctions not yet joined."""
    walls = np.ones((2 * junctions + 1,) * 2, bool)
    walls[1::2, 1::2] = False
    part = np.arange(walls.size).reshape(walls.shape)
    between = 1 + np.argwhere(np.indices(walls[1:-1, 1:-1].shape).sum(0) % 2)
    loops = junctions // 2  # a few are opened all the same, so that there are several ways round
    for cell in random.permutation(between):
        step = 1 - cell % 2
        one, other = part[*cell - step], part[*cell + step]
        if one != other or (loops := loops - 1) >= 0:
            walls[*cell], part[part == one] = False, other
    return walls
