"""One timed run of one library: `python libraries.py WORKLOAD MODE SEED`.

A mode is `compiled`, `compiled-THREADS`, `hosted`, or a peer: `sb3-THREADS`, `rejax-THREADS` or
`sbx-THREADS`.
"""

import importlib
import json
import os
import resource
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from workloads import ON_REQUEST, WORKLOADS, Workload

EPISODES = 20


class Learner(NamedTuple):
    train: Callable[[int], int]  # for so many more steps; returns the steps so far
    score: Callable[[], float]
    device: str


def with_rlnb(work: Workload, loop: str) -> Callable[[int], Learner]:
    import rlnb

    cls = getattr(rlnb, work.algorithm)

    def build(seed: int) -> Learner:
        agent = cls(work.env, seed=seed, loop=loop, n_envs=work.n_envs, **work.shared, **work.rlnb)
        return Learner(
            lambda steps: agent.learn(steps, display=False).steps,
            lambda: agent.evaluate(EPISODES).mean,
            agent.device,
        )

    return build


def with_sb3(
    work: Workload, threads: str, package: str = "stable_baselines3"
) -> Callable[[int], Learner]:
    import torch
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.noise import NormalActionNoise
    from stable_baselines3.common.vec_env import VecFrameStack

    library = importlib.import_module(package)
    torch.set_num_threads(int(threads))

    def build(seed: int) -> Learner:
        if work.env.startswith("ALE/"):
            import ale_py  # noqa: F401  (registers the games)

            game = {"frameskip": 1, "obs_type": "rgb"}  # its wrapper skips frames, and wants colour
            policy, envs = "CnnPolicy", VecFrameStack(make_atari_env(work.env, env_kwargs=game), 4)
        else:
            policy, envs = "MlpPolicy", make_vec_env(work.env, work.n_envs)
        cls = getattr(library, work.algorithm)
        own = dict(work.sb3 or {})
        if work.algorithm == "TD3":
            own["action_noise"] = NormalActionNoise(
                np.zeros(1), np.full(1, work.rlnb["action_noise"])
            )
        model = cls(policy, envs, seed=seed, **work.shared, **own)
        return Learner(
            lambda steps: model.learn(steps, reset_num_timesteps=False).num_timesteps,
            lambda: evaluate_policy(model, make_vec_env(work.env, EPISODES), EPISODES)[0],
            str(model.device),
        )

    return build


def limit_jax(threads: str) -> None:
    if hasattr(os, "sched_setaffinity"):  # JAX starts a thread for each core that it may use
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(threads)])


def with_sbx(work: Workload, threads: str) -> Callable[[int], Learner]:
    limit_jax(threads)
    return with_sb3(work._replace(sb3=work.sbx), threads, "sbx")


def with_rejax(work: Workload, threads: str) -> Callable[[int], Learner]:
    limit_jax(threads)
    import jax
    import rejax

    def build(seed: int) -> Learner:
        shared = {name: work.shared[name] for name in ("learning_rate", "gamma", "max_grad_norm")}
        algo = getattr(rejax, work.algorithm).create(env=work.env, **shared, **work.rejax or {})
        state, size = algo.init_state(jax.random.PRNGKey(seed)), algo.num_envs
        size *= getattr(algo, "num_steps", 1)

        # Its own `train` would compile anew for each length, and evaluate as it goes.
        @jax.jit
        def iterate(state: Any, count: int) -> Any:
            return jax.lax.fori_loop(0, count, lambda _, now: algo.train_iteration(now), state)

        def train(steps: int) -> int:
            nonlocal state
            state = iterate(state, -(-steps // size))
            return int(state.global_step)

        return Learner(
            train,
            lambda: algo.eval_callback(algo, state, state.rng)[1].mean(),
            jax.default_backend(),
        )

    return build


def main(name: str, mode: str, seed: str) -> None:
    work, (library, _, threads) = (WORKLOADS | ON_REQUEST)[name], mode.partition("-")
    peers: dict[str, Any] = {"sb3": with_sb3, "rejax": with_rejax, "sbx": with_sbx}
    if library in peers:
        build = peers[library](work, threads)
    else:
        os.environ.update({"RLNB_CORES": threads} if threads else {})
        build = with_rlnb(work, library)
    started = time.perf_counter()
    learner = build(int(seed))
    learner.train(1)  # to the end of the first iteration, which includes compiling
    start_up = time.perf_counter() - started
    before = learner.train(work.warm_up)
    started = time.perf_counter()
    after = learner.train(work.steps)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS, else KiB
    result = {
        "speed": (after - before) / seconds,
        "start_up": start_up,
        "memory": peak / (1e6 if sys.platform == "darwin" else 1e3),
        # A game takes hours to learn.
        "reward": float("nan" if work.env.startswith("ALE/") else learner.score()),
        "device": learner.device,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
