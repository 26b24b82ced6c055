"""Steps a second on each device of this machine, and for a GPU in mixed precision too.

    python benchmarks/gpu.py [WORK ...] [--seconds 10]

It needs nothing but rlnb, with the `gpu` extra. Use an idle machine.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import rlnb
from rlnb.backend.devices import devices, driver_report, why_no_gpu
from rlnb.debug.doctor import steps_a_second

WIDE: dict[str, Any] = {"n_envs": 4096, "n_steps": 16, "batch_size": 16_384, "n_epochs": 4}
NATURE: dict[str, Any] = {"convolutions": None, "hidden": 512, "recurrent": 512, "n_envs": 128}
WORK: dict[str, Callable[..., Any]] = {
    "DQN": partial(rlnb.DQN, "CartPole-v1", learning_starts=0),
    "PPO": partial(rlnb.PPO, "CartPole-v1"),
    "PPO-4096": partial(rlnb.PPO, "CartPole-v1", **WIDE),
    "kitchen": partial(rlnb.A2C, rlnb.Kitchen(size=24)),
    "kitchen-84": partial(rlnb.A2C, rlnb.Kitchen(size=84), **NATURE),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", metavar="WORK", help=", ".join(WORK))
    parser.add_argument("--seconds", type=float, default=10, help="for each measurement")
    options = parser.parse_args()
    if unknown := set(options.work) - set(WORK):
        parser.error(f"there is no work {min(unknown)}; there are {', '.join(WORK)}")
    print(driver_report()[1] or "There is no NVIDIA driver.", why_no_gpu())
    ways = [(device, "float32") for device in devices()]
    ways += [(device, "mixed_float16") for device in devices("GPU")]
    print("| Work | Device | Precision | Steps a second | ÷ the CPU |\n|---|---|---|--:|--:|")
    for name in options.work or WORK:
        speeds = []
        for device, precision in ways:
            with WORK[name](seed=0, device=device, precision=precision, rewind_megabytes=0) as x:
                speeds.append(steps_a_second(x, options.seconds))
            cells = name, device, precision, f"{speeds[-1]:,.0f}", f"{speeds[-1] / speeds[0]:.2f}×"
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
