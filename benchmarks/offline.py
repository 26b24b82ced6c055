"""IQL with no settings beside cloning and d3rlpy, on the same logs of poor or mixed policies.

    python benchmarks/offline.py [--peer PYTHON] [--seeds 5] [TASK ...]

The peer's Python has d3rlpy. The time is that of training, in CPU seconds; for rlnb's first seed it
includes compiling. IQL's target is to beat cloning by the task's margin on 4 seeds of 5.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from offline_logs import DIGITS, TASKS, Logs, logged_score, logs, score, spaces_of

import rlnb

MARGINS = {"CartPole-v1": 100, "Pendulum-v1": 300, DIGITS: 0.3}
Result = tuple[float, float, int]  # the score, the seconds and the updates


def ours(cls: type[rlnb.Agent], task: str, logged: Logs, seed: int) -> Result:
    started = time.process_time()
    data = rlnb.ReplayMemory.from_arrays(*spaces_of(task), **logged)
    agent = cls(data, seed=seed).learn(display=False)
    seconds = time.process_time() - started
    return score(task, lambda seen: agent.predict(seen)[0]), seconds, agent.steps


def peers(python: str, task: str, logged: Logs, seed: int, updates: int) -> Result:
    script = Path(__file__).with_name("offline_d3rlpy.py")
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "logs.npz"), **logged)
        command = [python, str(script), task, str(file), str(seed), str(updates)]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found, seconds = json.loads(output.splitlines()[-1])
    return found, seconds, updates


def print_row(task: str, name: str, results: list[Result]) -> None:
    scores, seconds, updates = zip(*results, strict=True)
    listed = ", ".join(f"{x:.2f}" if task == DIGITS else f"{x:.0f}" for x in scores)
    cost = f"{np.median(updates):,.0f} | {np.median(seconds):.0f}" if any(updates) else " | "
    print(f"| {task} | {name} | {listed} | {cost} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--peer")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    print("| Task | Agent | Scores | Updates | CPU seconds |\n|---|---|---|--:|--:|")
    missed = False
    for task in arguments.tasks:
        cases = [(logs(task, seed), seed) for seed in range(arguments.seeds)]
        print_row(task, "the logs", [(logged_score(logged), 0, 0) for logged, _ in cases])
        print_row(task, "cloning", clones := [ours(rlnb.BehaviorCloning, task, *x) for x in cases])
        print_row(task, "IQL", results := [ours(rlnb.IQL, task, *x) for x in cases])
        gains = np.array(results)[:, 0] - np.array(clones)[:, 0]
        missed |= np.mean(gains > MARGINS[task]) < 0.8
        if arguments.peer:
            pairs = zip(cases, results, strict=True)
            print_row(task, "d3rlpy", [peers(arguments.peer, task, *x, y[2]) for x, y in pairs])
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
