"""What the curves of `history.health` cost in training speed. Run it on an idle machine.

Forks of one agent take turns to train the same steps, with the curves and without them.
"""

import statistics
import sys
import time
from collections.abc import Callable

import rlnb

ROUNDS = 31
MEASUREMENTS = 1  # in each round
AGENTS: dict[str, Callable[[], rlnb.Agent]] = {
    "DQN, compiled": lambda: rlnb.DQN("CartPole-v1", seed=0),
    "A2C, compiled": lambda: rlnb.A2C("CartPole-v1", seed=0),
    "PPO, compiled": lambda: rlnb.PPO("CartPole-v1", seed=0),
    "SAC, compiled": lambda: rlnb.SAC("Pendulum-v1", seed=0),
    "PPO, hosted": lambda: rlnb.PPO("CartPole-v1", seed=0, loop="hosted"),
    "A3C": lambda: rlnb.A3C("CartPole-v1", seed=0),
}


def speed(agent: rlnb.Agent, steps: int) -> float:
    first, started = agent.steps, time.perf_counter()
    agent.learn(steps, display=False)
    return (agent.steps - first) / (time.perf_counter() - started)


def measure(name: str, agent: rlnb.Agent) -> str:
    every = agent.config.health_every
    agent.set(rewind_megabytes=0)  # snapshots go by the clock, and would only add noise
    plain = agent.fork(health_every=None)
    for each in agent, plain:
        each.learn(14 * every, display=False)  # until it has compiled its measuring too
    speeds, ratios = [], []
    for turn in range(ROUNDS):
        order = (agent, plain) if turn % 2 else (plain, agent)
        found = {each: speed(each, MEASUREMENTS * every) for each in order}
        speeds.append(found[plain])
        ratios.append(found[agent] / found[plain])
    cost = 1 - statistics.median(ratios)
    return f"| {name} | {every:,} | {statistics.median(speeds):,.0f} | {cost:.1%} |"


def main() -> None:
    print("| Agent | `health_every` | Steps a second without the curves | Cost |")
    print("|---|--:|--:|--:|")
    for name, make in AGENTS.items():
        if all(word in name for word in sys.argv[1:]):
            print(measure(name, make()), flush=True)


if __name__ == "__main__":
    main()
