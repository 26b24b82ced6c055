"""Microseconds for a call of `predict`, against Stable-Baselines3's. Use an idle machine.

Each library runs in a process of its own, on one thread and on the CPU, and they take turns.
Both are given the same NumPy observations, and their networks have the same layers.
"""

import argparse
import functools
import json
import os
import sys
import timeit
from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from speed import ROUNDS, measure

RUNS, CALLS = 200, 5  # for each figure in each round: so many runs, of so many calls


class Case(NamedTuple):
    algorithm: str
    env: str
    width: int = 64  # of each of the two hidden layers
    batch: int | None = None  # observations from a vector environment; None is a single one


CASES = {
    "DQN": Case("DQN", "CartPole-v1"),
    "PPO": Case("PPO", "CartPole-v1"),
    "PPO, Box actions": Case("PPO", "Pendulum-v1"),
    "A2C": Case("A2C", "CartPole-v1"),
    "SAC": Case("SAC", "Pendulum-v1"),
    "TD3": Case("TD3", "Pendulum-v1"),
    "DQN, 256 × 256": Case("DQN", "CartPole-v1", width=256),
    "SAC, 256 × 256": Case("SAC", "Pendulum-v1", width=256),
    "DQN, a batch of 1": Case("DQN", "CartPole-v1", batch=1),
    "PPO, 8 observations": Case("PPO", "CartPole-v1", batch=8),
    "PPO, 1,000 observations": Case("PPO", "CartPole-v1", batch=1000),
}


def with_rlnb(case: Case) -> Any:
    os.environ["RLNB_CORES"] = "1"
    import rlnb

    return getattr(rlnb, case.algorithm)(case.env, seed=0, hidden=(case.width,) * 2, device="cpu")


def with_sb3(case: Case) -> Any:
    import stable_baselines3
    import torch

    torch.set_num_threads(1)
    cls, layers = getattr(stable_baselines3, case.algorithm), {"net_arch": [case.width] * 2}
    agent = cls("MlpPolicy", case.env, seed=0, policy_kwargs=layers, device="cpu")
    agent.exploration_rate = 0.05  # DQN's, as it is after training
    return agent


def microseconds(call: Callable[[], object]) -> float:
    """The median over short runs of calls, so that the first, which compiles, does not count."""
    return 1e6 * median(timeit.repeat(call, "gc.enable()", number=CALLS, repeat=RUNS)) / CALLS


def time_case(build: Callable[[Case], Any], case: Case) -> list[float]:
    """The time of a greedy call, and of a sampled one."""
    agent, space = build(case), gym.make(case.env).observation_space
    shape = space.shape if case.batch is None else (case.batch, *(space.shape or ()))
    observation = np.random.default_rng(0).uniform(-1, 1, shape).astype(space.dtype)
    starts = None if case.batch is None else np.zeros(case.batch, bool)
    call = functools.partial(agent.predict, observation, state=None, episode_start=starts)
    return [microseconds(functools.partial(call, deterministic=x)) for x in (True, False)]


def compare(names: list[str], peers_python: str, rounds: int) -> None:
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(measure(sys.executable, "predict.py", "--only", "rlnb", *names))
        theirs.append(measure(peers_python, "predict.py", "--only", "sb3", *names))
    print("| Agent | Action | rlnb, µs | Stable-Baselines3, µs | Times as fast |")
    print("|---|---|--:|--:|--:|")
    for name in names:
        for i, action in enumerate(["greedy", "sampled"]):
            own, peer = (median(run[name][i] for run in runs) for runs in (ours, theirs))
            print(f"| {name} | {action} | {own:,.0f} | {peer:,.0f} | {peer / own:.1f}× |")


def main() -> None:
    libraries = {"rlnb": with_rlnb, "sb3": with_sb3}
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--peers", help="the Python that has Stable-Baselines3")
    mode.add_argument("--only", choices=libraries, help="time this library, and print JSON")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    options = parser.parse_args()
    if options.only:
        build = libraries[options.only]
        print(json.dumps({name: time_case(build, CASES[name]) for name in options.cases}))
    else:
        compare(options.cases, options.peers, options.rounds)


if __name__ == "__main__":
    main()
