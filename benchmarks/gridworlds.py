"""The time and memory that the pictures of a large gridworld take. Run it on an idle machine.

Each size is measured in a process of its own. Give other sides, such as 1000, as arguments.
"""

import io
import subprocess
import sys
import threading
import time
from collections.abc import Callable

import psutil

SIDES = 100, 316  # the second has ten times the cells
SLIP = 0.2


def cost(job: Callable[[], object]) -> str:
    """Its seconds, and the most memory that the process held meanwhile beyond what it had."""
    process, done = psutil.Process(), threading.Event()
    held = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            held.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    started = time.perf_counter()
    try:
        job()
    finally:
        done.set()
    seconds = time.perf_counter() - started
    watcher.join()
    return f"{seconds:.1f} s, {(max(held) - held[0]) / 1e6:,.0f} MB"


def measure(side: int) -> str:
    import rlnb

    floor = "\n".join(["." * side] * side)
    text = f"S{floor[1:-1]}G"
    agent = rlnb.QLearning(rlnb.Gridworld(text, step_reward=-0.01), seed=0).learn(10, display=False)
    slippery = rlnb.QLearning(rlnb.Gridworld(text, step_reward=-0.01, slip=SLIP), seed=0)
    dashboard, diagnose = rlnb.dashboard, rlnb.diagnose  # which imports them
    jobs = [
        lambda: agent.plot().savefig(io.BytesIO()),
        lambda: slippery.plot_values().savefig(io.BytesIO()),
        lambda: dashboard(agent, threaded=False).close(),
        lambda: diagnose(agent),
    ]
    return f"| {side:,} × {side:,} | {' | '.join(map(cost, jobs))} |"


def main() -> None:
    if sys.argv[1:2] == ["--one"]:
        print(measure(int(sys.argv[2])))
        return
    print(f"| Cells | `plot` | `plot_values`, with `slip={SLIP}` | `dashboard` | `diagnose` |")
    print("|---|--:|--:|--:|--:|", flush=True)
    for side in sys.argv[1:] or SIDES:
        subprocess.run([sys.executable, __file__, "--one", str(side)], check=True)


if __name__ == "__main__":
    main()
