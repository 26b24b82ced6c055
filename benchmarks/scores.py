"""Trains each preset on seeds that it was not tuned on, and checks it against its target.

    python benchmarks/scores.py [ALGORITHM] [TASK]

The score is the mean of 100 greedy episodes of Gymnasium's own environment; for RockSample of
1,000; for Sorting of 1,000 sampled ones; and for Tiger the reward a step over 100,000 steps. The
time is that of `learn()`. Only a task's first seed compiles, so the slowest seed's includes that.
With hindsight, the score is the success rate. A task whose package is missing is left out.
"""

import functools
import importlib.util
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import rlnb

BLIND = "rlnb/CartPoleNoVelocity-v0"
BANDIT, CLIFF, GRID = "rlnb/Bandit-v0", "rlnb/Cliff-v0", "rlnb/Gridworld-v0"
SEA, SORTING = "rlnb/DeepSea-v0", "rlnb/Sorting-v0"
FETCH = "gymnasium_robotics:FetchReach-v4"


class Target(NamedTuple):
    algorithm: str
    task: str
    score: float | None  # None: twice the score of the same seed without an LSTM
    needed: int = 4
    seeds: int = 5
    recurrent: int = 0
    hindsight: int = 0

    @property
    def is_installed(self) -> bool:
        package, colon, _ = self.task.partition(":")
        return not colon or importlib.util.find_spec(package) is not None


TARGETS = [
    Target("QLearning", BANDIT, 1.25),  # the best arm pays 1.5, and the next 1.0
    Target("SARSA", BANDIT, 1.25),
    Target("DQN", "CartPole-v1", 475, 9, 10),
    Target("DQN", "Acrobot-v1", -100),
    Target("DQN", "MountainCar-v0", -130),
    Target("DQN", CLIFF, -15),  # the shortest path earns -13
    Target("DQN", "rlnb/Tiger-v0", 0.95),
    Target("DQN", "rlnb/Tiger-v0", 1.0, recurrent=32),
    Target("DQN", BLIND, 475, recurrent=32),
    Target("DQN", "rlnb/TigerBelief-v0", 0.95),
    Target("DQN", "rlnb/RockSample-v0", 12),  # walking straight to the exit earns 10
    Target("DQN", "rlnb/RockSampleBelief-v0", 12),
    Target("REINFORCE", "CartPole-v1", 475),
    Target("A2C", "CartPole-v1", 475, 9, 10),
    Target("A2C", BLIND, None, recurrent=32),
    Target("PPO", "CartPole-v1", 475, 10, 10),
    Target("PPO", "Acrobot-v1", -100),
    Target("PPO", "MountainCar-v0", -120),
    Target("PPO", "Pendulum-v1", -200),
    Target("PPO", "LunarLander-v3", 200),
    Target("PPO", BLIND, 450, recurrent=32),
    Target("A3C", "CartPole-v1", 475),
    Target("A3C", "Acrobot-v1", -100),
    Target("A3C", BLIND, None, recurrent=32),
    Target("GA3C", "CartPole-v1", 475),
    Target("GA3C", BLIND, None, recurrent=32),
    Target("SAC", "Pendulum-v1", -200, 10, 10),
    Target("SAC", "MountainCarContinuous-v0", 90),
    Target("SAC", "LunarLanderContinuous-v3", 200, 3, 3),
    Target("TD3", "Pendulum-v1", -200, 10, 10),
    Target("TD3", "MountainCarContinuous-v0", 90),
    Target("TD3", "LunarLanderContinuous-v3", 200, 3, 3),
    Target("DDPG", "Pendulum-v1", -200),
    Target("DQN", "rlnb/BitFlip-v0", 0.95, hindsight=4),
    Target("SAC", FETCH, 0.95, 3, 3, hindsight=4),
    Target("PETS", "Pendulum-v1", -200),
    Target("QRDQN", "CartPole-v1", 475, 10, 10),
    Target("CountBonus", SEA, 0.98),  # the best is 0.99
    Target("RND", SEA, 0.98),
    Target("MonteCarlo", GRID, 0.65),  # the best policy earns about 0.73
    Target("DoubleQLearning", GRID, 0.65),
    Target("ExpectedSARSA", CLIFF, -20),  # the safest path earns -17
    Target("NStepSARSA", CLIFF, -20),
    Target("DynaQ", CLIFF, -13),
    Target("SARSA", "MountainCar-v0", -130),
    Target("SARSALambda", "MountainCar-v0", -110),
    Target("LinUCB", BANDIT, 1.25),
    Target("LinearThompson", BANDIT, 1.25),
    Target("CQL", "CartPole-v1", 475),
    Target("BehaviorCloning", SORTING, 0.65),  # its data earns about 0.69
    Target("RLHF", SORTING, 0.8),
    Target("DPO", SORTING, 0.9),
    Target("GRPO", SORTING, 0.9),
]


