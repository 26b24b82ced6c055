"""Short runs to test `diagnose` and `advise` on: some sound, and some with one bad setting.

Half are on tasks with no preset. A third are held out: nothing in rlnb is tuned on those.
`CASES` lists them all, and `case.train()` gives the trained agent.

Run as a script, it checks the list by training alone. A score is put on a scale from 0, for
random actions, to 1, for the best that is known. A sound run must reach 0.9. A spoilt one must be
at least 0.2 below the same run with that one setting mended.
"""

import argparse
import dataclasses
import random
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import small_tasks
import tensorflow as tf
from gymnasium import spaces

import rlnb


class Battery(rlnb.TensorEnv):
    """Sell, hold or buy a quarter of a battery's charge, as the price rises and falls each day."""

    observation_space = spaces.Box(-1, 1, (3,))
    action_space = spaces.Discrete(3)
    max_episode_steps = 48

    def reset(self, n: int, random: Any) -> Any:
        return tf.zeros([n]), tf.cast(random.integers([n], 16), tf.float32)

    def step(self, state: Any, action: Any, random: Any) -> Any:
        charge, hour = state
        after = tf.clip_by_value(charge + 0.25 * tf.cast(action - 1, tf.float32), 0, 1)
        price = 1.5 + tf.sin(hour * np.pi / 8) + 0.1 * random.normal(hour.shape)
        return (after, hour + 1), price * (charge - after), tf.zeros_like(action, tf.bool)

    def observe(self, state: Any) -> Any:
        charge, hour = state
        return tf.stack([charge, tf.sin(hour * np.pi / 8), tf.cos(hour * np.pi / 8)], 1)


class Crane(rlnb.TensorEnv):
    """Push a heavy load to the middle of a rail, and stop it there."""

    observation_space = spaces.Box(-3, 3, (2,))
    action_space = spaces.Box(-1, 1, (1,))
    max_episode_steps = 60

    def reset(self, n: int, random: Any) -> Any:
        return tf.stack([random.uniform([n], -2, 2), tf.zeros([n])], 1)

    def step(self, state: Any, action: Any, random: Any) -> Any:
        speed = tf.clip_by_value(state[:, 1] + 0.2 * action[:, 0], -3, 3)
        place = tf.clip_by_value(state[:, 0] + 0.1 * state[:, 1], -3, 3)
        reward = -tf.abs(place) - 0.05 * action[:, 0] ** 2
        return tf.stack([place, speed], 1), reward, tf.zeros_like(reward, tf.bool)


