"""CartPole (Barto, Sutton and Anderson 1983): keep a pole upright by pushing its cart."""

import math

import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

from rlnb.backend.frameworks import Tensor, tf
from rlnb.envs.names import OBSERVATION_NAMES
from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random

GRAVITY, CART_MASS, POLE_MASS, HALF_POLE, FORCE, DT = 9.8, 1.0, 0.1, 0.5, 10.0, 0.02
TRACK_END, FALLEN = 2.4, math.radians(12)
_HIGH = np.array([2 * TRACK_END, np.inf, 2 * FALLEN, np.inf], np.float32)


class CartPole(TensorEnv):
    """The twin of CartPole-v1. State: position, velocity, angle, angular velocity."""

    observation_space = spaces.Box(-_HIGH, _HIGH)
    observation_names = OBSERVATION_NAMES["CartPoleEnv"]
    action_space = spaces.Discrete(2)
    action_names = "push left", "push right"
    max_episode_steps = 500

    def reset(self, n: int, random: Random) -> Tensor:
        return random.uniform([n, 4], -0.05, 0.05)

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        _, velocity, angle, spin = tf.unstack(state, axis=1)
        sin, cos, mass = tf.sin(angle), tf.cos(angle), CART_MASS + POLE_MASS
        force = tf.where(action == 1, FORCE, -FORCE)
        push = (force + POLE_MASS * HALF_POLE * spin**2 * sin) / mass
        spin_up = (GRAVITY * sin - cos * push) / (HALF_POLE * (4 / 3 - POLE_MASS * cos**2 / mass))
        speed_up = push - POLE_MASS * HALF_POLE * spin_up * cos / mass
        state += DT * tf.stack([velocity, speed_up, spin, spin_up], axis=1)
        failed = (tf.abs(state[:, 0]) > TRACK_END) | (tf.abs(state[:, 2]) > FALLEN)
        return state, tf.ones_like(angle), failed


class CartPoleNoVelocity(CartPole):
    """Shows only the position and the angle, so an agent must remember to know how they move."""

    observation_space = spaces.Box(-_HIGH[::2], _HIGH[::2])
    observation_names = CartPole.observation_names[::2]
    render_fps = 50

    def observe(self, state: Tensor) -> Tensor:
        return state[:, ::2]

    def render(self, state: np.ndarray) -> np.ndarray:
        image = Image.new("RGB", (360, 200), "white")
        draw, scale = ImageDraw.Draw(image), 180 / TRACK_END
        x, y = 180 + state[0] * scale, 150
        tip = x + scale * math.sin(state[2]), y - scale * math.cos(state[2])
        draw.line([(0, y), (360, y)], "black")
        draw.rectangle([x - 15, y - 9, x + 15, y + 9], "black")
        draw.line([(x, y), tip], "peru", width=6)
        return np.asarray(image)
