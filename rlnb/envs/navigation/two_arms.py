"""A small maze that pays for memory, after the moving goal of Mirowski et al. 2017."""

import numpy as np

from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.navigation.maze import Maze
from rlnb.envs.navigation.scenery import BLOCK_OF
from rlnb.envs.tensor_env import Verdict
from rlnb.envs.wording import times
from rlnb.maths.random import Random

# A digit is a wall of that colour, G a place for the goal, and S the place to start from.
PLAN = """
    000055555
    0G0055555
    0...S...1
    4444411G1
    444441111"""


class TwoArmMaze(Maze):
    """Each episode hides the goal at the end of one arm. Find it once, and then go straight back.

    Args:
        size: Pixels along each side of the picture.
    """

    def __init__(self, *, size: int = 16, max_episode_steps: int = 100) -> None:
        super().__init__(size=size, fruit=0, max_episode_steps=max_episode_steps)
        del self.layouts, self.seed, self.junctions  # its plan is fixed
        self._preset = "two_arms"

    def _mazes(self) -> tuple[np.ndarray, np.ndarray]:
        plan = np.array([list(row) for row in PLAN.split()])
        blocks = [[BLOCK_OF[f"bricks {x}"] if x.isdigit() else 0 for x in row] for row in plan]
        goals, starts = (np.argwhere(plan == letter)[:, ::-1] + 0.5 for letter in "GS")
        # As layouts, of which each episode draws one: the same walls, with the goal elsewhere.
        cells = np.array([[goal, *starts] for goal in goals], np.float32)
        return np.array([blocks] * len(goals), np.int32), cells

    def reset(self, n: int, random: Random) -> Nest:
        none = tf.zeros([n], tf.int64)
        return super().reset(n, random) | {"steps": none, "first_trip": none}

    def step(self, state: Nest, action: Tensor, random: Random) -> tuple[Nest, Tensor, Tensor]:
        searching = tf.cast(state["goals"] == 0, tf.int64)
        times = {"steps": state["steps"] + 1, "first_trip": state["first_trip"] + searching}
        return super().step(state | times, action, random)

    def measures(self, state: Nest) -> dict[str, float]:
        """The steps of an unfinished trip count too, or leaving out long ones would flatter."""
        goals, first = float(state["goals"]), float(state["first_trip"])
        later = (state["steps"] - first) / (goals - 1) if goals > 1 else state["steps"]
        return {"goals": goals, "first_trip": first, "later_trip": float(later)}

    def verdict(self, state: Nest, terminated: bool, rewards: np.ndarray) -> Verdict:
        if not state["goals"]:
            return None, "Time ran out before you found the goal."
        trips = f"{times(state['goals'])}, first at step {state['first_trip']}"
        return None, f"Time ran out, as it always does here. You reached the goal {trips}."

    def caption(self, state: Nest) -> str:
        if not state["goals"]:
            return "Searching"
        return f"First trip: {state['first_trip']} steps. Goals: {state['goals']}"
