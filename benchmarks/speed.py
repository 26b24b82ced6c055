"""Steps a second, against Stable-Baselines3, rejax and SBX on the same work. Use an idle machine.

Each measurement is a new process, and the libraries take turns, so that a slow spell of the
machine falls on all. Each peer keeps the thread count that served it best in the first round.
Each library uses a GPU if it finds one.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

from workloads import ON_REQUEST, WORKLOADS

ROUNDS = 3
PEERS = {"sb3": "Stable-Baselines3", "rejax": "rejax", "sbx": "SBX"}


def measure(python: str, script: str, *arguments: object) -> dict[str, Any]:
    command = [python, str(Path(__file__).with_name(script)), *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def compare(name: str, peers_python: str) -> None:
    work, threads = (WORKLOADS | ON_REQUEST)[name], sorted({1, os.cpu_count() or 1})

    def run(mode: str, seed: int) -> dict[str, Any]:
        python = sys.executable if mode in work.loops else peers_python
        return measure(python, "libraries.py", name, mode, seed)

    runs = {loop: [run(loop, 0)] for loop in work.loops}
    labels, best = {loop: f"rlnb, {loop.replace('-', ', threads: ')}" for loop in work.loops}, {}
    for peer in [peer for peer in PEERS if getattr(work, peer) is not None]:
        tried = {f"{peer}-{n}": run(f"{peer}-{n}", 0) for n in threads}
        best[peer] = mode = max(tried, key=lambda mode: tried[mode]["speed"])
        runs[mode], labels[mode] = [tried[mode]], f"{PEERS[peer]}, threads: {mode.split('-')[1]}"
    for seed in range(1, ROUNDS if name in WORKLOADS else 1):
        for mode, results in runs.items():
            results.append(run(mode, seed))

    def middle(mode: str, key: str) -> float:
        return median(result[key] for result in runs[mode])

    for mode, label in labels.items():
        speed = middle(mode, "speed")
        ratios = [f"{speed / middle(best[p], 'speed'):.1f}×" if p in best else "" for p in PEERS]
        cells = [name, label, runs[mode][0]["device"], f"{speed:,.0f}", *ratios]
        cells += [f"{middle(mode, 'start_up'):.1f}", f"{middle(mode, 'memory'):,.0f}"]
        print(f"| {' | '.join(cells)} | {middle(mode, 'reward'):.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="the Python that has the peers")
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    options = parser.parse_args()
    os.environ["RLNB_CACHE"] = "off"  # so that each start-up includes compiling, as rejax's does
    print(
        "| Work | Library | Device | Steps a second | ÷ Stable-Baselines3 | ÷ rejax | ÷ SBX "
        "| Start-up, s | Peak memory, MB | Reward |\n|---|---|---|--:|--:|--:|--:|--:|--:|--:|"
    )
    for name in options.workloads:
        compare(name, options.peers)


if __name__ == "__main__":
    main()
