"""Takes the snapshots that `rewind` works from, as a run trains."""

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

# A variable with more numbers than this is too slow to read whenever the user has had the agent.
_SMALL = 20_000


@contextlib.contextmanager
def on_the_record(run: Run, loop: Loop) -> Iterator[None]:
    """Surrounds one call of the loop: takes a snapshot if one is due, and notes how far it got.

    A replay cannot repeat what the user has done by hand, so that calls for a new snapshot.
    """
    if not run.settings.rewind_megabytes:
        run.timeline = Timeline()
        yield
        return
    timeline = run.timeline
    if timeline.left_as is not None and _checksum(run) != timeline.left_as:
        timeline.unbroken = False
    timeline.left_as = None
    if timeline.moments and timeline.moments[-1].offline != _is_offline(run, loop):
        timeline.unbroken = False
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
    """One for each of the agent's small variables, other than its optimisers' own."""
    skipped = {id(x) for descent in run.learner.descents for x in descent.own_variables()}
    for ring in find(run.agent, Ring).values():  # these follow the settings, which are replayed
        skipped |= {id(ring.weights), id(ring.reward_limit)}
    small = {
        path: variable
        for path, variable in variables_of([run.agent, run.clock.steps]).items()
        if id(variable) not in skipped and math.prod(variable.shape) <= _SMALL
    }
    return [zlib.crc32(array.tobytes()) for array in fetch(small).values()]


def _is_offline(run: Run, loop: Loop) -> bool:
    """Whether this is `learn(offline=True)`, which does not use the run's own loop."""
    return loop is not run.loop


def take_if_due(run: Run, loop: Loop) -> None:
    started = time.perf_counter()
    if not run.timeline.is_due():
        return
    most_bytes = run.settings.rewind_megabytes * 1e6
    agent_bytes, replay_bytes = _sizes(run)
    if agent_bytes >= most_bytes:
        return
    replay_fits = agent_bytes + replay_bytes < most_bytes / 2
    moment = _moment(run, loop, replay_fits, most_task_bytes=most_bytes / 4)
    run.timeline.add(moment, most_bytes, time.perf_counter() - started)


def _sizes(run: Run) -> tuple[int, int]:
    """The bytes of the agent without its replay memories, and of those."""
    replay_paths = tuple(f"{path}/" for path in run.replays)
    agent_bytes = replay_bytes = 0
    for path, variable in variables_of(run.agent).items():
        size = math.prod(variable.shape) * variable.dtype.size
        if path.startswith(replay_paths):
            replay_bytes += size
        else:
            agent_bytes += size
    return agent_bytes, replay_bytes


def _moment(run: Run, loop: Loop, replay_fits: bool, most_task_bytes: float) -> Moment:
    """A snapshot of the run as it is now. It shares with the last one whatever has not changed."""
    timeline = run.timeline
    last = timeline.moments[-1] if timeline.moments else None
    episodes = run.loop.episodes(run.learner, most_task_bytes)

    with_replay = replay_fits and not run.why_python
    header, arrays = saving.snapshot(run, with_replay, best=False, rows=False)
    arrays |= fetch({path: x for path, x in arrays.items() if isinstance(x, tf.Variable)})
    earlier = last.arrays if last else {}
    blocks = {path: Blocks.of(np.asarray(x), earlier.get(path)) for path, x in arrays.items()}

    eval_task = None
    if run.eval_task:
        eval_task = keep(run.eval_task, most_task_bytes, last.eval_task if last else None)
    # Compiled training cannot change the agent's Python attributes.
    if last and timeline.unbroken and not run.settings.eager:
        attributes = last.attributes
    else:
        attributes = as_they_are(run.agent)
    return Moment(
        step=run.steps,
        header=header,
        arrays=blocks,
        episodes=episodes,
        settings=run.settings,
        task=keep(run.task, most_task_bytes, last.task if last else None),
        eval_task=eval_task,
        attributes=attributes,
        duties_done_at=dict(run.duties_done_at),
        best=run.best,
        offline=_is_offline(run, loop),
        changes=len(timeline.changes),
        obstacle=_obstacle(run, replay_fits, has_episodes=episodes is not None),
        reach=run.steps,
        follows_on=timeline.unbroken,
    )


def _obstacle(run: Run, replay_fits: bool, has_episodes: bool) -> str:
    """Why training cannot be replayed from a snapshot that is taken now, or else nothing."""
    if run.why_python:
        return run.why_python
    if run.replays and not replay_fits and not run.agent.learns_offline:
        return "its replay memory is over half of rewind_megabytes"
    if run.task.trial.seeding:
        return "its task does not repeat, even with the same seed"
    if has_episodes:
        return ""
    if run.loop.name == "asynchronous":
        return "its workers race"
    return "its environment cannot be copied in mid-episode"
