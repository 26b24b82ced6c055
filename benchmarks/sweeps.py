"""A sweep of PPO on CartPole, against Stable-Baselines3 on the same cores, and ten times as big.

Each is timed twice: the call, which starts its workers, and the whole process, imports included.
A second call in the same process finds its workers waiting.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

RATES, STEPS = [3e-4, 1e-3, 2e-3, 3e-3], 100_000
SHARED: dict[str, Any] = {"n_steps": 128, "n_epochs": 4, "batch_size": 256, "ent_coef": 0.0}
N_ENVS = 8


def with_rlnb(seeds: int, executor: Any) -> tuple[list[float], float]:
    from rlnb import PPO, sweep

    settings: Any = SHARED | {"n_envs": N_ENVS, "normalize_rewards": False, "display": False}
    started, grid = time.perf_counter(), {"learning_rate": RATES}
    runs = sweep(PPO, "CartPole-v1", grid, seeds, STEPS, executor=executor, **settings)
    return runs.results["reward"].tolist(), time.perf_counter() - started


def one_sb3_run(rate: float, seed: int) -> float:
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_num_threads(1)
    model = PPO("MlpPolicy", make_vec_env("CartPole-v1", N_ENVS), rate, seed=seed, **SHARED)
    return evaluate_policy(model.learn(STEPS), make_vec_env("CartPole-v1", 10), 10)[0]


def with_sb3(seeds: int) -> tuple[list[float], float]:
    started, jobs = time.perf_counter(), [(rate, seed) for rate in RATES for seed in range(seeds)]
    with multiprocessing.get_context("spawn").Pool() as pool:
        return pool.starmap(one_sb3_run, jobs, chunksize=1), time.perf_counter() - started


def timed(name: str, python: str, side: str, seeds: int) -> None:
    import pandas as pd
    import psutil

    from rlnb.maths.intervals import mean_intervals

    started, peak = time.perf_counter(), 0
    command = [python, __file__, "--side", side, "--seeds", str(seeds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                workers = psutil.Process(process.pid).children()
                peak = max([peak, *(worker.memory_info().rss for worker in workers)])
            time.sleep(0.2)
        rewards, call = json.loads(process.communicate()[0])
    whole = 0 if side == "again" else time.perf_counter() - started  # that would be of two calls
    figures = call, whole, peak / 1e6
    mean, low, high, _ = mean_intervals(pd.DataFrame(rewards)).iloc[0]
    cells = [f"{x:,.0f}" if x else "" for x in figures] + [f"{mean:.0f} ({low:.0f} to {high:.0f})"]
    print(f"| {name} | {len(rewards)} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=["rlnb", "again", "threads", "sb3", "large"])
    parser.add_argument("--peers", help="a Python that has Stable-Baselines3")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    parser.add_argument("--seeds", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        side, seeds = options.side, options.seeds
        threads = ThreadPoolExecutor(os.cpu_count()) if side == "threads" else None
        if side == "again":
            with_rlnb(seeds, None)
        print(json.dumps(with_sb3(seeds) if side == "sb3" else with_rlnb(seeds, threads)))
        return
    rows = {
        "rlnb": ("rlnb", sys.executable, "rlnb", 5),
        "again": ("rlnb, a second call", sys.executable, "again", 5),
        "threads": ("rlnb, on threads", sys.executable, "threads", 5),
        "sb3": ("Stable-Baselines3", options.peers, "sb3", 5),
        "large": ("rlnb", sys.executable, "rlnb", 50),
    }
    print("| Library | Runs | Call, s | Process, s | A worker's peak, MB | Mean reward |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.rows:
        timed(*rows[name])


if __name__ == "__main__":
    main()
