"""Runs the loops that `hlo_export.py` wrote, on the CPU and on any GPU. It needs only JAX.

    python benchmarks/hlo_run.py FOLDER [NAME ...] [--seconds 5] [--full-precision] [--jobs 1]

This is rlnb's compiled program outside TensorFlow, so it leaves out the history and all else that
Python does between two calls. It fails if a loop cannot run, or if its results are not
TensorFlow's. A GPU's results count only with --full-precision: by default, a recent card
multiplies in TF32, which keeps about three digits.
"""

import argparse
import multiprocessing
import os
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.extend
import numpy as np

Row = list[str]
Job = Callable[[Path, argparse.Namespace], tuple[list[Row], bool]]

TOLERANCE = 0.01
jax.config.update("jax_enable_x64", True)
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the jobs share one card


class Loop:
    def __init__(self, path: Path, device: Any, full_precision: bool) -> None:
        self.saved, self._device = np.load(path), device
        self.names = self.saved["names"].tolist()
        text = self.saved["program"].item().decode()
        if full_precision:
            text = text.replace("precision = [DEFAULT, DEFAULT]", "precision = [HIGHEST, HIGHEST]")
            text = text.replace("<precision DEFAULT>", "<precision HIGHEST>")
        options = jax.extend.backend.get_compile_options(num_replicas=1, num_partitions=1)
        self._program = device.client.compile_and_load(text, [device], options)
        before = (self.saved[f"before {i}"] for i in range(len(self.names)))
        self.state = [jax.device_put(x, device) for x in before]
        self._again = self.saved["again"].tolist()

    def iterate(self, count: int) -> int:
        """Returns the steps that the agent has taken in all."""
        arguments = [jax.device_put(np.int64(count), self._device), *self.state]
        results = self._program.execute(arguments + [self.state[i].copy() for i in self._again])
        self.state = jax.block_until_ready(results[: len(self.names)])
        return int(self.state[self.names.index("0/clock/steps")])

    def difference(self, i: int) -> float:
        """The distance of an array from TensorFlow's, as a share of how far that has moved.

        It is measured on the entries that were kept, and on the length of the whole change.
        """
        ours, before, theirs = (
            np.asarray(x, np.float64).ravel()
            for x in (self.state[i], self.saved[f"before {i}"], self.saved[f"after {i}"])
        )
        places, moved = self.saved[f"places {i}"], float(self.saved[f"moved {i}"])
        apart = np.linalg.norm(ours[places] - theirs)
        in_sample = apart / (np.linalg.norm(theirs - before[places]) + 1e-6)
        changed = ours != before  # which leaves out the settings that are infinite
        in_length = abs(np.linalg.norm(ours[changed] - before[changed]) - moved) / (moved + 1e-6)
        return float(np.max([in_sample, in_length]))


def steps_a_second(loop: Loop, seconds: float) -> float:
    first = steps = loop.iterate(1)
    started = time.perf_counter()
    while time.perf_counter() < started + seconds:
        steps = loop.iterate(500)  # or as many as one call has room for
    return (steps - first) / (time.perf_counter() - started)


def measure(path: Path, options: argparse.Namespace) -> tuple[list[Row], bool]:
    """The table's rows for one loop, and whether its results are TensorFlow's."""
    rows, speeds, agrees = [], [], True
    for device in dict.fromkeys([jax.devices("cpu")[0], jax.devices()[0]]):
        loop = Loop(path, device, options.full_precision)
        loop.iterate(int(loop.saved["iterations"]))
        differences = [loop.difference(i) for i in range(len(loop.names))]
        worst = int(np.argmax(differences))
        if device.platform == "cpu" or options.full_precision:
            agrees &= differences[worst] < TOLERANCE
        cells = [path.stem, device.device_kind, f"{differences[worst]:.1e}", loop.names[worst]]
        if options.seconds:
            speeds.append(steps_a_second(loop, options.seconds))
            cells += [f"{speeds[-1]:,.0f}", f"{speeds[-1] / speeds[0]:.2f}×"]
        rows.append(cells)
    return rows, agrees


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all in the folder")
    parser.add_argument("--jobs", type=int, default=1, help="loops at once, which spoils timings")
    return parser


def print_table(columns: list[str], job: Job, options: argparse.Namespace) -> bool:
    """Does the job for each loop, and returns whether all went well."""

    def in_own_process(path: Path) -> tuple[list[Row], bool]:
        """A compiler that fails may take its process with it."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                return process.submit(job, path, options).result()
            except Exception as error:
                cause = re.sub(r"[\s|]+", " ", str(error))[:500]
                return [[path.stem, f"failed. {type(error).__name__}: {cause}"]], False

    named = [options.folder / f"{name}.npz" for name in options.names]
    if not (paths := named or sorted(options.folder.glob("*.npz"))):
        sys.exit(f"{options.folder} holds no program: run hlo_export.py first")
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    all_well = True
    with ThreadPoolExecutor(options.jobs) as threads:
        for rows, well in threads.map(in_own_process, paths):
            for row in rows:
                print(f"| {' | '.join(row)} |", flush=True)
            all_well &= well
    return all_well


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="for each timing; 0 times nothing")
    parser.add_argument("--full-precision", action="store_true", help="multiply in float32")
    options = parser.parse_args()
    columns = ["Loop", "Device", "Difference from TensorFlow", "Largest in"]
    columns += ["Steps a second", "÷ the CPU"] if options.seconds else []
    return 0 if print_table(columns, measure, options) else 1


if __name__ == "__main__":
    sys.exit(main())
