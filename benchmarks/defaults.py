"""Default settings against Stable-Baselines3's, on tasks that have no preset.

    python benchmarks/defaults.py --peers .venv-peers/bin/python [--file runs.jsonl]

Each run trains for 50,000 steps, and its score is the mean of 100 greedy episodes (1,000 where they
are short). On each task, 0 is a random policy and 1 is the best run of either library. Runs are
added to the file as they end, and a second call makes only those that are missing.
"""

import argparse
import functools
import itertools
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from small_tasks import HELD_OUT, TASKS, make

STEPS, ALGORITHMS = 50_000, ("PPO", "DQN")
_SHORT = "FrozenLake", "Blackjack", "Catch"


def episodes_for(task: str) -> int:
    return 1000 if task in _SHORT else 100


def played(make_env: Callable[[], Any], policy: Callable[[Any], Any], episodes: int) -> float:
    """Every library meets the same episodes. `policy` takes a batch of observations."""
    total = 0.0
    envs = [make_env() for _ in range(100)]
    for first in range(0, episodes, len(envs)):
        seen = [env.reset(seed=10_000 + first + i)[0] for i, env in enumerate(envs)]
        playing = set(range(len(envs)))
        while playing:
            actions = policy(np.array(seen))
            for i in sorted(playing):
                action = actions[i] if actions.ndim > 1 else int(actions[i])
                seen[i], reward, terminated, truncated, _ = envs[i].step(action)
                total += reward
                playing -= {i} if terminated or truncated else set()
    return total / episodes


def run(library: str, algorithm: str, task: str, seed: int, **settings: Any) -> float:
    make_env = functools.partial(make, task, discrete=algorithm == "DQN")
    if library == "random":
        (space := make_env().action_space).seed(seed)
        return played(make_env, lambda seen: np.array([space.sample() for _ in seen]), 100)
    if library == "sb3":
        import stable_baselines3
        import torch

        torch.set_num_threads(1)
        theirs = getattr(stable_baselines3, algorithm)("MlpPolicy", make_env(), seed=seed)
        predict = theirs.learn(STEPS).predict
    else:
        import rlnb

        ours: rlnb.Agent = getattr(rlnb, algorithm)(make_env, seed=seed, **settings)
        predict = ours.learn(STEPS, display=False).predict
    return played(make_env, lambda seen: predict(seen, deterministic=True)[0], episodes_for(task))


def stored(file: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def run_missing(file: Path, library: str, seeds: int) -> None:
    names = "library", "algorithm", "task", "seed"
    done = {tuple(row[name] for name in names) for row in stored(file)}
    for seed, algorithm, task in itertools.product(range(seeds), ALGORITHMS, TASKS):
        if (key := (library, algorithm, task, seed)) not in done:
            row = dict(zip(names, key, strict=True), score=float(run(*key)))
            with file.open("a") as lines:
                lines.write(json.dumps(row) + "\n")


def report(file: Path) -> None:
    import pandas as pd

    from rlnb.maths.intervals import interquartile_mean

    runs, random = pd.DataFrame(stored(file)), np.random.default_rng(0)
    for algorithm in ALGORITHMS:
        rows = runs[runs["algorithm"] == algorithm]
        scores = rows.groupby(["library", "task"])["score"].apply(np.array)
        print(
            f"\n| {algorithm} | Random | SB3 | rlnb | Difference, 95% interval |\n|---{'|--:' * 4}|"
        )
        scaled: dict[str, dict[str, np.ndarray]] = {"sb3": {}, "rlnb": {}}
        for task in TASKS:
            low, theirs, ours = (scores[name, task] for name in ("random", "sb3", "rlnb"))
            a, b = (random.choice(x, (4000, len(x))).mean(1) for x in (ours, theirs))
            ends = " to ".join(f"{x:.3g}" for x in np.quantile(a - b, [0.025, 0.975]))
            print(
                f"| {task} | {low.mean():.4g} | {theirs.mean():.4g} | {ours.mean():.4g} | {ends} |"
            )
            for name, x in ("sb3", theirs), ("rlnb", ours):
                scaled[name][task] = (x - low.mean()) / (max(*ours, *theirs) - low.mean())
        for label, tasks in ("all tasks", TASKS), ("the held-out tasks", HELD_OUT):
            for name, by_task in scaled.items():
                # Seeds are drawn again within each task (Agarwal et al. 2021).
                samples = [by_task[task] for task in tasks]
                again = np.hstack([random.choice(x, (4000, len(x))) for x in samples])
                low, high = np.quantile(interquartile_mean(again), [0.025, 0.975])
                middle = interquartile_mean(np.hstack(samples))
                print(f"{name}, {label}: interquartile mean {middle:.2f} ({low:.2f} to {high:.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable, help="a Python with Stable-Baselines3")
    parser.add_argument("--file", type=Path, default=Path("defaults.jsonl"))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--library", choices=["random", "sb3", "rlnb"], help="only make its runs")
    given = parser.parse_args()
    if given.library:
        return run_missing(given.file, given.library, given.seeds)
    rest = [__file__, "--file", str(given.file), "--seeds", str(given.seeds), "--library"]
    with subprocess.Popen([given.peers, *rest, "sb3"]):
        for library in "random", "rlnb":
            run_missing(given.file, library, given.seeds)
    report(given.file)


if __name__ == "__main__":
    main()
