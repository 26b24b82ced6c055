"""Replay's memory on Atari frames, and how its sampling time grows with its capacity.

Each measurement is a new process. The file of a million steps needs 8 GB of free disk.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

CAPACITIES = [10**3, 10**4, 10**5, 10**6, 10**7]
VECTOR, ACTIONS, BATCH = spaces.Box(-1, 1, (4,)), spaces.Discrete(2), 64


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def pong_process(capacity: int, on_disk: bool = False) -> float:
    """The peak memory of a process that trains on Pong with a full replay."""
    import rlnb

    with tempfile.TemporaryDirectory(dir=".") as folder:
        path = Path(folder, "replay.h5") if on_disk else None
        agent = rlnb.DQN("ALE/Pong-v5", buffer_size=capacity, replay_path=path, learning_starts=0)
        frames = np.random.default_rng(0).integers(255, size=(16, 84, 84), dtype=np.uint8)
        for t in range(capacity // 16 if on_disk else 0):  # tensors take their room at once
            agent.memory.add(frames, 0, 0, frames, terminated=t % 1000 == 999)
        agent.learn(4000, display=False).close()
    return peak_gigabytes()


def peer_frames(capacity: int) -> float:
    from stable_baselines3.common.buffers import ReplayBuffer

    buffer = ReplayBuffer(capacity, spaces.Box(0, 255, (4, 84, 84), np.uint8), ACTIONS)
    return sum(x.nbytes for x in vars(buffer).values() if isinstance(x, np.ndarray)) / 1e9


def microseconds(work: Callable[[], Any], batches: int = 1) -> float:
    work()
    return min(timeit.repeat(work, number=20, repeat=15)) / 20 / batches * 1e6


def peer_sampling() -> list[float]:
    from stable_baselines3.common.buffers import ReplayBuffer

    def measure(capacity: int) -> float:
        buffer = ReplayBuffer(capacity, VECTOR, ACTIONS)
        buffer.observations[:] = buffer.next_observations[:] = buffer.full = 1
        return microseconds(lambda: buffer.sample(BATCH))

    return [measure(capacity) for capacity in CAPACITIES]


def sampling(where: str, prioritized: bool) -> list[float]:
    """Drawing a batch from a full memory, and setting its priorities if it has any."""
    import rlnb
    from rlnb.backend.compiler.program import Program
    from rlnb.backend.flow import repeat
    from rlnb.backend.frameworks import tf
    from rlnb.maths.random import Random
    from rlnb.memory.ring import Ring
    from rlnb.memory.storage import Storage

    def draw(ring: Ring, key: Any) -> Any:
        def one(i: Any) -> Any:
            batch = ring.sample(Random(key).at(i), BATCH, 1, 1.0, 1.0)
            if prioritized:
                ring.prioritize(batch.position, batch.reward, 0.6)
            return {"sum": tf.reduce_sum(batch.observation + batch.next_observation)}

        return repeat(200, one)

    def measure(capacity: int, folder: str) -> float:
        path, n = Path(folder, f"{capacity}.h5") if where == "file" else None, capacity // 100
        memory = rlnb.ReplayMemory(
            VECTOR, ACTIONS, capacity, prioritized=prioritized, path=path, n_envs=n
        )
        rng, seen = np.random.default_rng(0), np.ones((n, 4))
        for _ in range(100):
            memory.add(seen, 0, rng.random(n), seen)

        def in_python() -> None:
            batch = memory.sample(BATCH)
            if prioritized:
                memory.prioritize(batch.position, batch.reward)

        if where != "compiled":
            return microseconds(in_python)
        ring = Ring.in_tensors(Storage.of(memory).layout)
        columns = (tf.nest.flatten(x.columns()) for x in (ring, Storage.of(memory).ring()))
        for variable, values in zip(*columns, strict=True):
            if variable is not None:
                variable.assign(values)
        program = Program(draw, ring, key=lambda: capacity, device="CPU:0")
        return microseconds(lambda: program(rng.integers(2**62)), batches=200)

    with tempfile.TemporaryDirectory(dir=".") as folder:
        return [measure(capacity, folder) for capacity in CAPACITIES]


def apart(python: str, call: str) -> Any:
    code = f"import runpy; print(eval({call!r}, runpy.run_path({__file__!r})))"
    output = subprocess.run([python, "-c", code], check=True, stdout=subprocess.PIPE, text=True)
    return np.array(output.stdout.strip("[]\n").split(","), float).squeeze()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="the Python that has Stable-Baselines3")
    peers, ours = parser.parse_args().peers, sys.executable

    small, full = (apart(ours, f"pong_process({capacity})") for capacity in (64, 100_000))
    peer = apart(peers, "peer_frames(100_000)")
    print(f"100,000 steps: {full - small:.2f} GB, {(full - small) / peer:.2f}× {peer:.2f} GB")
    print(f"A million on disk: a process of {apart(ours, 'pong_process(10**6, True)'):.2f} GB\n")

    print(f"| Memory | {' | '.join(f'{c:,}' for c in CAPACITIES)} | Last ÷ first |")
    print("|---" + "|--:" * (len(CAPACITIES) + 1) + "|")
    rows = {"Stable-Baselines3": (peers, "peer_sampling()")} | {
        where + ", prioritised" * flag: (ours, f"sampling({where!r}, {flag})")
        for where in ("compiled", "NumPy", "file")
        for flag in (False, True)
    }
    for name, job in rows.items():
        times = apart(*job)
        cells = " | ".join(f"{t:.0f}" if t >= 10 else f"{t:.1f}" for t in times)
        print(f"| {name} | {cells} | {times[-1] / times[0]:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
