"""Runs the lessons with next to no training, so that their programs are in the cache."""

import contextlib
import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from rlnb.backend import cache
from rlnb.backend.worker import Worker, end_workers
from rlnb.course.lessons import LESSONS, PATTERN


def warm_in_background() -> None:
    threading.Thread(target=warm, name="rlnb warming", daemon=True).start()


def warm(pattern: str = PATTERN) -> None:
    """Always rlnb's own lessons, never a student's copies. Each is done once for each release."""
    import nbformat  # it takes over a second, which every command would otherwise wait

    for lesson in sorted(LESSONS.glob(pattern)) if cache.folder() else ():
        cells = [c.source for c in nbformat.read(lesson, 4).cells if c.cell_type == "code"]
        if not cells or cache.read(done := cache.digest([cells, cache.releases()])):
            continue
        scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        with scratch as folder, contextlib.suppress(ChildProcessError):
            worker = Worker("lesson")
            try:
                worker.call(_run, cells, Path(folder))
            finally:
                end_workers([worker])
            cache.write(done, True)


def _run(cells: list[str], folder: Path) -> None:
    """In a process of its own, before it has started TensorFlow's threads, which inherit this."""
    psutil.Process().nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 19))
    os.chdir(folder)
    os.environ["MPLBACKEND"] = "agg"
    for stream in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)

    from rlnb.experiments import running
    from rlnb.populations.population import Population
    from rlnb.training import learning

    learn, learn_together = learning.learn, Population.learn

    def learn_a_little(run: Any, *_: Any) -> None:
        learn(run, 1, None, None, False)

    vars(learning)["learn"] = learn_a_little
    Population.learn = lambda self, *_, **__: learn_together(self, 1, display=False)  # type: ignore[method-assign]
    vars(running)["LocalProcesses"] = lambda *_, **__: ThreadPoolExecutor(1)  # sweeps are cut too
    names = {"__name__": "__main__", "display": print}
    for cell in cells:
        with contextlib.suppress(Exception):  # some need an agent that has learned, or an extra
            exec(cell, names)
