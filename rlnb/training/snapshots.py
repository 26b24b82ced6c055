"""Adds to a run's timeline as it trains."""

import contextlib
import math
import time
import zlib
from collections.abc import Iterator

import numpy as np

from rlnb.adapters.kept_task import keep
from rlnb.backend.frameworks import tf
from rlnb.backend.state import find, variables_of
from rlnb.memory.ring import Ring
from rlnb.training import saving
from rlnb.training.attributes import as_they_are
from rlnb.training.loops.base import Loop
from rlnb.training.loops.policy import fetch
from rlnb.training.run import Run
from rlnb.training.timeline import Blocks, Moment, Timeline

# The numbers in a variable that is worth reading each time that the user has had the agent.
_SMALL = 20_000


@contextlib.contextmanager
def on_the_record(run: Run, loop: Loop) -> Iterator[None]:
    """For one call of the loop. Whatever the user has done by hand calls for a new snapshot."""
    if not run.settings.rewind_megabytes:
        run.timeline = Timeline()
        yield
        return
    timeline = run.timeline
    if timeline.left_as is not None:
        timeline.unbroken &= _checksum(run) == timeline.left_as
    timeline.left_as = None
    timeline.unbroken &= all(x.offline == (loop is not run.loop) for x in timeline.moments[-1:])
    take_if_due(run, loop)
    started = time.perf_counter()
    try:
        yield
    finally:
        timeline.went_on(run.steps, time.perf_counter() - started)


def hand_over(run: Run) -> None:
    """Call this before the user's own code runs, which may change weights or add to a memory."""
    with run.lock:
        run.hand_over_task()
        if run.timeline.unbroken and run.timeline.left_as is None:
            run.timeline.left_as = _checksum(run)


def _checksum(run: Run) -> list[int]:
    skipped = {id(v) for descent in run.learner.descents for v in descent.own_variables()}
    for ring in find(run.agent, Ring).values():  # these follow the settings, which are replayed
        skipped |= {id(ring.weights), id(ring.reward_limit)}
    variables = variables_of([run.agent, run.clock.steps]).items()
    small = {k: v for k, v in variables if id(v) not in skipped and math.prod(v.shape) <= _SMALL}
    return [zlib.crc32(x.tobytes()) for x in fetch(small).values()]


def take_if_due(run: Run, loop: Loop) -> None:
    timeline, started = run.timeline, time.perf_counter()
    if not timeline.is_due():
        return
    sizes = {k: math.prod(v.shape) * v.dtype.size for k, v in variables_of(run.agent).items()}
    replays = tuple(f"{path}/" for path in run.replays)
    most_bytes = run.settings.rewind_megabytes * 1e6
    if sum(size for path, size in sizes.items() if not path.startswith(replays)) >= most_bytes:
        return
    fits = sum(sizes.values()) < most_bytes / 2
    last = timeline.moments[-1] if timeline.moments else None
    episodes = run.loop.episodes(run.learner, most_bytes / 4)
    obstacle = ""
    if episodes is None:
        racing = run.loop.name == "asynchronous"
        obstacle = (
            "its workers race" if racing else "its environment cannot be copied in mid-episode"
        )
    if run.task.trial.seeding:
        obstacle = "its task does not repeat, even with the same seed"
    if run.why_python or (run.replays and not fits and not run.agent.learns_offline):
        obstacle = run.why_python or "its replay memory is over half of rewind_megabytes"
    header, arrays = saving.snapshot(run, fits and not run.why_python, best=False, rows=False)
    arrays |= fetch({k: x for k, x in arrays.items() if isinstance(x, tf.Variable)})
    earlier = last.arrays if last else {}
    same = last if timeline.unbroken and not run.settings.eager else None
    eval_task = None
    if run.eval_task:
        eval_task = keep(run.eval_task, most_bytes / 4, last.eval_task if last else None)
    moment = Moment(
        step=run.steps,
        header=header,
        arrays={k: Blocks.of(np.asarray(x), earlier.get(k)) for k, x in arrays.items()},
        episodes=episodes,
        settings=run.settings,
        task=keep(run.task, most_bytes / 4, last.task if last else None),
        eval_task=eval_task,
        attributes=same.attributes if same else as_they_are(run.agent),
        duties_done_at=dict(run.duties_done_at),
        best=run.best,
        offline=loop is not run.loop,
        changes=len(timeline.changes),
        obstacle=obstacle,
        reach=run.steps,
        follows_on=timeline.unbroken,
    )
    timeline.add(moment, most_bytes, time.perf_counter() - started)
