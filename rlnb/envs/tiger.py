"""Tiger (Kaelbling, Littman and Cassandra 1998): the smallest task with hidden state.

A tiger is behind one of two doors. Listening costs 1 and is right 85% of the time. The tiger's door
costs 100 and the other pays 10, and then the tiger is placed anew. The task never terminates.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from gymnasium import spaces
from PIL import Image, ImageDraw

from rlnb.backend.checks import Number, check_argument, flag
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.tensor_env import TensorEnv, Verdict
from rlnb.envs.wording import times
from rlnb.maths.planning import value_iteration
from rlnb.maths.random import Random

LISTEN, OPEN_LEFT, OPEN_RIGHT = range(3)
NOTHING, LEFT, RIGHT = range(3)  # what is heard, and where the tiger is


class TigerSolution(NamedTuple):
    value: float  # of not knowing where the tiger is
    reward_per_step: float  # in the long run
    lead: int | None  # open once one side has been heard this much more often
    table: pd.DataFrame  # for each lead of the left: the belief, each action's Q, the best action


class Tiger(TensorEnv):
    """Actions: listen, open left, open right. Observations: heard nothing, left, right.

    With `belief`, the observation is instead the chances that the tiger is left and right.
    """

    action_space = spaces.Discrete(3)
    action_names = "listen", "open left", "open right"
    max_episode_steps = 200
    render_fps = 2

    listen_reward = -1.0
    tiger_reward = -100.0
    treasure_reward = 10.0

    def __init__(self, belief: bool = False, accuracy: float = 0.85) -> None:
        self.belief = check_argument("belief", belief, flag)
        self.accuracy = check_argument("accuracy", accuracy, Number(0.51, 0.999))
        self.observation_space = spaces.Box(0, 1, (2,)) if belief else spaces.Discrete(3)
        self.observation_names = ("tiger_left", "tiger_right") if belief else ("heard",)
        self._preset = "rlnb/TigerBelief-v0" if belief else "rlnb/Tiger-v0"

    def reset(self, n: int, random: Random) -> Nest:
        zero = tf.zeros([n], tf.int64)
        tiger = LEFT + random.integers([n], 2)
        # `lead` is the hearings of left less those of right. `opened` and `met` are for drawing.
        return {"tiger": tiger, "heard": zero, "lead": zero, "opened": zero, "met": zero}

    def step(self, state: Nest, action: Tensor, random: Random) -> tuple[Nest, Tensor, Tensor]:
        tiger, fresh = state["tiger"], self.reset(action.shape[0], random)
        heard = tf.where(random.uniform(action.shape) < self.accuracy, tiger, LEFT + RIGHT - tiger)
        lead = state["lead"] + LEFT + RIGHT - 2 * heard
        listened, opened = fresh | {"tiger": tiger, "heard": heard, "lead": lead}, dict(fresh)
        opened["opened"], opened["met"] = action, tiger
        state = {k: tf.where(action == LISTEN, listened[k], opened[k]) for k in state}
        door = tf.where(action == tiger, float(self.tiger_reward), float(self.treasure_reward))
        reward = tf.where(action == LISTEN, float(self.listen_reward), door)
        return state, reward, tf.zeros(action.shape, tf.bool)

    def observe(self, state: Nest) -> Tensor:
        if not self.belief:
            return state["heard"]
        left = self._chance_of_left(tf.cast(state["lead"], tf.float32))
        return tf.stack([left, 1 - left], axis=1)

    def verdict(self, state: Nest, terminated: bool, rewards: np.ndarray) -> Verdict:
        ending = "Time ran out, as it always does here."
        pay = np.array([self.treasure_reward, self.tiger_reward, self.listen_reward], np.float32)
        if len(set(pay)) < 3:  # then the rewards do not tell what happened
            return None, ending
        found, met = (times(np.count_nonzero(rewards == x)) for x in pay[:2])
        return None, f"{ending} You found the treasure {found}, and met the tiger {met}."

    def _chance_of_left(self, lead: Tensor) -> Tensor:
        """Bayes' rule. Hearings on opposite sides cancel, so only the lead matters."""
        return 1 / (1 + ((1 - self.accuracy) / self.accuracy) ** lead)

    def solve(self, gamma: float = 0.95) -> TigerSolution:
        """The exact solution, by value iteration over the leads."""
        gamma = check_argument("gamma", gamma, Number(0, 0.999))
        most = int(25 / np.log(self.accuracy / (1 - self.accuracy))) + 1  # as good as certain
        lead = np.arange(-most, most + 1)
        left, rows = self._chance_of_left(lead.astype(float)), np.arange(len(lead))
        hear_left = left * self.accuracy + (1 - left) * (1 - self.accuracy)

        moves = np.zeros((3, len(lead), len(lead)))  # [action, lead, next lead]
        moves[LISTEN, rows, np.minimum(rows + 1, 2 * most)] += hear_left
        moves[LISTEN, rows, np.maximum(rows - 1, 0)] += 1 - hear_left
        moves[OPEN_LEFT:, :, most] = 1
        door = left * self.tiger_reward + (1 - left) * self.treasure_reward
        rewards = np.array([np.full(len(lead), self.listen_reward), door, door[::-1]])

        q = value_iteration(moves.swapaxes(0, 1), rewards.T, gamma).q.T
        best = q.argmax(0)

        # The share of its time that the best policy spends at each lead, in the long run.
        share = np.linalg.matrix_power((moves[best, rows] + np.eye(len(lead))) / 2, 2**20)[most]
        names = np.array(self.action_names)
        columns = {"belief": left, **dict(zip(names, q, strict=True)), "best": names[best]}
        opens = lead[best == OPEN_RIGHT]
        return TigerSolution(
            value=float(q[:, most].max()),
            reward_per_step=float(share @ rewards[best, rows]),
            lead=int(opens.min()) if len(opens) else None,
            table=pd.DataFrame(columns, pd.Index(lead, name="lead")),
        )

    def render(self, state: Nest) -> np.ndarray:
        image = Image.new("RGB", (360, 240), "white")
        draw = ImageDraw.Draw(image)
        opened, left = state["opened"], self._chance_of_left(float(state["lead"]))
        for side, x, chance in (LEFT, 95, left), (RIGHT, 265, 1 - left):
            draw.rectangle([x - 55, 40, x + 55, 190], "#222222" if side == opened else "#b98a5a")
            if side == (state["met"] if opened else state["tiger"]):
                _draw_tiger(draw, x, 110, "#f28c1c" if side == opened else "#a5774a")
            elif side == opened:
                draw.ellipse([x - 24, 90, x + 24, 138], "gold")
                draw.text(
                    (x, 114), f"{self.treasure_reward:+g}", "black", anchor="mm", font_size=18
                )
            if side == state["heard"]:
                draw.text((x, 22), "a growl!", "firebrick", anchor="mm", font_size=20)
            draw.rectangle([x - 55, 198, x - 55 + 110 * chance, 208], "steelblue")
            draw.text((x, 224), f"belief {chance:.0%}", "black", anchor="mm", font_size=15)
        return np.asarray(image)


def with_belief(accuracy: float = 0.85) -> Tiger:
    return Tiger(True, accuracy)


def _draw_tiger(draw: ImageDraw.ImageDraw, x: int, y: int, fur: str) -> None:
    for side in -1, 1:
        draw.ellipse([x + 28 * side - 12, y - 42, x + 28 * side + 12, y - 18], fur)
    draw.ellipse([x - 38, y - 34, x + 38, y + 34], fur)
    for side in -1, 1:
        draw.ellipse([x + 14 * side - 4, y - 12, x + 14 * side + 4, y - 4], "#3b2a18")
        for dy in 2, 12:
            draw.line([(x + 36 * side, y + dy), (x + 20 * side, y + dy + 2)], "#3b2a18", 3)
    draw.line([(x, y - 33), (x, y - 18)], "#3b2a18", 4)
    draw.polygon([(x - 7, y + 6), (x + 7, y + 6), (x, y + 15)], "#3b2a18")