class Result(NamedTuple):
    score: float
    bar: float
    seconds: float
    steps: int


@functools.cache
def careless_writer(seed: int) -> Any:
    data = rlnb.ReplayMemory.from_arrays(**rlnb.Sorting().demonstrations(seed=seed))
    writer = rlnb.BehaviorCloning(SORTING, data=data, model=rlnb.transformer, seed=seed)
    return writer.learn(display=False)


def what_it_starts_from(target: Target, seed: int) -> dict[str, Any]:
    if target.algorithm == "CQL":  # the last 5,000 steps of a DQN's training
        teacher = rlnb.DQN(target.task, seed=seed, buffer_size=5000).learn(30_000, display=False)
        return {"data": teacher.memory}
    if target.algorithm == "BehaviorCloning":
        return {"data": careless_writer(seed).config.data, "model": rlnb.transformer}
    given = {"model": careless_writer(seed).model} if target.task == SORTING else {}
    if target.algorithm == "RLHF":
        given["reward_model"] = rlnb.RewardModel(SORTING, seed=seed, **given).learn(display=False)
    return given


def train(target: Target, seed: int, **settings: Any) -> tuple[float, float, int]:
    settings |= what_it_starts_from(target, seed)
    with getattr(rlnb, target.algorithm)(target.task, seed=seed, **settings) as agent:
        started = time.perf_counter()
        agent.learn(display=False)
        seconds = time.perf_counter() - started
        if target.hindsight:
            return agent.evaluate(100).success_rate, seconds, agent.config.budget
        if "Tiger" in target.task:
            return agent.evaluate(steps=100_000).reward_per_step, seconds, agent.config.budget
        episodes = 1000 if "RockSample" in target.task or target.task == SORTING else 100
        score = agent.evaluate(episodes, deterministic=target.task != SORTING).mean
        return score, seconds, agent.config.budget


def results(target: Target) -> Iterator[Result]:
    settings = {"recurrent": target.recurrent} if target.recurrent else {}
    if target.hindsight:
        settings["hindsight"] = target.hindsight
    for seed in range(target.seeds):
        score, seconds, steps = train(target, seed, **settings)
        bar = 2 * train(target, seed)[0] if target.score is None else target.score
        yield Result(score, bar, seconds, steps)


def main(words: list[str]) -> int:
    print("| Agent | Task | Steps | Target | Seeds that reach it | Scores | Slowest, s |")
    print("|---|---|--:|--:|--:|---|--:|")
    missed = 0
    for target in TARGETS:
        if not all(word in (target.algorithm, target.task) for word in words):
            continue
        if not target.is_installed:
            continue
        runs = list(results(target))
        reached = sum(run.score >= run.bar for run in runs)
        missed += reached < target.needed
        bars = ", ".join(f"{run.bar:.3g}" for run in (runs if target.score is None else runs[:1]))
        print(
            f"| {target.algorithm}{', LSTM' * bool(target.recurrent)} | {target.task} | "
            f"{runs[0].steps:,} | {bars} | {reached} of {len(runs)} | "
            f"{', '.join(f'{run.score:.3g}' for run in runs)} | "
            f"{max(run.seconds for run in runs):.0f} |",
            flush=True,
        )
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
