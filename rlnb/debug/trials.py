"""Trains the same agents on each device, to compare their results and speeds with the CPU's."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

import rlnb
from rlnb.backend.devices import devices
from rlnb.core import Agent
from rlnb.training.run import Run

STEPS = 48  # to compare. Rounding differs between devices, and in time it changes an action.
TOLERANCE = 0.1  # of how far the weights have moved. A recent card multiplies to three digits.

_WIDE: dict[str, Any] = {"n_envs": 4096, "n_steps": 16, "batch_size": 16_384, "n_epochs": 4}
_LARGE_SAC: dict[str, Any] = {"hidden": (256, 256), "batch_size": 256}
_PIXEL_DQN: dict[str, Any] = {"hidden": 512, "n_envs": 8, "batch_size": 32, "buffer_size": 2000}
_NATURE: dict[str, Any] = {"convolutions": None, "hidden": 512, "recurrent": 512, "n_envs": 128}
WORK: dict[str, Callable[..., Agent]] = {
    "DQN": partial(rlnb.DQN, "CartPole-v1", learning_starts=0),
    "DQN-hosted": partial(rlnb.DQN, "CartPole-v1", learning_starts=0, loop="hosted"),
    "PPO": partial(rlnb.PPO, "CartPole-v1"),
    "PPO-4096": partial(rlnb.PPO, "CartPole-v1", **_WIDE),
    "SAC-256": partial(rlnb.SAC, "Pendulum-v1", learning_starts=0, **_LARGE_SAC),
    "kitchen": lambda **more: rlnb.A2C(rlnb.Kitchen(size=24), **more),
    "DQN-84": lambda **more: rlnb.DQN(rlnb.Kitchen(), learning_starts=0, **_PIXEL_DQN, **more),
    "kitchen-84": lambda **more: rlnb.A2C(rlnb.Kitchen(), **_NATURE, **more),
}
_COLUMNS = "Work", "Device", "Precision", "Against the CPU's results", "Steps a second", "÷ the CPU"


def print_trials(work: Iterable[str], seconds: float, mixed: bool = False) -> bool:
    """Prints a table in Markdown. Returns whether every device trained, and agreed with the CPU.

    With `mixed`, each GPU is also timed in mixed precision.
    """
    if unknown := set(work := list(work)) - set(WORK):
        raise ValueError(f"There is no work {min(unknown)!r}; there are {', '.join(WORK)}.")
    ways = [(device, "float32") for device in devices()]
    ways += [(device, "mixed_float16") for device in devices("GPU") if mixed]
    print(f"| {' | '.join(_COLUMNS)} |\n|---|---|---|---|--:|--:|", flush=True)
    all_well = True
    for name in work:
        for cells, well in _trials(WORK[name], ways, seconds):
            print(f"| {' | '.join([name, *cells])} |", flush=True)
            all_well &= well
    return all_well


def _trials(
    make: Callable[..., Agent], ways: list[tuple[str, str]], seconds: float
) -> Iterator[tuple[list[str], bool]]:
    """For each device and precision, the cells of a row and whether all was well."""
    cpu_change, cpu_speed = None, None
    for device, precision in ways:
        try:
            # It is made on the CPU, so that every device starts from the very same weights.
            with (
                make(seed=0, device="cpu", precision=precision, rewind_megabytes=0) as original,
                original.fork(device=device) as agent,
            ):
                change = _weights(agent.learn(STEPS, display=False)) - _weights(original)
                speed = steps_a_second(agent, seconds)
        except Exception as error:  # it belongs in the report
            cause = " ".join(str(error).replace("|", " ").split())
            yield [device, precision, f"failed. {type(error).__name__}: {cause}", "", ""], False
            continue
        verdict, well = "", True
        if device == "CPU:0":
            cpu_change, cpu_speed = change, speed
        elif cpu_change is not None and precision == "float32":
            apart = np.linalg.norm(change - cpu_change) / np.linalg.norm(cpu_change)
            well = bool(apart < TOLERANCE)
            verdict = f"{'agrees' if well else 'DIFFERS'}, {apart:.1e} apart"
        ratio = f"{speed / cpu_speed:.2f}×" if cpu_speed else ""
        yield [device, precision, verdict, f"{speed:,.0f}", ratio], well


def _weights(agent: Agent) -> np.ndarray:
    descents = Run.of(agent).learner.descents
    return np.concatenate([w.numpy() for x in descents for w in x.weights()], axis=None)


def steps_a_second(agent: Agent, seconds: float) -> float:
    """Of an agent that has trained already, so that compiling is left out."""
    first, started = agent.steps, time.perf_counter()
    agent.learn(10**12, callback=lambda _: time.perf_counter() < started + seconds, display=False)
    return (agent.steps - first) / (time.perf_counter() - started)
