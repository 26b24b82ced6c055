"""Runs each way of writing DQN in docs/pieces.md, on seeds that it was not tuned on.

    python benchmarks/pieces.py [SEED ...]

The score is the mean of 100 greedy episodes. The time is CPU seconds, with nothing drawn. Only the
first seed's includes an agent's compiling.
"""

import contextlib
import io
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import rlnb

PAGE = Path(__file__).parents[1] / "docs/pieces.md"
WAYS = {"by hand": 0, "MyDQN, hosted": 2, "MyDQN, compiled": 3, "rlnb.DQN": 4}  # and their examples
SOLVED = 475


def results(seed: int) -> Iterator[tuple[str, float, float]]:
    """Each way's name, score and time."""
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    names: dict[str, Any] = {"__name__": "__main__"}
    for way, number in WAYS.items():
        code = examples[number].replace("SEED = 0", f"SEED = {seed}")
        started = time.process_time()
        with contextlib.redirect_stderr(io.StringIO()):
            exec(code, names)
        seconds = time.process_time() - started
        agent = names.get("agent") or rlnb.DQN("CartPole-v1", model=names["q"])
        yield way, agent.evaluate(100).mean, seconds


if __name__ == "__main__":
    rlnb.DQN, rlnb.Collector, rlnb.LivePlot  # noqa: B018  # so that loading is not timed
    for seed in map(int, sys.argv[1:] or range(5)):
        for way, score, seconds in results(seed):
            print(f"seed {seed}, {way}: {score:.0f} in {seconds:.1f} s", flush=True)
