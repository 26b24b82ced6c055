"""Bit flipping (Andrychowicz et al. 2017): a goal that random actions almost never reach."""

import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw, ImageFont

from rlnb.backend.checks import Number, check_argument
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.tensor_env import TensorEnv, Verdict
from rlnb.maths.random import Random

_CELL, _MARGIN = 24, 60  # pixels: of a bit, and for the rows' names


class BitFlip(TensorEnv):
    """Each action flips one of `n_bits` bits, and the aim is to match a goal. Both start at random.

    A step costs 1, unless it reaches the goal, which ends the episode. It is cut off after `n_bits`
    steps. It observes the bits as `achieved_goal`, and the goal as `desired_goal`.
    """

    render_fps = 3

    def __init__(self, n_bits: int = 20) -> None:
        self.n_bits = check_argument("n_bits", n_bits, Number(1, 200, whole=True))
        self.max_episode_steps = self.n_bits
        self.action_space = spaces.Discrete(self.n_bits)
        self.observation_space = spaces.Dict(
            achieved_goal=spaces.MultiBinary(self.n_bits),
            desired_goal=spaces.MultiBinary(self.n_bits),
        )
        self._preset = "rlnb/BitFlip-v0"

    def reset(self, n: int, random: Random) -> Nest:
        bits = random.integers([n, self.n_bits], 2)
        goal = random.integers([n, self.n_bits], 2)
        already_there = self.compute_terminated(bits, goal, {})
        goal = tf.where(already_there[:, None], 1 - goal, goal)
        return {"achieved_goal": bits, "desired_goal": goal}

    def step(self, state: Nest, action: Tensor, random: Random) -> tuple[Nest, Tensor, Tensor]:
        bits = (state["achieved_goal"] + tf.one_hot(action, self.n_bits, dtype=tf.int64)) % 2
        goal = state["desired_goal"]
        reward = self.compute_reward(bits, goal, {})
        return state | {"achieved_goal": bits}, reward, self.compute_terminated(bits, goal, {})

    def compute_reward(self, achieved_goal: Tensor, desired_goal: Tensor, info: Nest) -> Tensor:
        """The reward for arriving at these bits, whatever the goal is."""
        return tf.where(self.compute_terminated(achieved_goal, desired_goal, info), 0.0, -1.0)

    def compute_terminated(self, achieved_goal: Tensor, desired_goal: Tensor, info: Nest) -> Tensor:
        return tf.reduce_all(achieved_goal == desired_goal, axis=-1)

    def info(self, state: Nest) -> dict[str, Tensor]:
        reached = self.compute_terminated(state["achieved_goal"], state["desired_goal"], {})
        return {"is_success": reached}

    def measures(self, state: Nest) -> dict[str, float]:
        return {"success_rate": float((state["achieved_goal"] == state["desired_goal"]).all())}

    def verdict(self, state: Nest, terminated: bool, rewards: np.ndarray) -> Verdict:
        if terminated:
            return True, "Every bit matches the goal."
        wrong = np.count_nonzero(state["achieved_goal"] != state["desired_goal"])
        return False, f"Time ran out with {wrong} of the {self.n_bits} bits still wrong."

    def render(self, state: Nest) -> np.ndarray:
        """The goal above the bits, of which those that match it are green and the others red."""
        bits, goal = state["achieved_goal"], state["desired_goal"]
        image = Image.new("RGB", (_MARGIN + _CELL * self.n_bits + 8, 2 * _CELL + 24), "white")
        draw, font = ImageDraw.Draw(image), ImageFont.load_default(16)
        rows = {
            "goal": (goal, ["#555"] * self.n_bits),
            "bits": (bits, np.where(bits == goal, "#2e8b57", "#d1495b").tolist()),
        }
        for row, (name, (values, colours)) in enumerate(rows.items()):
            top = 8 + row * (_CELL + 8)
            draw.text((_MARGIN - 10, top + _CELL / 2), name, "black", font, "rm")
            for i, (value, colour) in enumerate(zip(values, colours, strict=True)):
                left = _MARGIN + i * _CELL
                draw.rectangle((left + 1, top, left + _CELL - 2, top + _CELL), colour)
                draw.text((left + _CELL / 2, top + _CELL / 2), str(value), "white", font, "mm")
        return np.asarray(image)
