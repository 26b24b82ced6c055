"""CartPole (Barto, Sutton and Anderson 1983): keep a pole upright by pushing its cart."""

import math

import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

from rlnb.backend.frameworks import Tensor, tf
from rlnb.envs.names import OBSERVATION_NAMES
from rlnb.envs.tensor_env import TensorEnv, Verdict
from rlnb.maths.random import Random

_HIGH = np.array([4.8, np.inf, math.radians(24), np.inf], np.float32)  # twice the thresholds


class CartPole(TensorEnv):
    """The twin of CartPole-v1. State: position, velocity, angle, angular velocity."""

    observation_space = spaces.Box(-_HIGH, _HIGH)
    observation_names = OBSERVATION_NAMES["CartPoleEnv"]
    action_space = spaces.Discrete(2)
    action_names = "push left", "push right"
    max_episode_steps = 500

    # These have Gymnasium's names. As there, a change to one leaves the others as they are.
    gravity = 9.8
    masscart = 1.0
    masspole = 0.1
    total_mass = masspole + masscart
    length = 0.5  # half the pole's
    polemass_length = masspole * length
    force_mag = 10.0
    tau = 0.02  # the seconds in a step
    kinematics_integrator = "euler"  # any other moves by the new speeds
    theta_threshold_radians = 12 * 2 * math.pi / 360
    x_threshold = 2.4

    def reset(self, n: int, random: Random) -> Tensor:
        return random.uniform([n, 4], -0.05, 0.05)

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        _, velocity, angle, spin = tf.unstack(state, axis=1)
        sin, cos, mass = tf.sin(angle), tf.cos(angle), self.total_mass
        force = tf.where(action == 1, float(self.force_mag), -float(self.force_mag))
        push = (force + self.polemass_length * spin**2 * sin) / mass
        inertia = self.length * (4 / 3 - self.masspole * cos**2 / mass)
        spin_up = (self.gravity * sin - cos * push) / inertia
        speed_up = push - self.polemass_length * spin_up * cos / mass
        if self.kinematics_integrator != "euler":
            velocity += self.tau * speed_up
            spin += self.tau * spin_up
        state += self.tau * tf.stack([velocity, speed_up, spin, spin_up], axis=1)
        off_the_track = tf.abs(state[:, 0]) > self.x_threshold
        failed = off_the_track | (tf.abs(state[:, 2]) > self.theta_threshold_radians)
        return state, tf.ones_like(angle), failed

    def verdict(self, state: np.ndarray, terminated: bool, rewards: np.ndarray) -> Verdict:
        if not terminated:
            return True, "The pole stayed up, and the cart on the track, until the time limit."
        if abs(state[0]) > self.x_threshold:
            return False, "The cart left the track."
        return False, f"The pole fell past {math.degrees(self.theta_threshold_radians):.3g}°."


class CartPoleNoVelocity(CartPole):
    """Shows only the position and the angle, so an agent must remember to know how they move."""

    observation_space = spaces.Box(-_HIGH[::2], _HIGH[::2])
    observation_names = CartPole.observation_names[::2]
    render_fps = 50

    def observe(self, state: Tensor) -> Tensor:
        return state[:, ::2]

    def render(self, state: np.ndarray) -> np.ndarray:
        image = Image.new("RGB", (360, 200), "white")
        draw, scale = ImageDraw.Draw(image), 180 / self.x_threshold
        x, y = 180 + state[0] * scale, 150
        tip = x + scale * math.sin(state[2]), y - scale * math.cos(state[2])
        draw.line([(0, y), (360, y)], "black")
        draw.rectangle([x - 15, y - 9, x + 15, y + 9], "black")
        draw.line([(x, y), tip], "peru", width=6)
        return np.asarray(image)
