"""`rewind`: the snapshot before a step, and from there the same training again."""

import contextlib
import warnings

import numpy as np

from rlnb.backend.checks import Number, check_argument
from rlnb.training import forking, learning, saving
from rlnb.training.loops.offline import OfflineLoop
from rlnb.training.owner import Owner
from rlnb.training.run import Run
from rlnb.training.timeline import Moment
from rlnb.views.progress import Monitor


def rewind(run: Run, step: int) -> Owner:
    """The agent of that step. Or else the nearest that there is, with a warning."""
    agent, caveat = rewound(run, step)
    if caveat:
        warnings.warn(caveat, stacklevel=3)
    return agent


def rewound(run: Run, step: int) -> tuple[Owner, str]:
    """The agent of that step. Or else the nearest that there is, and a sentence that says so."""
    with run.lock:
        step = check_argument("step", step, Number(0, run.steps, whole=True))
        moments = run.timeline.moments
        earlier = [moment for moment in moments if moment.step < step]
        if not earlier and run.timeline.origin:
            agent = run.timeline.origin(step)
            if agent.history.agrees_with(run.history):
                return agent, ""
        if not moments and step < run.steps:
            raise ValueError(
                "There is no snapshot to rewind to. They are taken in learn, if rewind_megabytes "
                "has room for the agent, and a checkpoint holds none."
            )

        if not earlier:
            why = "its snapshots start later"
        elif (start := earlier[-1]).obstacle:
            why = start.obstacle
        elif step > start.reach:
            why = "it was changed by hand, or its episodes were restarted"
        else:
            new = _replayed(run, start, step)
            if new.history.agrees_with(run.history) and _repeats(run, start, new):
                return new.agent, ""
            new.close()
            why = "its code, its task or its weights have been changed, or the task does not repeat"
            if run.device.startswith("GPU"):
                why += ", or the GPU has rounded differently"
        agent, lost_replay = _nearest(run, step)

    if agent.steps == step and not lost_replay:
        return agent, ""
    lacking = ", with an empty replay memory" if lost_replay else ""
    return agent, (
        f"This run cannot be replayed exactly to step {step:,}, because {why}. This is the nearest "
        f"snapshot, of step {agent.steps:,}{lacking}."
    )


def _nearest(run: Run, step: int) -> tuple[Owner, bool]:
    """The agent of the snapshot nearest to a step, or a fork if the present is nearer.

    The flag says whether its replay memory has been lost, as a snapshot leaves out a large one.
    """
    nearest = min(run.timeline.moments, key=lambda moment: abs(moment.step - step), default=None)
    if nearest is None or run.steps - step < abs(nearest.step - step):
        return run.agent.fork(), False
    new = _replayed(run, nearest, nearest.step)
    has_empty_replay = any(len(replay.memory) == 0 for replay in new.replays.values())
    was_empty = new.steps == 0 or new.history.was_cleared_at(new.steps)
    return new.agent, has_empty_replay and not was_empty


def _repeats(run: Run, moment: Moment, replayed: Run) -> bool:
    """Whether a second replay gives the very same agent.

    The history alone cannot tell: a Python task may show other observations for the same rewards.
    """
    is_python_task = moment.task.task.tensor_env is None
    if run.loop.name != "hosted" or not is_python_task or moment.offline:
        return True
    with contextlib.closing(_replayed(run, moment, replayed.steps)) as again:
        ours = saving.lasting_variables(replayed.agent)
        theirs = saving.lasting_variables(again.agent)
        return all(np.array_equal(ours[path], theirs[path], equal_nan=True) for path in ours)


def _replayed(run: Run, moment: Moment, step: int) -> Run:
    """A new run that starts from the snapshot, and trains to the step as this run did."""
    outputs = forking.in_own_folder(run, run.settings).with_role("output")
    silent = dict.fromkeys(outputs)  # what was written and printed once is not so again
    # Where it runs, and what it learns from, are as they are now and not as they were then.
    here = run.settings.with_role("resource", "source") | silent
    new = forking.untrained(run, moment.settings.replace(**here), then=moment)
    here = new.settings.with_role("resource", "source") | silent  # with its own replay file
    arrays = {path: blocks.array() for path, blocks in moment.arrays.items()}
    saving.restore(new, moment.header, arrays, moment.episodes, run.history)
    new.best = moment.best
    new.duties_done_at = dict(moment.duties_done_at)
    new.timeline = run.timeline.branch(moment)
    loop = OfflineLoop(new.learner) if moment.offline else None

    def train_to(last: int) -> None:
        while new.steps < last:  # `stop_at` may end it early
            for _ in learning.iterate(new, last - new.steps, None, None, Monitor, loop=loop):
                pass

    for change in run.timeline.changes[moment.changes :]:
        if change.step < step:
            train_to(change.step)
            new.adopt(change.settings.replace(**here), change.noted)
    train_to(step)
    new.adopt(new.settings.replace(**outputs), noted=False)
    return new
