"""New agents from an old one: a copy of it as it is, as it was at its best, or untrained.

Also the same agent in a new task.
"""

import copy
import secrets
from typing import Any

from rlnb.backend.compiler.fingerprint import fingerprint
from rlnb.backend.frameworks import tf
from rlnb.backend.interrupts import deferred_interrupt
from rlnb.memory.disk import spare_path
from rlnb.memory.storage import Storage
from rlnb.records.settings import decode_settings
from rlnb.training import saving, validation
from rlnb.training.attributes import copied_attributes, counterparts
from rlnb.training.run import Run
from rlnb.training.timeline import Moment


def fork(run: Run, settings: dict[str, Any]) -> Any:
    with run.lock:
        new = untrained(run, run.changed_settings(settings, forking=True))
        saving.restore(new, *saving.snapshot(run, replay=True))
        new.timeline = run.timeline.branch()
        new.note_changes(run.settings)
        return new.agent


def best(run: Run) -> Any:
    with run.lock:
        if run.best is None:
            raise ValueError("No evaluation has been made in training: set eval_every.")
        then = decode_settings(run.best[0]["settings"], run.settings.to_dict())
        here = run.settings.with_role("output", "resource", "source")
        new = untrained(run, run.settings.replace(**then | here))
        saving.restore(new, *run.best)
        return new.agent


def reset(agent: Any) -> Any:
    """Make the agent untrained again, with its present settings. Returns it as it was."""
    with (run := Run.of(agent)).lock:
        return replace(agent, untrained(run, run.settings, run.lock).agent)


def replace(agent: Any, other: Any) -> Any:
    """Have one agent become another, which is not to be used again. Returns the first as it was."""
    run, new, old = Run.of(agent), Run.of(other), copy.copy(agent)
    new.settings = new.settings.replace(save_dir=run.settings.save_dir)  # it is the newest run
    vars(agent).update(vars(other))
    run.learner.agent, new.learner.agent = old, agent
    old.close()
    return old


def move(run: Run, env: Any, eval_env: Any) -> None:
    """Give the agent another task. If that cannot be done, it keeps the one it has.

    A task that was held out for evaluation stays, unless `eval_env` takes its place.
    """
    with run.lock, deferred_interrupt():
        if run.learning or run.closed:
            raise RuntimeError(
                "set_env needs an agent that is open and not learning at the moment."
            )
        old, config = copy.copy(run), run.settings
        task = old.task.sibling(env, config.max_episode_steps)
        validation.examine(task, seeded=False, scaled=True)
        if (task.has_mask, task.has_gaps) != (old.task.has_mask, old.task.has_gaps):
            raise ValueError(
                f"{task.name} must give action masks, and reset, as {old.task.name} does."
            )
        if task.is_vector and task.n_envs != config.n_envs:
            raise ValueError(f"The agent runs {config.n_envs} environments, not {task.n_envs}.")
        try:
            run.task = task
            if eval_env is not None:
                run.eval_task = task.sibling(eval_env)
            run.check_task(type(run.agent))
            task.wanted = run.wanted_info()
            if fingerprint(task.wanted) != fingerprint(old.task.wanted):
                raise ValueError(f"{task.name} must give the same info as {old.task.name} does.")
            with task.training.in_use(), tf.device(run.device):
                run.loop = run.make_loop()
        except BaseException:
            vars(run).update(vars(old))
            raise
        old.loop.close()
        run.show_spaces(run.agent)
        run.learner.programs, run.best = {}, None
        run.restart_episodes()
        run.history.record_change(run.steps, "env", old.task.recipe, task.recipe)


def in_own_folder(run: Run, config: Any) -> Any:
    return config.apart_from(run.settings, f"fork-{secrets.token_hex(3)}")


def untrained(run: Run, config: Any, lock: Any = None, then: Moment | None = None) -> Run:
    """Of an agent of the same class, task and model, which shares no file with this one.

    With `then`, it has the task and the attributes that it had at that moment.
    """
    settings = in_own_folder(run, config).to_dict()
    for replay in run.replays.values():
        if replay.why_python:
            path = replay.memory.path and spare_path(replay.memory.path)
            own = None if replay.config.memory is None else replay.memory.empty_copy(path)
            settings |= {k: x for k, x in [("memory", own), ("replay_path", path)] if k in settings}

    # A subclass's own constructor may take other arguments, so it is not called. What it has
    # put on the agent is copied instead, and comes first, as `build` may read it.
    agent, attributes = (
        object.__new__(type(run.agent)),
        then.attributes if then else run.attributes(),
    )
    itself = {id(run.agent): agent}
    given = {k: x for k, x in attributes.items() if k in run.given}
    vars(agent).update(copied_attributes(given, itself))
    task, eval_task = run.task, run.eval_task
    if then:
        task = then.task.recalled()
        eval_task = then.eval_task and then.eval_task.recalled()
    task = task.for_a_fork(config.max_episode_steps)
    eval_task = eval_task and eval_task.for_a_forks_evaluation()
    new = Run(agent, task, run.seed, run.untrained_model(), eval_task, settings, lock)
    with tf.device(new.device):
        others = {k: x for k, x in attributes.items() if k not in run.given}
        vars(agent).update(copied_attributes(others, counterparts(run.agent, agent)))
    for replay in new.replays.values():
        replay.owns_memory = Storage.of(replay.memory).spare = True
    return new
