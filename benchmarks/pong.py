"""One run of DQN on Pong, for at most 90 minutes. Keeps its curve, settings and weights."""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import psutil

import rlnb

MINUTES = 90


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("data/pong"))
    options = parser.parse_args()

    started = time.perf_counter()
    agent = rlnb.DQN("ALE/Pong-v5", seed=options.seed, print_every=20_000)
    agent.learn(display=False, callback=lambda _: time.perf_counter() - started < MINUTES * 60 - 30)
    episodes = agent.history.episodes
    run = {
        "format": "rlnb reference run",
        "version": 1,
        "command": f"python benchmarks/pong.py --seed {options.seed}",
        "cores": len(psutil.Process().cpu_affinity() or ()),
        "minutes": round((time.perf_counter() - started) / 60, 1),
        "steps": agent.steps,
        "mean_of_last_20": episodes["reward"].tail(20).mean(),
        "settings": {name: repr(value) for name, value in agent.config.to_dict().items()},
    }
    options.out.mkdir(parents=True, exist_ok=True)
    episodes.to_csv(options.out / "episodes.csv", index=False)
    (options.out / "run.json").write_text(json.dumps(run, indent=1) + "\n")
    weights = [w.astype(np.float16) for w in agent.model.get_weights()]
    np.savez_compressed(options.out / "weights.npz", *weights)
    print(f"{run['mean_of_last_20']} after {agent.steps:,} steps and {run['minutes']} minutes")


if __name__ == "__main__":
    main()
