"""PETS with its defaults, on a task that they were not chosen for.

    python benchmarks/planning.py

Each score is the mean of the same 20 episodes. The times are CPU seconds.
"""

import time
from typing import Any

import numpy as np
from gymnasium import spaces
from small_tasks import Small

import rlnb

EPISODES: dict[str, Any] = {"episodes": 20, "seed": 0}


class Vat(Small):
    """Set the temperature of a vat's jacket, from 16 to 28 °C, to keep a ferment near 25 °C.

    The yeast makes heat, and more of it when warm. Above 27 °C it dies, which ends the episode.
    The sensors give kelvin, pascals and cubic metres a second.
    """

    observation_space = spaces.Box(np.array([280, 9e4, 0], "f4"), np.array([310, 2e5, 1e-3], "f4"))
    action_space = spaces.Box(16, 28, (1,))

    def start(self, random: Any) -> None:
        self.brew = self.jacket = random.uniform(18, 24)
        self.vigour = random.uniform(0.5, 1.5)

    def move(self, action: Any, random: Any) -> Any:
        self.jacket += 0.3 * (float(action[0]) - self.jacket)
        heat = 0.4 * self.vigour * np.exp((self.brew - 25) / 5)
        self.brew += 0.15 * (self.jacket - self.brew) + heat + random.normal(0, 0.05)
        self.vigour += 0.05 * (1 - self.vigour) + random.normal(0, 0.05)
        return 50 * np.exp(-((self.brew - 25) ** 2) / 2), self.brew > 27

    def see(self) -> Any:
        return self.brew + 273.15, 101_325 + 350 * self.jacket, 2e-5 * self.vigour


def by_the_equations(observation: np.ndarray) -> np.ndarray:
    """A controller that knows the task: it cancels the yeast's heat, and steers to 25 °C."""
    brew, jacket = observation[0] - 273.15, (observation[1] - 101_325) / 350
    heat = 0.4 * observation[2] / 2e-5 * np.exp((brew - 25) / 5)
    wanted = brew + (0.5 * (25 - brew) - heat) / 0.15
    return np.array([np.clip(jacket + (wanted - jacket) / 0.3, 16, 28)], np.float32)


def main() -> None:
    for seed in range(5):
        started = time.process_time()
        agent = rlnb.PETS(Vat, seed=seed, max_episode_steps=100).learn(display=False)
        seconds = time.process_time() - started
        print(f"seed {seed}: {agent.evaluate(**EPISODES).mean:.0f}, {seconds:.0f} s", flush=True)
    print(f"random actions: {agent.evaluate(**EPISODES, epsilon=1).mean:.0f}")
    print(f"by the equations: {agent.evaluate(**EPISODES, policy=by_the_equations).mean:.0f}")


if __name__ == "__main__":
    main()
