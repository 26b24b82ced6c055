"""The time and memory that `ReplayMemory.from_frame` takes, as a table grows.

The rows are shuffled, and have ids and dates as text, as they do when read from a CSV file.
"""

import time
import tracemalloc

import numpy as np
import pandas as pd

import rlnb

ROWS = 100_000, 1_000_000
STEPS = 20  # in an episode
NUMBERS = [f"x{i}" for i in range(8)]


def table(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    seconds = random.integers(10**7, size=rows // STEPS).repeat(STEPS)
    seconds += 86_400 * (np.arange(rows) % STEPS)
    frame = pd.DataFrame(random.normal(300, 10, (rows, len(NUMBERS))), columns=NUMBERS)
    frame["customer"] = [f"c{row // STEPS}" for row in range(rows)]
    frame["time"] = pd.to_datetime(seconds, unit="s").astype(str)
    frame["plan"] = random.choice(["basic", "plus", "family"], rows)
    frame["shop"] = random.choice([f"shop {i}" for i in range(200)], rows)
    frame["offer"] = random.choice(["none", "email", "call"], rows)
    frame["chance"], frame["profit"] = 1 / 3, random.random(rows)
    frame["basket"] = [f"[{a:.3f} {b:.3f} {c:.3f}]" for a, b, c in random.random((rows, 3))]
    return frame.sample(frac=1, random_state=0)


def load(frame: pd.DataFrame, observation: list[str]) -> rlnb.ReplayMemory:
    return rlnb.ReplayMemory.from_frame(
        frame,
        observation,
        "offer",
        reward="profit",
        episode="customer",
        order="time",
        probability="chance",
    )


def measure(frame: pd.DataFrame, observation: list[str]) -> str:
    started = time.process_time()
    size = load(frame, observation).nbytes
    seconds = time.process_time() - started
    tracemalloc.start()  # which slows it, so it is timed apart
    load(frame, observation)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds:.1f} s | {peak / 1e6:,.0f} MB | {size / 1e6:,.0f} MB"


def main() -> None:
    plain = [*NUMBERS, "plan", "shop"]
    cases = {"8 numbers and 2 categories": plain, "and an array as text": [*plain, "basket"]}
    print("| Observation | Rows | CPU time | Peak, beyond the frame | The memory |")
    print("|---|---|---|---|---|")
    for rows in ROWS:
        frame = table(rows)
        for name, observation in cases.items():
            print(f"| {name} | {rows:,} | {measure(frame, observation)} |", flush=True)


if __name__ == "__main__":
    main()
