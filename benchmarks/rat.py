"""The virtual rat's study and its further findings, beside the original's figures.

python benchmarks/rat.py [study] [findings] [reward]
"""

import sys
import time

import rlnb
from rlnb import rat


def row(name: str, networks: list, original: str = "", scale: float = 1.0) -> None:
    table = rat.measure(networks, scale=scale).summary()
    costs = table.loc[["pro_cost", "anti_cost"]]
    cells = [f"{x['mean']:.1f} ± {x['high'] - x['mean']:.1f}" for _, x in costs.iterrows()]
    print(f"| {name} | {len(networks)} | {' | '.join(cells)} | {original} |", flush=True)


def study() -> None:
    started = time.perf_counter()
    networks = rat.train(100)
    trials = rat.measure(networks.reached)
    trials.plot()._repr_png_()  # type: ignore[attr-defined]
    print(networks, trials.summary().round(1), f"{time.perf_counter() - started:.0f} s", sep="\n")
    for scale, original in (1, "5.9, 6.2"), (0.5, "about half"), (0, "about 0"):
        row(f"state × {scale} in the interval", networks.reached, original, scale)


def findings() -> None:
    row("3,000 episodes", rat.train(20, criterion=None, test_every=3000).agents, "almost none")
    for length, original in {5: "1.7", 10: "3.8", 20: "5.1", 50: "7.0"}.items():
        networks = rat.train(50, rlnb.ProAnti(block_length=length))
        row(f"training blocks of {length}", networks.reached, f"{original} to Pro")
    for share, original in {0: "0.3, 7.8", 0.5: "", 1: "8.9, 0.7"}.items():
        env = rlnb.ProAnti("pairs", pro_first=share)
        networks = rat.train(20, env, criterion=None, episodes=1500, test_every=1500)
        row(f"{share:.0%} of switches Pro→Anti", networks.agents, original)


def reward() -> None:
    for seed in range(5):
        result = (
            rlnb.REINFORCE("rlnb/ProAnti-v0", seed=seed)
            .learn(display=False)
            .evaluate(100, deterministic=False)
        )
        print(f"from reward alone, seed {seed}: {result}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (study, findings, reward)}
    for name in sys.argv[1:] or parts:
        parts[name]()
