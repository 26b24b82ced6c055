"""How long a user waits: for a first curve, for a solved CartPole, and in a long run."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

from speed import ROUNDS, measure

ENV, SOLVED, CHECK_EVERY, EPISODES, GIVE_UP = "CartPole-v1", 475, 5000, 20, 100_000
# The RL Baselines3 Zoo's settings for this task.
TUNED: dict[str, dict[str, Any]] = {
    "PPO": {
        "n_steps": 32,
        "batch_size": 256,
        "gae_lambda": 0.8,
        "gamma": 0.98,
        "n_epochs": 20,
        "learning_rate": lambda left: 1e-3 * left,
        "clip_range": lambda left: 0.2 * left,
    },
    "DQN": {
        "learning_rate": 2.3e-3,
        "batch_size": 64,
        "buffer_size": 100_000,
        "learning_starts": 1000,
        "target_update_interval": 10,
        "train_freq": 256,
        "gradient_steps": 128,
        "exploration_fraction": 0.16,
        "exploration_final_eps": 0.04,
        "policy_kwargs": {"net_arch": [256, 256]},
    },
}


def seconds(action: Callable[[], Any]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def first_curve(algorithm: str, seed: int) -> dict[str, float]:
    import rlnb
    from rlnb.agents.forking import reset

    cls, agents = getattr(rlnb, algorithm), []

    def start(agent: Any) -> Any:
        agents.append(agent)
        return agent.learn(2000, display=False)

    return {
        "first curve": seconds(lambda: start(cls(ENV, seed=seed)).plot()._repr_png_()),
        "second agent": seconds(lambda: start(cls(ENV, seed=seed + 1))),
        "fork": seconds(lambda: start(agents[0].fork(gamma=0.9))),
        "reset": seconds(lambda: (reset(agents[0]), start(agents[0]))),
    }


def rlnb_solves(algorithm: str, seed: int) -> dict[str, float]:
    import rlnb

    agent = getattr(rlnb, algorithm)(ENV, seed=seed)
    while agent.steps < GIVE_UP:
        if agent.learn(CHECK_EVERY, display=False).evaluate(EPISODES).mean >= SOLVED:
            return {"steps": agent.steps, "solved": True, "at": time.time()}
    return {"steps": agent.steps, "solved": False, "at": time.time()}


def sb3_solves(algorithm: str, seed: int) -> dict[str, float]:
    import stable_baselines3
    import torch
    from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1 if algorithm == "PPO" else 2)
    n_envs, budget = (8, 100_000) if algorithm == "PPO" else (1, 50_000)
    cls, stop = getattr(stable_baselines3, algorithm), StopTrainingOnRewardThreshold(SOLVED)
    model = cls("MlpPolicy", make_vec_env(ENV, n_envs), seed=seed, **TUNED[algorithm])
    envs, every = make_vec_env(ENV, EPISODES), CHECK_EVERY // n_envs
    check = EvalCallback(envs, stop, n_eval_episodes=EPISODES, eval_freq=every, verbose=0)
    steps = model.learn(budget, check).num_timesteps
    return {"steps": steps, "solved": bool(check.best_mean_reward >= SOLVED), "at": time.time()}


def long_run(algorithm: str, seed: int) -> dict[str, Any]:
    import psutil

    import rlnb

    # With no learning the episodes stay short, so there are many to record.
    agent = getattr(rlnb, algorithm)(ENV, seed=seed, learning_rate=0).learn(1, display=False)
    agent.plot()._repr_png_()
    rows = {}
    for million in range(1, 11):
        speed = 1e6 / seconds(lambda: agent.learn(10**6, display=False))
        drawing = median(seconds(lambda: agent.plot()._repr_png_()) for _ in range(3))
        memory = psutil.Process().memory_info().rss / 1e6
        rows[million] = [agent.history._count_episodes(), speed, memory, drawing]
    return {str(million): rows[million] for million in (1, 2, 10)}


def report(peers: str) -> None:
    def run(python: str, job: Callable[..., Any], algorithm: str, seed: int) -> dict[str, Any]:
        started = time.time()
        result = measure(python, "waiting.py", "--job", job.__name__, algorithm, seed)
        return result | ({"at": result["at"] - started} if "at" in result else {})

    for algorithm in "DQN", "PPO":
        rounds = [run(sys.executable, first_curve, algorithm, seed) for seed in range(ROUNDS)]
        print(algorithm, {key: round(median(r[key] for r in rounds), 2) for key in rounds[0]})
        for seed in range(ROUNDS):
            for python, job in (sys.executable, rlnb_solves), (peers, sb3_solves):
                print(algorithm, job.__name__, seed, run(python, job, algorithm, seed), flush=True)
    print("Millions of steps: episodes, steps a second, MB, seconds to draw")
    print(run(sys.executable, long_run, "A2C", 0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="the Python that has Stable-Baselines3")
    parser.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        job, algorithm, seed = options.job
        print(json.dumps(globals()[job](algorithm, int(seed))))
    else:
        report(options.peers)
