"""The memory that `evaluate` adds on a task that holds a large frame, by the number of episodes.

Each size is taken in a process of its own. `python benchmarks/evaluation_memory.py 200 2000`
names the frames' sizes in megabytes.
"""

import subprocess
import sys
import threading
import time
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
import psutil

EPISODES = 1, 100, 1000


class Market(gym.Env):
    """Five steps through a table of prices."""

    observation_space = gym.spaces.Discrete(6)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, megabytes: int) -> None:
        self.prices = pd.DataFrame(np.ones((megabytes * 12_500, 10)), copy=False)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.day = 0
        return self.day, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self.day += 1
        return self.day, action * self.prices.to_numpy()[self.day, 0], self.day == 5, False, {}


def measure(megabytes: int) -> None:
    import rlnb

    agent = rlnb.QLearning(Market(1), seed=0, n_envs=1)
    agent.evaluate(1)  # so that compiling is not counted
    agent.evaluate(16)
    agent.set_env(Market(megabytes))
    process = psutil.Process()
    before = process.memory_info().rss
    for episodes in EPISODES:
        peak, done = [before], threading.Event()
        watcher = threading.Thread(target=watch, args=(process, peak, done))
        watcher.start()
        started = time.perf_counter()
        agent.evaluate(episodes)
        seconds = time.perf_counter() - started
        done.set()
        watcher.join()
        added = (peak[0] - before) / 1e6
        print(f"| {megabytes:,} | {episodes:,} | {added:,.0f} | {seconds:.1f} |", flush=True)


def watch(process: psutil.Process, peak: list[int], done: threading.Event) -> None:
    while not done.wait(0.005):
        peak[0] = max(peak[0], process.memory_info().rss)


if __name__ == "__main__":
    sizes = sys.argv[1:] or ["200", "2000"]
    if len(sizes) == 1:
        measure(int(sizes[0]))
    else:
        print("| Frame, MB | Episodes | Added at the peak, MB | Seconds |\n|--:|--:|--:|--:|")
        for size in sizes:
            subprocess.run([sys.executable, __file__, size], check=True)
