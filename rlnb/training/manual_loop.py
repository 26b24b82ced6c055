"""The two halves of an iteration, for a loop that the user writes."""

import contextlib
from collections.abc import Container, Iterator

import numpy as np
from optree import tree_leaves, tree_map

from rlnb.backend.frameworks import Nest
from rlnb.backend.interrupts import deferred_interrupt
from rlnb.memory.rollout import Rollout
from rlnb.records.history import Progress
from rlnb.training import health, snapshots
from rlnb.training.learning import only_trainer, restarting_on_error
from rlnb.training.loops.base import (
    check_converging,
    check_finite,
    check_inside,
    figure_columns,
    progress_of,
    summary,
)
from rlnb.training.loops.collectors import blank_rollout
from rlnb.training.loops.hosted import update_program
from rlnb.training.run import Run


def collect(run: Run) -> Rollout:
    """Act for one iteration, and count its steps, but do not learn from them."""
    learner = run.learner
    with only_trainer(run), run.up_to_date(), _in_use(run), restarting_on_error(run):
        first_step = learner.steps
        snapshots.take_if_due(run, run.loop)
        if run.loop.needs_restart(learner, one_iteration=True):
            run.restart_episodes()
        rollout = run.loop.collect(learner, lambda: False)
        assert rollout is not None
        check_finite(rollout, first_step)
        check_inside(run.task.observation_space, rollout, first_step)
        progress = progress_of(first_step, [summary(rollout)], [{}])
        with deferred_interrupt():
            run.clock.tick(int(progress.valid.sum()))
            run.history.record(progress, run.settings.log_every, run.settings.tracked)
            run.unlearned = tree_map(np.copy, rollout.observation)
        return rollout


def learn_from(run: Run, rollout: Rollout) -> dict[str, float]:
    """One update on the user's rollout. Returns its figures."""
    learner, clock = run.learner, run.clock
    rollout = _like(blank_rollout(learner, run.settings.n_envs), rollout, dict(run.settings.track))
    with only_trainer(run), run.up_to_date():
        update, steps = update_program(learner), learner.steps
        update.prepare(rollout, np.False_)
        with deferred_interrupt():
            latest, run.unlearned = run.unlearned, None
            # It is still that rollout if the user has changed its rewards or actions.
            follows_on = latest is not None and _equal(latest, rollout.observation)
            if not follows_on:
                run.break_sequence()
            # `collect` has moved the clock on, and the update will do so again.
            clock.steps.assign(max(0, steps - int(rollout.valid.sum())))
            clock.iterations.assign_sub(int(follows_on))
            try:
                figures = update(rollout, np.True_)[0]
            finally:
                clock.steps.assign(steps)
            if not follows_on:
                run.break_sequence()
            run.timeline.unbroken = False
            progress = Progress.of_updates(steps, figure_columns([figures]))
            run.history.record(progress, run.settings.log_every)
            if follows_on:
                health.record_if_due(run, steps - int(rollout.valid.sum()), [rollout])
            check_converging(learner)
            learner.check_parts()
    return {k: float(x) for k, x in figures.items()} if figures["updates"] else {"updates": 0.0}


@contextlib.contextmanager
def _in_use(run: Run) -> Iterator[None]:
    run.before_advancing()
    try:
        yield
    finally:
        run.timeline.unbroken = False  # what the user does with the steps cannot be replayed
        run.hand_over_task()
        run.under_way = False


def _equal(a: Nest, b: Nest) -> bool:
    return all(tree_leaves(tree_map(np.array_equal, a, b)))


def _like(blank: Rollout, rollout: Rollout, tracked: Container[str]) -> Rollout:
    """The user's rollout, with the dtypes of the agent's own."""
    if not isinstance(rollout, Rollout):
        raise TypeError(f"learn_from takes a rollout, as collect() gives; got {rollout!r}.")
    fields = {}
    for name, like, given in zip(Rollout._fields, blank, rollout, strict=True):
        shapes = tree_map(np.shape, like), tree_map(np.shape, given)
        if shapes[0] != shapes[1]:
            raise ValueError(f"The rollout's {name} must have shape {shapes[0]}, not {shapes[1]}.")
        fields[name] = tree_map(lambda a, b: np.asarray(b, a.dtype), like, given)
        learned = fields[name]
        if name in ("info", "next_info"):  # a tracked number is NaN where a step left it out
            learned = [x for key, x in (learned or {}).items() if key not in tracked]
        if not all(np.isfinite(x).all() for x in tree_leaves(learned)):
            raise ValueError(f"The rollout's {name} holds NaN or infinity. Nothing was learned.")
    return Rollout(**fields)
