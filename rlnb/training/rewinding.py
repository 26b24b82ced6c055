"""`rewind`: the snapshot before a step, and from there the same training again."""

import contextlib
import warnings

import numpy as np

from rlnb.backend.checks import Number, check_argument
from rlnb.backend.state import variables_of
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
        moments, origin = run.timeline.moments, run.timeline.origin
        early = all(moment.step >= step for moment in moments)
        if origin and early and (agent := origin(step)).history.agrees_with(run.history):
            return agent, ""
        if not moments and step < run.steps:
            raise ValueError(
                "There is no snapshot to rewind to. They are taken in learn, if rewind_megabytes "
                "has room for the agent, and a checkpoint holds none."
            )
        before = [x for x in moments if x.step < step] or [x for x in moments if x.step == step]
        why = "its snapshots start later"
        if before and (moment := before[-1]).step < step:
            why = moment.obstacle or "it was changed by hand, or its episodes were restarted"
        if before and moment.step < step <= moment.reach and not moment.obstacle:
            new = _replayed(run, moment, step)
            if new.history.agrees_with(run.history) and _repeats(run, moment, new):
                return new.agent, ""
            new.close()
            why = "its code, its task or its weights have been changed, or the task does not repeat"
            if run.device.startswith("GPU"):
                why += ", or the GPU has rounded differently"

        nearest = min(moments, key=lambda x: abs(x.step - step), default=None)
        if nearest is None or run.steps - step < abs(nearest.step - step):
            agent = run.agent.fork()
            lost_replay = False
        else:
            new = _replayed(run, nearest, nearest.step)
            agent = new.agent
            lost_replay = new.steps > 0 and any(not len(x.memory) for x in new.replays.values())
            lost_replay &= not new.history.was_cleared_at(new.steps)
    if agent.steps == step and not lost_replay:
        return agent, ""
    lacking = ", with an empty replay memory" if lost_replay else ""
    return agent, (
        f"This run cannot be replayed exactly to step {step:,}, because {why}. This is the nearest "
        f"snapshot, of step {agent.steps:,}{lacking}."
    )


def _repeats(run: Run, moment: Moment, replayed: Run) -> bool:
    """Whether a second replay gives the very same agent.

    The history alone cannot tell: a Python task may show other observations for the same rewards.
    """
    if run.loop.name != "hosted" or moment.task.task.tensor_env is not None or moment.offline:
        return True
    with contextlib.closing(_replayed(run, moment, replayed.steps)) as again:
        ours, theirs = variables_of(replayed.agent), variables_of(again.agent)
        return all(np.array_equal(ours[path], theirs[path], equal_nan=True) for path in ours)


def _replayed(run: Run, moment: Moment, step: int) -> Run:
    """A new run that starts from the snapshot, and trains to the step as this run did."""
    outputs = forking.in_own_folder(run, run.settings).with_role("output")
    silent = dict.fromkeys(outputs)  # what was written and printed once is not so again
    here = run.settings.with_role("resource", "source") | silent
    new = forking.untrained(run, moment.settings.replace(**here), then=moment)
    here = new.settings.with_role("resource", "source") | silent  # with its own replay file
    arrays = {path: blocks.array() for path, blocks in moment.arrays.items()}
    saving.restore(new, moment.header, arrays, moment.episodes, run.history)
    new.best, new.duties_done_at = moment.best, dict(moment.duties_done_at)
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
