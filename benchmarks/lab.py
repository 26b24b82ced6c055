"""What rewinding costs, and how fast populations train. Run it on an idle machine.

Everything is compiled before it is timed. Name "rewind", "deep" or "tables" to run only that.
"""

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import rlnb
from rlnb.backend.cores import usable_cores

ROUNDS, MEMBERS, RUNS, RUNS_ALONE = 7, 16, 1000, 40
CARTPOLE = "CartPole-v1"


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def learning(learner: Any, steps: int) -> float:
    return seconds(lambda: learner.learn(steps, display=False))


def rewind() -> None:
    print("| Agent | Steps | Cost | A rewind, median, s | Longest, s | Snapshots, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    cases: list[Any] = [
        ("DQN", rlnb.DQN, CARTPOLE, 60_000, {}),
        ("PPO", rlnb.PPO, CARTPOLE, 200_000, {}),
        ("Q-learning", rlnb.QLearning, "rlnb/FourRooms-v0", 200_000, {}),
        ("DQN, hosted", rlnb.DQN, CARTPOLE, 12_000, {"loop": "hosted"}),
    ]
    for name, cls, env, steps, settings in cases:
        learning(cls(env, seed=0, **settings), steps // 10)
        ratios = []
        for seed in range(ROUNDS):
            plain = learning(cls(env, seed=seed, rewind_megabytes=0, **settings), steps)
            ratios.append(learning(agent := cls(env, seed=seed, **settings), steps) / plain)
        times = [seconds(partial(agent.rewind, steps * k // 8)) for k in range(1, 8)]
        size = agent._run.timeline.nbytes / 1e6
        cost, usual = 1 - 1 / statistics.median(ratios), statistics.median(times)
        print(f"| {name} | {steps:,} | {cost:.1%} | {usual:.2f} | {max(times):.2f} | {size:.1f} |")


def one_process(name: str, steps: int, ready: Any) -> float:
    agent = getattr(rlnb, name)(CARTPOLE, seed=0).learn(steps // 10, display=False)
    agents = [type(agent)(CARTPOLE, seed=seed) for seed in range(4)]
    ready.wait()
    return len(agents) * steps / sum(learning(agent, steps) for agent in agents)


def deep() -> None:
    print(
        "| Agent | One alone, steps/s | The population | ÷ cores × one | ÷ a process on each core |"
    )
    print("|---|--:|--:|--:|--:|")
    cores, spawn = usable_cores(), multiprocessing.get_context("spawn")
    for name, steps in ("DQN", 30_000), ("PPO", 102_400):
        cls = getattr(rlnb, name)
        learning(cls(CARTPOLE, seed=0), steps // 10)
        alone = steps / statistics.median(learning(cls(CARTPOLE, seed=s), steps) for s in range(5))
        together = MEMBERS * steps / learning(rlnb.population(cls, CARTPOLE, MEMBERS), steps)
        with spawn.Manager() as manager, spawn.Pool(cores) as pool:
            apart = sum(
                pool.starmap(one_process, [(name, steps, manager.Barrier(cores))] * cores, 1)
            )
        shares = f"{together / cores / alone:.0%} | {together / apart:.0%}"
        print(f"| {name} | {alone:,.0f} | {together:,.0f} | {shares} |")


def tables() -> None:
    """Making the agents counts. Those that train one after another are a sample, scaled up."""
    print("| Task | Steps of each | One after another, s | As a population, s | Ratio |")
    print("|---|--:|--:|--:|--:|")

    def population(env: str, steps: int) -> None:
        runs = rlnb.population(rlnb.QLearning, env, RUNS).learn(steps, display=False)
        assert (runs.loop, len(runs.histories)) == ("batched", RUNS)  # which writes those too

    def alone(env: str, steps: int) -> None:
        for seed in range(RUNS_ALONE):
            rlnb.QLearning(env, seed=seed).learn(steps, display=False)

    for env, steps in ("rlnb/Bandit-v0", 1000), ("rlnb/Cliff-v0", 1000), ("rlnb/Cliff-v0", 15_000):
        population(env, 10)
        ours = statistics.median(seconds(partial(population, env, steps)) for _ in range(3))
        theirs = seconds(partial(alone, env, steps)) * RUNS / RUNS_ALONE
        print(f"| {env} | {steps:,} | {theirs:.0f} | {ours:.1f} | {theirs / ours:.0f}× |")


if __name__ == "__main__":
    for part in rewind, deep, tables:
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
