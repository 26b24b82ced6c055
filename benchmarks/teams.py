"""How well one shared policy learns simple_spread, against agents that act at random.

Three agents have 25 steps to cover three landmarks without colliding. It needs `pip install mpe2`.
A score is an agent's mean reward in 200 rounds, which start alike for both ways of acting. The only
setting given is gamma, which was chosen on seed 100. The times include compiling.
"""

import argparse
import time

from mpe2 import simple_spread_v4

import rlnb

EPISODES = 600  # one for each of three agents in each round


def row(name: str, seed: int, gamma: float) -> str:
    started = time.perf_counter()
    agent = getattr(rlnb, name)(simple_spread_v4.parallel_env, seed=seed, gamma=gamma)
    agent.learn(display=False)
    seconds = time.perf_counter() - started
    learned = agent.evaluate(EPISODES, seed=10_000 + seed)
    at_random = agent.evaluate(EPISODES, seed=10_000 + seed, epsilon=1.0)
    return f"| {name} | {seed} | {seconds:.0f} | {at_random.mean:.1f} | {learned.mean:.1f} |"


def main() -> None:
    style = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=style)
    parser.add_argument("agents", nargs="*", default=["PPO"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--gamma", type=float, default=0.9)
    options = parser.parse_args()
    print("| Agent | Seed | Seconds | At random | Learned |\n|---|--:|--:|--:|--:|")
    for name in options.agents:
        for seed in options.seeds:
            print(row(name, seed, options.gamma), flush=True)


if __name__ == "__main__":
    main()
