"""Runs the loops that `hlo_export.py` wrote, on the CPU and on any GPU. It needs only JAX.

    python benchmarks/hlo_run.py FOLDER [--seconds 5]

This is rlnb's compiled program outside TensorFlow, so it leaves out the history and all else that
Python does between two calls. It fails if the CPU's results are not TensorFlow's.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import jax
import jax.extend
import numpy as np

TOLERANCE = 0.01


class Loop:
    def __init__(self, path: Path, device: Any) -> None:
        self.saved, self._device = np.load(path.with_suffix(".npz")), device
        self.names = self.saved["names"].tolist()
        options = jax.extend.backend.get_compile_options(num_replicas=1, num_partitions=1)
        self._program = device.client.compile_and_load(path.read_text(), [device], options)
        self.state = [jax.device_put(x, device) for x in self.stored("before")]
        self._again = self.saved["again"].tolist()

    def stored(self, when: str) -> list[np.ndarray]:
        return [self.saved[f"{when} {i}"] for i in range(len(self.names))]

    def iterate(self, count: int) -> int:
        """Returns the steps that the agent has taken in all."""
        arguments = [jax.device_put(np.int64(count), self._device), *self.state]
        results = self._program.execute(arguments + [self.state[i].copy() for i in self._again])
        self.state = jax.block_until_ready(results[: len(self.names)])
        return int(self.state[self.names.index("0/clock/steps")])


def difference(loop: Loop) -> float:
    """The largest distance of an array from TensorFlow's, as a share of how far that has moved."""
    loop.iterate(int(loop.saved["iterations"]))
    shares = []
    for arrays in zip(loop.state, loop.stored("before"), loop.stored("after"), strict=True):
        ours, before, theirs = (np.asarray(x, np.float64) for x in arrays)
        shares.append(np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs - before) + 1e-6))
    return float(np.max(shares))


def steps_a_second(loop: Loop, seconds: float) -> float:
    first = steps = loop.iterate(1)
    started = time.perf_counter()
    while time.perf_counter() < started + seconds:
        steps = loop.iterate(500)  # or as many as one call has room for
    return (steps - first) / (time.perf_counter() - started)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=5, help="for each measurement")
    options = parser.parse_args()
    if not (paths := sorted(options.folder.glob("*.mlir"))):
        parser.error(f"{options.folder} holds no program: run hlo_export.py first")
    jax.config.update("jax_enable_x64", True)
    cpu, agree = jax.devices("cpu")[0], True
    print("| Loop | Device | Difference from TensorFlow | Steps a second | ÷ the CPU |")
    print("|---|---|--:|--:|--:|")
    for path in paths:
        speeds = []
        for device in dict.fromkeys([cpu, jax.devices()[0]]):
            apart = difference(loop := Loop(path, device))
            agree &= apart < TOLERANCE or device is not cpu
            speeds.append(speed := steps_a_second(loop, options.seconds))
            figures = f"{apart:.1e} | {speed:,.0f} | {speed / speeds[0]:.2f}×"
            print(f"| {path.stem} | {device.device_kind} | {figures} |", flush=True)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
