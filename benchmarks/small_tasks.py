"""Thirteen small, unlike tasks that have no preset. Importing this registers them as `small/...`.

Seven are Gymnasium's, under other names. The rest are the kind that people bring themselves, with
observations and rewards in their own units.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Small(gym.Env):
    """A subclass defines `start`, `move` (which returns the reward and the end) and `see`."""

    start: Any
    move: Any
    see: Any

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.t = 0
        self.start(self.np_random)
        return np.array(self.see(), np.float32), {}

    def step(self, action: Any) -> Any:
        self.t += 1
        reward, ended = self.move(action, self.np_random)
        return np.array(self.see(), np.float32), float(reward), bool(ended), False, {}


class Inventory(Small):
    """Order 0 to 45 units, which arrive two days later. Demand doubles at the weekend."""

    observation_space = spaces.Box(0, np.array([100, 45, 45, 6], np.float32))
    action_space = spaces.Discrete(10)

    def start(self, random: Any) -> None:
        self.stock, self.coming = 30, [0, 0]

    def move(self, action: int, random: Any) -> Any:
        self.stock = min(100, self.stock + self.coming.pop(0))
        self.coming.append(5 * action)
        sold = min(self.stock, random.poisson(20 if self.t % 7 >= 5 else 10))
        self.stock -= sold
        return 5 * sold - 2 * 5 * action - 15 * (action > 0) - 0.3 * self.stock, False

    def see(self) -> Any:
        return self.stock, *self.coming, self.t % 7


class Thermostat(Small):
    """Choose a set point each hour. Heating costs, and so does a cold room in the daytime."""

    observation_space = spaces.Box(
        np.array([0, -20, 0], np.float32), np.array([40, 30, 24], np.float32)
    )
    action_space = spaces.Box(10, 28, (1,))

    def start(self, random: Any) -> None:
        self.room, self.weather = random.uniform(12, 22), random.uniform(-5, 12)

    def move(self, action: Any, random: Any) -> Any:
        heat = np.clip(action[0] - self.room, 0, 4)
        self.room += heat + 0.1 * (self.see()[1] - self.room) + random.normal(0, 0.1)
        return -0.5 * heat - (7 <= self.t % 24 < 22) * abs(self.room - 21), False

    def see(self) -> Any:
        return self.room, self.weather - 4 * np.cos(self.t * np.pi / 12), self.t % 24


class Catch(Small):
    """Move a paddle under a falling ball, on a board of 10 by 7. Only the last step pays."""

    observation_space = spaces.Box(0, 1, (70,))
    action_space = spaces.Discrete(3)

    def start(self, random: Any) -> None:
        self.ball, self.paddle = random.integers(7), 3

    def move(self, action: int, random: Any) -> Any:
        self.paddle = min(6, max(0, self.paddle + action - 1))
        return (self.t == 9) * (1 if self.paddle == self.ball else -1), self.t == 9

    def see(self) -> Any:
        board = np.zeros((10, 7))
        board[self.t, self.ball] = board[9, self.paddle] = 1
        return board.ravel()


class Queue(Small):
    """Serve one of three queues, whose waiting costs differ. Changing over wastes a step."""

    observation_space = spaces.Box(0, np.array([20, 20, 20, 1, 1, 1], np.float32))
    action_space = spaces.Discrete(3)

    def start(self, random: Any) -> None:
        self.waiting, self.at = random.integers(4, size=3), 0

    def move(self, action: int, random: Any) -> Any:
        if action == self.at and random.random() < 0.9:
            self.waiting[action] = max(0, self.waiting[action] - 1)
        self.at = action
        self.waiting = np.minimum(20, self.waiting + (random.random(3) < [0.1, 0.2, 0.3]))
        return -self.waiting @ [3, 2, 1], False

    def see(self) -> Any:
        return *self.waiting, *np.eye(3)[self.at]


class Docking(Small):
    """Bring a drifting craft to rest at the origin, with two thrusters."""

    observation_space = spaces.Box(-np.inf, np.inf, (4,))
    action_space = spaces.Box(-1, 1, (2,))

    def start(self, random: Any) -> None:
        self.place, self.speed = random.uniform(-5, 5, 2), random.uniform(-0.3, 0.3, 2)

    def move(self, action: Any, random: Any) -> Any:
        self.speed = 0.95 * self.speed + 0.1 * np.asarray(action)
        self.place = self.place + self.speed
        distance = float(np.linalg.norm(self.place))
        docked = distance < 0.4 and np.linalg.norm(self.speed) < 0.15
        return 10 * docked - 0.1 * min(distance, 10), docked

    def see(self) -> Any:
        return *self.place, *self.speed


class Selling(Small):
    """Set a price each day, to sell 40 seats in 30 days. Late buyers pay more."""

    observation_space = spaces.Box(0, np.array([40, 30], np.float32))
    action_space = spaces.Discrete(8)

    def start(self, random: Any) -> None:
        self.seats = 40

    def move(self, action: int, random: Any) -> Any:
        price = 40 + 30 * action
        sold = min(self.seats, random.poisson(8 * np.exp(-price / (40 + 3 * self.t))))
        self.seats -= sold
        return price * sold, self.t == 30 or not self.seats

    def see(self) -> Any:
        return self.seats, 30 - self.t


_THEIRS = {  # and the length of an episode
    "FrozenLake-v1": 100,
    "CliffWalking-v1": 100,
    "Blackjack-v1": 100,
    "CartPole-v1": 500,
    "Acrobot-v1": 500,
    "Pendulum-v1": 200,
    "LunarLander-v3": 1000,
}
_OURS: Any = {Inventory: 56, Thermostat: 48, Catch: 9, Queue: 100, Docking: 80, Selling: 30}
for their_id, length in _THEIRS.items():
    spec = gym.spec(their_id)
    gym.register(f"small/{spec.name}", spec.entry_point, None, False, length, kwargs=spec.kwargs)
for cls, length in _OURS.items():
    gym.register(f"small/{cls.__name__}", cls, max_episode_steps=length)

HELD_OUT = ["Queue", "Docking", "Selling"]  # the defaults were chosen without these
TASKS = [name.removeprefix("small/") for name in gym.registry if name.startswith("small/")]


def make(task: str, discrete: bool = False) -> gym.Env:
    """With `discrete`, each part of a continuous action has five levels."""
    env = gym.make(f"small/{task}", disable_env_checker=True)
    if isinstance(env.observation_space, spaces.Tuple):  # which Stable-Baselines3 cannot take
        env = gym.wrappers.FlattenObservation(env)
    if discrete and isinstance(env.action_space, spaces.Box):
        env = gym.wrappers.DiscretizeAction(env, 5)
    return env
