"""How long a user waits: for a first curve, for a solved CartPole, and in a long run."""

import argparse
import json
import os
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from statistics import median
from typing import TYPE_CHECKING, Any, cast

from speed import ROUNDS, measure

if TYPE_CHECKING:  # importing it now would load Matplotlib before the clock starts
    from rlnb.views.figure import Plot

ENV, SOLVED, CHECK_EVERY, EPISODES, GIVE_UP = "CartPole-v1", 475, 5000, 20, 100_000
GRID = "rlnb/Gridworld-v0"
TASKS = {"QLearning": GRID, "SARSA": GRID, "Imitation": "rlnb/ProAnti-v0"}
AGENTS = *TASKS, "DQN", "REINFORCE", "A2C", "PPO", "A3C", "GA3C", "DQN from a cell"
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
    from rlnb.training.forking import reset

    cls, agents = getattr(rlnb, algorithm), []

    def start(agent: rlnb.Agent) -> rlnb.Agent:
        agents.append(agent)
        return agent.learn(2000, display=False)

    def draw(agent: rlnb.Agent) -> bytes:
        return cast("Plot", agent.plot())._repr_png_()

    return {
        "first curve": seconds(lambda: draw(start(cls(ENV, seed=seed)))),
        "second agent": seconds(lambda: start(cls(ENV, seed=seed + 1))),
        "fork": seconds(lambda: start(agents[0].fork(gamma=0.9))),
        "reset": seconds(lambda: (reset(agents[0]), start(agents[0]))),
    }


def rlnb_solves(algorithm: str, seed: int) -> dict[str, float]:
    import rlnb

    cls, started, solved = getattr(rlnb, algorithm), time.time(), False
    agent = cls(ENV, seed=seed)
    while not solved and agent.steps < GIVE_UP:
        solved = bool(agent.learn(CHECK_EVERY, display=False).evaluate(EPISODES).mean >= SOLVED)
    now = time.time()
    return {"steps": agent.steps, "solved": solved, "at": now, "after imports": now - started}


def first_learn(algorithm: str, seed: int) -> dict[str, Any]:
    """CPU seconds of the first iteration, and the weights after some more."""
    import rlnb

    class FromACell(rlnb.DQN):
        def td_target(self, batch: Any) -> Any:
            return 0.99 * super().td_target(batch)

    cls: Any = getattr(rlnb, algorithm, FromACell)
    with cls(TASKS.get(algorithm, ENV), seed=seed) as agent:
        started = time.process_time()
        agent.learn(1, display=False)
        used = time.process_time() - started
        weights = b"".join(
            w.tobytes() for w in agent.learn(1500, display=False).network.model.get_weights()
        )
    return {"cpu": used, "weights": zlib.crc32(weights)}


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
        rows[million] = [agent.history.count_episodes(), speed, memory, drawing]
    return {str(million): rows[million] for million in (1, 2, 10)}


def report(peers: str, parts: list[str], warm: str) -> None:
    def run(job: Callable[..., Any], algorithm: str, seed: int, cache: str = warm) -> Any:
        os.environ["RLNB_CACHE"], started = cache, time.time()
        python = peers if job is sb3_solves else sys.executable
        result = measure(python, "waiting.py", "--job", job.__name__, algorithm, seed)
        return result | ({"at": result["at"] - started} if "at" in result else {})

    def cold(job: Callable[..., Any], algorithm: str, seed: int) -> Any:
        with tempfile.TemporaryDirectory() as empty:
            return run(job, algorithm, seed, empty)

    def medians(rounds: list[dict[str, float]]) -> dict[str, float]:
        return {key: round(median(r[key] for r in rounds), 2) for key in rounds[0]}

    for algorithm in AGENTS if "cache" in parts else ():
        first, second = (run(first_learn, algorithm, 0) for _ in range(2))
        ratio, same = first["cpu"] / second["cpu"], first["weights"] == second["weights"]
        print(
            f"{algorithm}: {first['cpu']:.1f} s, then {second['cpu']:.2f} s, {ratio:.1f}×", end=""
        )
        print("; the same weights" if same else "; other weights", flush=True)
    for algorithm in ("DQN", "PPO") if "solving" in parts else ():
        run(rlnb_solves, algorithm, ROUNDS)  # fills the cache
        for name, each in ("cold", cold), ("warm", run):
            print(
                algorithm, name, medians([each(first_curve, algorithm, s) for s in range(ROUNDS)])
            )
        for seed in range(ROUNDS):
            print(algorithm, seed, "cold", cold(rlnb_solves, algorithm, seed))
            print(algorithm, seed, "warm", run(rlnb_solves, algorithm, seed))
            print(
                algorithm, seed, "Stable-Baselines3", run(sb3_solves, algorithm, seed), flush=True
            )
    if "long" in parts:
        print("Millions of steps: episodes, steps a second, MB, seconds to draw")
        print(run(long_run, "A2C", 0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="the Python that has Stable-Baselines3")
    parser.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    parser.add_argument("parts", nargs="*", default=["cache", "solving", "long"])
    options = parser.parse_args()
    if options.job:
        job, algorithm, seed = options.job
        print(json.dumps(globals()[job](algorithm, int(seed))))
    else:
        with tempfile.TemporaryDirectory() as folder:
            report(options.peers, options.parts, folder)
