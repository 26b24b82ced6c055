"""Predictions a second of A3C and GA3C while they train on Pong. Run it on an idle machine.

Both have the same network and rollouts of 5 steps. Each is tried with several numbers of workers.
"""

import sys
import time

import rlnb

WORKERS = {"A3C": [1, 2, 4, 8], "GA3C": [8, 16, 32]}
NETWORK = {"convolutions": [(16, 8, 4), (32, 4, 2)], "hidden": [256]}
SECONDS = 15


def predictions_per_second(name: str, n_workers: int) -> float:
    marks: list[tuple[float, int]] = []

    def mark(agent: rlnb.A3C) -> bool:
        # Timing starts once the workers have started and every batch size has been compiled.
        if agent.steps >= 2000 + 150 * n_workers:
            marks.append((time.perf_counter(), agent.steps))
        return not marks or marks[-1][0] - marks[0][0] < SECONDS

    fixed = {"adjust_every": None} if name == "GA3C" else {}
    with getattr(rlnb, name)("ALE/Pong-v5", n_workers=n_workers, **NETWORK, **fixed) as agent:
        agent.learn(10**9, callback=mark, display=False)
    (start, first), (end, last) = marks[0], marks[-1]
    return (last - first) / (end - start)


def main() -> int:
    print("| Agent | Predictions a second, by workers | Best |\n|---|---|--:|")
    best = {}
    for name, counts in WORKERS.items():
        rates = {n: predictions_per_second(name, n) for n in counts}
        best[name] = max(rates.values())
        listed = "; ".join(f"{n}: {rate:.0f}" for n, rate in rates.items())
        print(f"| {name} | {listed} | {best[name] / best['A3C']:.2f}× |", flush=True)
    return 0 if best["GA3C"] >= 1.5 * best["A3C"] else 1


if __name__ == "__main__":
    sys.exit(main())
