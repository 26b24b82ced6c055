"""Steps a second, against Stable-Baselines3 doing the same work. Run it on an idle machine.

Each measurement is a new process, and the libraries take turns, so that a slow spell of the
machine falls on both. Stable-Baselines3 is given whichever thread count suits it better.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from workloads import WORKLOADS

ROUNDS = 3


def measure(python: str, workload: str, mode: str) -> dict[str, float]:
    command = [python, str(Path(__file__).with_name("workloads.py")), workload, mode]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="the Python that has Stable-Baselines3")
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    options = parser.parse_args()
    pythons = dict.fromkeys(["compiled", "hosted"], sys.executable)
    pythons |= {f"sb3-{threads}": options.peers for threads in sorted({1, os.cpu_count() or 1})}

    print("| Work | Library | Steps a second | Ratio | Start-up, s | Peak memory, MB | Reward |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for workload in options.workloads:
        rounds = [
            {mode: measure(python, workload, mode) for mode, python in pythons.items()}
            for _ in range(ROUNDS)
        ]
        medians = {
            mode: {key: median(run[mode][key] for run in rounds) for key in rounds[0][mode]}
            for mode in pythons
        }
        peer = max((m for m in pythons if m.startswith("sb3")), key=lambda m: medians[m]["speed"])
        labels = {"compiled": "rlnb, compiled", "hosted": "rlnb, hosted"}
        for mode, label in (labels | {peer: f"Stable-Baselines3, threads: {peer[4:]}"}).items():
            row = medians[mode]
            print(
                f"| {workload} | {label} | {row['speed']:,.0f} | "
                f"{row['speed'] / medians[peer]['speed']:.1f}× | {row['start_up']:.1f} | "
                f"{row['memory']:,.0f} | {row['reward']:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
