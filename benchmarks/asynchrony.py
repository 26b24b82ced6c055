"""Predictions a second of A3C and GA3C while they train on Pong. Run it on an idle machine.

Both have the same network and rollouts of 5 steps. Each is tried with several numbers of workers,
with one environment for each as in the papers, and then with several.
"""

import sys
import time

import rlnb

LAYOUTS = {  # workers, and the environments of each
    "A3C": [(2, 1), (4, 1), (8, 1), (2, 8), (2, 32)],
    "GA3C": [(16, 1), (32, 1), (4, 8), (2, 32), (4, 32)],
}
NETWORK = {"convolutions": [(16, 8, 4), (32, 4, 2)], "hidden": [256]}
SECONDS = 15


def predictions_per_second(name: str, n_workers: int, n_envs: int) -> float:
    marks: list[tuple[float, int]] = []

    def mark(agent: rlnb.A3C) -> bool:
        # Timing starts once the workers have started and every batch size has been compiled.
        if agent.steps >= 2000 + 150 * n_workers + 10 * n_workers * n_envs:
            marks.append((time.perf_counter(), agent.steps))
        return not marks or marks[-1][0] - marks[0][0] < SECONDS

    settings = {"n_workers": n_workers, "n_envs": n_envs, **NETWORK}
    settings |= {"adjust_every": None} if name == "GA3C" else {}
    with getattr(rlnb, name)("ALE/Pong-v5", **settings) as agent:
        agent.learn(10**9, callback=mark, display=False)
    (start, first), (end, last) = marks[0], marks[-1]
    return (last - first) / (end - start)


def main() -> int:
    print("| Agent | Predictions a second, by workers × environments | Best |\n|---|---|--:|")
    rates = {k: {x: predictions_per_second(k, *x) for x in tried} for k, tried in LAYOUTS.items()}
    papers = max(rate for (_, n_envs), rate in rates["A3C"].items() if n_envs == 1)
    for name, found in rates.items():
        listed = "; ".join(f"{n} × {n_envs}: {rate:.0f}" for (n, n_envs), rate in found.items())
        print(f"| {name} | {listed} | {max(found.values()) / papers:.2f}× |")
    return 0 if max(rates["GA3C"].values()) >= 3 * papers else 1


if __name__ == "__main__":
    sys.exit(main())
