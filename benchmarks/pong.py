"""One run of DQN's preset on Pong. Keeps its curve and score, and the first seed's weights.

Use an idle machine, as the run is timed.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import rlnb
from rlnb.backend.cores import usable_cores

GAMES = 30
FIRST_SEED = 2  # the run that lesson 24 shows. Seeds 0 and 1 helped to choose the preset.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=FIRST_SEED)
    parser.add_argument("--out", type=Path, default=Path("data/pong"))
    options = parser.parse_args()

    started = time.perf_counter()
    agent = rlnb.DQN("ALE/Pong-v5", seed=options.seed, print_every=100_000)
    agent.learn(display=False)
    minutes, episodes = (time.perf_counter() - started) / 60, agent.history.episodes
    greedy = agent.evaluate(GAMES)
    run = {
        "format": "rlnb reference run",
        "version": 1,
        "command": f"python benchmarks/pong.py --seed {options.seed}",
        "cores": usable_cores(),
        "minutes": round(minutes, 1),
        "steps": agent.steps,
        "mean_of_last_20": episodes["reward"].tail(20).mean(),
        "greedy_games": greedy.rewards.tolist(),
        "settings": {name: repr(value) for name, value in agent.config.to_dict().items()},
    }
    options.out.mkdir(parents=True, exist_ok=True)
    is_first = options.seed == FIRST_SEED
    suffix = "" if is_first else f"-{options.seed}"
    episodes.to_csv(options.out / f"episodes{suffix}.csv", index=False)
    (options.out / f"run{suffix}.json").write_text(json.dumps(run, indent=1) + "\n")
    if is_first:
        weights = [w.astype(np.float16) for w in agent.model.get_weights()]
        np.savez_compressed(options.out / "weights.npz", *weights)
    print(f"{agent.steps:,} steps in {minutes:.1f} minutes. {greedy}")


if __name__ == "__main__":
    main()
