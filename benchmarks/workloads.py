"""One timed run of one library: `python workloads.py DQN compiled|hosted|sb3-THREADS`."""

import json
import resource
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple


class Workload(NamedTuple):
    steps: int  # timed, after the warm-up
    n_envs: int
    shared: dict[str, Any]  # settings that have the same name in both libraries
    rlnb: dict[str, Any]
    sb3: dict[str, Any]


WARM_UP = 2048
ACTOR_CRITIC = {"gamma": 0.99, "ent_coef": 0.0, "vf_coef": 0.5, "max_grad_norm": 0.5}
# CartPole-v1 and 64 × 64 networks throughout.
WORKLOADS = {
    "DQN": Workload(
        steps=12_000,
        n_envs=1,
        shared={
            "learning_rate": 1e-3,
            "gamma": 0.99,
            "batch_size": 32,
            "train_freq": 4,
            "gradient_steps": 1,
            "buffer_size": 100_000,
            "learning_starts": 1000,
            "target_update_interval": 250,
            "max_grad_norm": 10,
        },
        rlnb={"epsilon": 0.1, "double": False, "td_steps": 1, "td_loss": "huber"},
        sb3={"exploration_initial_eps": 0.1, "exploration_final_eps": 0.1},
    ),
    "A2C": Workload(
        steps=60_000,
        n_envs=8,
        shared={
            **ACTOR_CRITIC,
            "learning_rate": 7e-4,
            "n_steps": 5,
            "gae_lambda": 1.0,
            "normalize_advantage": False,
        },
        rlnb={"optimizer": "rmsprop", "normalize_rewards": False},
        sb3={},
    ),
    "PPO": Workload(
        steps=61_440,
        n_envs=8,
        shared={
            **ACTOR_CRITIC,
            "learning_rate": 1e-3,
            "n_steps": 128,
            "gae_lambda": 0.95,
            "n_epochs": 4,
            "batch_size": 256,
            "clip_range": 0.2,
        },
        rlnb={"normalize_rewards": False},
        sb3={},
    ),
}

# Trains so many more steps, and returns the steps so far and the recent episodes' rewards.
Trainer = Callable[[int], tuple[int, list[float]]]


def with_rlnb(name: str, work: Workload, loop: str) -> Callable[[], Trainer]:
    import rlnb

    cls = getattr(rlnb, name)

    def build() -> Trainer:
        settings = {"n_envs": work.n_envs, "hidden": (64, 64), **work.shared, **work.rlnb}
        agent = cls("CartPole-v1", seed=0, loop=loop, **settings)

        def train(steps: int) -> tuple[int, list[float]]:
            return agent.learn(steps, display=False).steps, list(agent.history.episodes.reward)

        return train

    return build


def with_sb3(name: str, work: Workload, threads: int) -> Callable[[], Trainer]:
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(threads)

    def build() -> Trainer:
        cls, envs = getattr(stable_baselines3, name), make_vec_env("CartPole-v1", work.n_envs)
        model = cls("MlpPolicy", envs, seed=0, **work.shared, **work.sb3)

        def train(steps: int) -> tuple[int, list[float]]:
            model.learn(steps, reset_num_timesteps=False)
            return model.num_timesteps, [episode["r"] for episode in model.ep_info_buffer]

        return train

    return build


def main(name: str, mode: str) -> None:
    work = WORKLOADS[name]
    build = with_sb3(name, work, int(mode[4:])) if "sb3" in mode else with_rlnb(name, work, mode)
    started = time.perf_counter()
    train = build()
    train(1)  # to the end of the first iteration, which includes compiling
    start_up = time.perf_counter() - started
    before, _ = train(WARM_UP)
    started = time.perf_counter()
    after, rewards = train(work.steps)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS, else KiB
    result = {
        "speed": (after - before) / seconds,
        "start_up": start_up,
        "memory": peak / (1e6 if sys.platform == "darwin" else 1e3),
        "reward": float(sum(rewards[-20:]) / 20),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
