"""PPO on 8 copies of a slow Python task, and evaluation on Python tasks. Use an idle machine.

Each speed is in steps a second, beside one bare copy of the task and Stable-Baselines3 in the
same run. Each library has a new process, and they take turns. With `--sleep`, the task sleeps in
place of computing, which shows what the exchanges cost even on a busy machine.
"""

import argparse
import functools
import json
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np

COPIES = 8
SLOW = 2e-3  # seconds for a step
ROLLOUT, BATCH, EPOCHS = 128, 128, 10  # what rlnb chooses by itself for such a task
EVALUATIONS = {  # the step's seconds, the network's width and the episodes
    "evaluate, 2 ms a step": (SLOW, 64, 32),
    "evaluate, a quick task": (0, 64, 100),
    "evaluate, a quick task, 512 × 512": (0, 512, 100),
}
LIBRARIES = {"rlnb": "rlnb", "alone": "rlnb, `env_workers=0`", "sb3": "Stable-Baselines3"}


class Drift(gym.Env):
    """An episode ends by chance, after 50 steps on average, so any policy has the same work."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (8,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, seconds: float, sleeps: bool) -> None:
        self.seconds, self.sleeps = seconds, sleeps

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.position = self.np_random.normal(size=8)
        return self.position.astype(np.float32), {}

    def step(self, action: int) -> Any:
        if self.seconds and self.sleeps:
            time.sleep(self.seconds)
        elif self.seconds:
            until = time.thread_time() + self.seconds
            while time.thread_time() < until:
                sum(range(200))
        self.position = 0.9 * self.position + 0.2 * (action - 0.5)
        ends = bool(self.np_random.random() < 0.02)
        return self.position.astype(np.float32), -abs(self.position[0]), ends, False, {}


def speed(work: Callable[[], float]) -> float:
    """`work` returns its number of steps."""
    started = time.perf_counter()
    return work() / (time.perf_counter() - started)


def bare(env: Drift) -> float:
    steps = 500 if env.seconds else 50_000
    env.reset(seed=0)
    for _ in range(steps):
        if env.step(0)[2]:
            env.reset()
    return steps


def of_rlnb(steps: int, sleeps: bool, **settings: Any) -> dict[str, float]:
    import rlnb

    def learn() -> float:
        agent.learn(steps, display=False)
        return steps

    def evaluate(episodes: int) -> float:
        return float(agent.evaluate(episodes).lengths.sum())

    with rlnb.PPO(lambda: Drift(SLOW, sleeps), n_envs=COPIES, seed=0, **settings) as agent:
        found = {"PPO, first call": speed(learn), "PPO": speed(learn)}
    for name, (seconds, width, episodes) in EVALUATIONS.items():
        with rlnb.PPO(Drift(seconds, sleeps), hidden=(width, width), seed=0, **settings) as agent:
            evaluate(episodes)
            found[name] = speed(functools.partial(evaluate, episodes))
    return found


def of_sb3(steps: int, sleeps: bool) -> dict[str, float]:
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

    def copies(seconds: float) -> Any:
        kind = SubprocVecEnv if seconds else DummyVecEnv
        return kind([lambda: Drift(seconds, sleeps)] * COPIES)

    def learn() -> float:
        model.learn(steps)
        return steps

    def evaluate(episodes: int) -> float:
        _, lengths = evaluate_policy(model, envs, episodes, return_episode_rewards=True, warn=False)
        return sum(lengths)

    torch.set_num_threads(1)
    envs = copies(SLOW)
    model = PPO("MlpPolicy", envs, n_steps=ROLLOUT, batch_size=BATCH, n_epochs=EPOCHS, seed=0)
    found = {"PPO, first call": speed(learn), "PPO": speed(learn)}
    for name, (seconds, width, episodes) in EVALUATIONS.items():
        envs.close()
        envs = copies(seconds)
        model = PPO("MlpPolicy", envs, policy_kwargs={"net_arch": [width, width]}, seed=0)
        evaluate(episodes)
        found[name] = speed(functools.partial(evaluate, episodes))
    return found


def measure(library: str, steps: int, sleeps: bool) -> dict[str, tuple[float, float]]:
    """For each work: the speed, and that of one bare copy."""
    if library == "sb3":
        speeds = of_sb3(steps, sleeps)
    else:
        speeds = of_rlnb(steps, sleeps, **({"env_workers": 0} if library == "alone" else {}))
    alone = {x: speed(functools.partial(bare, Drift(x, sleeps))) for x in (0, SLOW)}
    return {name: (x, alone[EVALUATIONS.get(name, [SLOW])[0]]) for name, x in speeds.items()}


def compare(options: argparse.Namespace) -> None:
    runs: dict[str, list[Any]] = {library: [] for library in LIBRARIES}
    for _ in range(options.rounds):
        for library, results in runs.items():
            python = options.peers if library == "sb3" else sys.executable
            command = [python, __file__, *sys.argv[1:], "--library", library]
            output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
            results.append(json.loads(output.splitlines()[-1]))

    print("| Work | Library | Steps a second | ÷ one bare copy | ÷ Stable-Baselines3 |")
    print("|---|---|--:|--:|--:|")
    for work in runs["rlnb"][0]:
        speeds = {x: median(run[work][0] for run in results) for x, results in runs.items()}
        for library, label in LIBRARIES.items():
            to_bare = median(run[work][0] / run[work][1] for run in runs[library])
            ratios = f"{to_bare:.2f}× | {speeds[library] / speeds['sb3']:.2f}×"
            print(f"| {work} | {label} | {speeds[library]:,.0f} | {ratios} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="the Python that has Stable-Baselines3")
    parser.add_argument("--steps", type=int, default=16_384, help="in each call of learn")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sleep", action="store_true")
    parser.add_argument("--library", choices=LIBRARIES, help="measure only this one, as JSON")
    options = parser.parse_args()
    if options.library:
        print(json.dumps(measure(options.library, options.steps, options.sleep)))
    else:
        compare(options)