class Orchard(rlnb.TensorEnv):
    """Fell the trees for 1, or pick 0.005 a day for 1,000 days. γ = 0.99 prefers to fell them."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)
    max_episode_steps = 1000

    def reset(self, n: int, random: Any) -> Any:
        return tf.zeros([n], tf.int64)

    def step(self, state: Any, action: Any, random: Any) -> Any:
        return state, tf.where(action == 0, 1.0, 0.005), action == 0


class Adverts(rlnb.TensorEnv):
    """Show each of 20 kinds of visitor one of 4 adverts. The takings are mostly noise."""

    observation_space = spaces.Discrete(20)
    action_space = spaces.Discrete(4)
    max_episode_steps = 200

    def reset(self, n: int, random: Any) -> Any:
        return random.integers([n], 20)

    def step(self, state: Any, action: Any, random: Any) -> Any:
        reward = tf.where(action == state % 4, 0.5, 0.0) + 2 * random.normal(state.shape)
        return random.integers(state.shape, 20), reward, tf.zeros_like(action, tf.bool)


class Ladder(gym.Env):
    """Step off for 0.1, or climb. Only the top, 12 rungs up, pays more."""

    observation_space = spaces.Discrete(13)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.rung = 0
        return self.rung, {}

    def step(self, action: int) -> Any:
        if action == 0:
            return self.rung, 0.1, True, False, {}
        self.rung += 1
        return self.rung, float(self.rung == 12), self.rung == 12, False, {}


class Courier(gym.Env):
    """Cross a town of 5 by 5 blocks to its far corner. Each move costs 1, and roadworks cost 5."""

    observation_space = spaces.Discrete(25)
    action_space = spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.block, self.moves = int(self.np_random.integers(10)), 0
        return self.block, {}

    def step(self, action: int) -> Any:
        row, column = divmod(self.block, 5)
        row = min(4, max(0, row + (-1, 0, 1, 0)[action]))
        column = min(4, max(0, column + (0, 1, 0, -1)[action]))
        self.block, self.moves = 5 * row + column, self.moves + 1
        reward = -5.0 if self.block in (11, 12, 13, 14) else -1.0
        return self.block, reward, self.block == 24, self.moves == 40, {}


def small(name: str) -> Callable[[], gym.Env]:
    return lambda: small_tasks.make(name)


# By name: what makes the task, and the scores of random actions and of the best known policy.
TASKS: dict[str, tuple[Callable[[], Any], float, float]] = {
    "CartPole": (lambda: "CartPole-v1", 22, 500),
    "Acrobot": (lambda: "Acrobot-v1", -499, -80),
    "Pendulum": (lambda: "Pendulum-v1", -1230, -145),
    "Cliff": (lambda: "rlnb/Cliff-v0", -200, -13),  # from a policy that stands still
    "Battery": (Battery, -1.1, 4.2),
    "Crane": (Crane, -104, -10.5),
    "Orchard": (Orchard, 1, 5),
    "Adverts": (Adverts, 25, 100),
    "Ladder": (lambda: Ladder, 0.1, 1),
    "Courier": (lambda: Courier, -65, -8.3),
    "Catch": (lambda: small("Catch"), -0.71, 1),
    "Thermostat": (lambda: small("Thermostat"), -114, -71),
}
WITH_PRESETS = "CartPole", "Acrobot", "Pendulum", "Cliff"


@dataclasses.dataclass(frozen=True)
class Case:
    algorithm: str
    task: str
    steps: int
    seed: int
    settings: dict[str, Any]  # all that the agent is given
    spoilt: str | None = None  # the setting that is at fault; None in a sound run
    mended: dict[str, Any] | None = None  # the settings with that fault mended
    held_out: bool = False

    @property
    def name(self) -> str:
        return f"{self.algorithm}-{self.task}-{self.spoilt or 'sound'}-{self.seed}"

    @property
    def has_preset(self) -> bool:
        return self.task in WITH_PRESETS

    def train(self, mended: bool = False) -> rlnb.Agent:
        make_task, _, _ = TASKS[self.task]
        settings = self.mended if mended and self.mended is not None else self.settings
        agent = getattr(rlnb, self.algorithm)(make_task(), seed=self.seed, **settings)
        return agent.learn(self.steps, display=False)


def family(
    algorithm: str,
    task: str,
    steps: int,
    base: dict[str, Any],
    spoilt: list[dict[str, Any]],
    sound: list[dict[str, Any]],
) -> list[Case]:
    """Runs that each differ from `base` by one change, which either spoils them or does no harm."""
    cases = []
    for seed, change in enumerate(spoilt):
        [name] = change
        cases.append(Case(algorithm, task, steps, seed, base | change, name, base))
    for seed, change in enumerate(sound, len(spoilt)):
        cases.append(Case(algorithm, task, steps, seed, base | change))
    return cases


def bad_default(algorithm: str, task: str, steps: int, base: dict[str, Any], **cure: Any) -> Case:
    """A run in which a setting that was left at its default is the trouble."""
    [name] = cure
    return Case(algorithm, task, steps, 0, base, name, base | cure)


# fmt: off
_ALL = [
    *family("DQN", "CartPole", 80_000, {},
        [{"learning_rate": 0.2}, {"gamma": 0.5}, {"max_grad_norm": 1e-10}, {"gradient_steps": 0}],
        [{}, {"buffer_size": 50_000}]),
    *family("DQN", "Acrobot", 80_000, {},
        [{"learning_rate": 1e-6}, {"tau": 1e-4}, {"buffer_size": 64}],
        [{}]),
    *family("PPO", "CartPole", 100_000, {},
        [{"learning_rate": 1e-6}, {"ent_coef": 5.0}, {"clip_range": 0.0005}, {"gamma": 0.3}],
        [{}, {"ent_coef": 0.01}]),
    *family("PPO", "Acrobot", 150_000, {},
        [{"learning_rate": 1.0}, {"max_grad_norm": 1e-9}],
        [{}]),
    *family("A2C", "CartPole", 400_000, {},
        [{"learning_rate": 0.3}, {"learning_rate": 3e-6}, {"gamma": 0.6}, {"ent_coef": 3.0}],
        [{}, {"gae_lambda": 0.95}]),
    *family("SAC", "Pendulum", 8000, {},
        [{"learning_rate": 1e-5}, {"gamma": 0.5}, {"tau": 1e-5}, {"entropy_per_action": 0.68}],
        [{}, {"tau": 0.02}]),
    *family("ExpectedSARSA", "Cliff", 20_000, {},
        [{"learning_rate": 0.002}, {"epsilon": 1.0}, {"rate_decay": 1.0}],
        [{}, {"learning_rate": 0.5}]),

    *family("DQN", "Battery", 40_000, {"budget": 40_000},
        [{"gamma": 0.2}, {"target_update_interval": 100_000}, {"learning_rate": 0.3}],
        [{}, {"gamma": 0.95}]),
    *family("DQN", "Catch", 10_000, {"budget": 10_000},
        [{"learning_rate": 2e-6}, {"gamma": 0.0}],
        [{}]),
    *family("PPO", "Crane", 100_000, {"budget": 100_000},
        [{"clip_range": 0.001}, {"learning_rate": 1e-6}, {"target_kl": 1e-6}],
        [{}, {"gamma": 0.95}]),
    *family("PPO", "Thermostat", 50_000, {"budget": 50_000},
        [{"learning_rate": 0.2}, {"log_std_init": -6.0}],
        [{}]),
    *family("A2C", "Battery", 300_000, {},
        [{"gamma": 0.3}, {"max_grad_norm": 1e-9}],
        [{}]),
    *family("A2C", "Catch", 80_000, {"learning_rate": 3e-3, "ent_coef": 0.3},
        [{"gamma": 0.05}, {"learning_rate": 0.2}],
        [{}]),
    *family("SAC", "Crane", 5000, {"hidden": (64, 64)},
        [{"learning_rate": 0.3}, {"gamma": 0.1}, {"learning_starts": 4950}],
        [{}, {"gamma": 0.95}]),
    *family("QLearning", "Courier", 8000, {},
        [{"gamma": 0.2}, {"learning_rate": 0.001}, {"initial_value": 1000.0}],
        [{}, {"learning_rate": 0.5}]),
    bad_default("QLearning", "Orchard", 20_000, {}, gamma=0.999),
    bad_default("QLearning", "Adverts", 100_000, {"gamma": 0.0}, learning_rate=0.01),
    bad_default("QLearning", "Ladder", 5000, {}, initial_value=2.0),
    bad_default("A2C", "Catch", 80_000, {"learning_rate": 3e-3}, ent_coef=0.3),
]
# fmt: on


def _set_a_third_aside(cases: list[Case]) -> list[Case]:
    """Every third case, after a seeded shuffle within each group of like cases."""
    draw = random.Random(0)
    order = sorted(
        cases, key=lambda c: (c.spoilt is None, c.has_preset, c.algorithm, draw.random())
    )
    aside = {case.name for case in order[::3]}
    return [dataclasses.replace(case, held_out=case.name in aside) for case in cases]


CASES = _set_a_third_aside(_ALL)
TUNING = [case for case in CASES if not case.held_out]
HELD_OUT = [case for case in CASES if case.held_out]


def score(agent: rlnb.Agent, task: str) -> float:
    """From 0, for random actions, to 1, for the best that is known."""
    _, worst, best = TASKS[task]
    return (agent.evaluate(30, seed=0).mean - worst) / (best - worst)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the cases whose names hold any of these")
    only = parser.parse_args().only or [""]
    print("| Case | Seconds | Score | Mended | As listed |\n|---|--:|--:|--:|---|")
    for case in CASES:
        if not any(part in case.name for part in only):
            continue
        start = time.process_time()
        agent = case.train()
        seconds = time.process_time() - start
        own = score(agent, case.task)
        if case.spoilt:
            mended = score(case.train(mended=True), case.task)
            cells = f"{mended:.2f} | {'yes' if mended - own >= 0.2 else 'NO'}"
        else:
            cells = f" | {'yes' if own >= 0.9 else 'NO'}"
        print(f"| {case.name} | {seconds:.1f} | {own:.2f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
