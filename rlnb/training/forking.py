"""New agents from an old one: a copy of it as it is, as it was at its best, or untrained."""

import copy
import secrets
import threading
from collections.abc import Mapping
from typing import Any, TypeVar

from rlnb.adapters.examining import check_copies
from rlnb.adapters.task import Task
from rlnb.backend.frameworks import tf
from rlnb.memory.disk import spare_path
from rlnb.memory.storage import Storage
from rlnb.parts.common_settings import CommonSettings
from rlnb.records.families import FAMILY
from rlnb.records.settings import decode_settings
from rlnb.training import building, by_columns, saving
from rlnb.training.attributes import attributes_of, copied_attributes, counterparts
from rlnb.training.owner import Owner
from rlnb.training.run import Run
from rlnb.training.timeline import Moment

AnOwner = TypeVar("AnOwner", bound=Owner)


def fork(run: Run, changes: Mapping[str, Any]) -> Owner:
    """A copy of the agent's whole state, with these settings changed."""
    with run.lock:
        new = untrained(run, run.changed_settings(changes, forking=True))
        saving.restore(new, *saving.snapshot(run, replay=True))
        new.timeline = run.timeline.branch()
        new.note_changes(run.settings)
        return new.agent


def best(run: Run) -> Owner:
    """A copy of the agent as it was at its best evaluation."""
    with run.lock:
        if run.best is None:
            raise ValueError("No evaluation has been made in training: set eval_every.")
        header, arrays = run.best
        then = decode_settings(header["settings"], run.settings.to_dict())
        here = run.settings.with_role("output", "resource", "source")
        new = untrained(run, run.settings.without_members(FAMILY).replace(**then | here))
        saving.restore(new, header, arrays)
        return new.agent


def reset(agent: AnOwner) -> AnOwner:
    """Make the agent untrained again, with its present settings. Returns it as it was."""
    run = Run.of(agent)
    with run.lock:
        new = untrained(run, run.settings, run.lock)
        if agent.learns_offline and not any(x.held() for x in new.replays.values()):
            saving.copy_replays(run, new)  # a loaded agent's data is only in its memory
        return replace(agent, new.agent)


def replace(agent: AnOwner, other: Owner) -> AnOwner:
    """Have one agent become another, which is not to be used again. Returns the first as it was."""
    old_run, new_run = Run.of(agent), Run.of(other)
    old = copy.copy(agent)
    save_dir = old_run.settings.save_dir  # in which it is the newest run
    new_run.settings = new_run.settings.replace(save_dir=save_dir)
    vars(agent).update(vars(other))
    old_run.use_agent(old)
    new_run.use_agent(agent)
    old.close()
    return old


def in_own_folder(run: Run, config: CommonSettings) -> CommonSettings:
    """The settings for a fork, with a folder inside the run's own if they would share that."""
    return config.apart_from(run.settings, f"fork-{secrets.token_hex(3)}")


def untrained(
    run: Run,
    config: CommonSettings,
    lock: "threading.RLock | None" = None,
    then: Moment | None = None,
    seed: int | None = None,
) -> Run:
    """The run of a new agent with the same class, task and model, which shares no file with it.

    With `then`, it has the task and the attributes that the agent had at that moment.
    """
    settings = _with_own_files(run, config)
    attributes = then.attributes if then else attributes_of(run.agent)

    # A subclass's own constructor may take other arguments, so it is not called. What it has
    # put on the agent is copied instead, and comes first, as `build` may read it.
    cls = type(run.agent)
    agent = object.__new__(cls)
    early = {name: x for name, x in attributes.values.items() if name in run.set_before_build}
    vars(agent).update(copied_attributes(early, {id(attributes.agent): agent}))

    task, eval_task = _copied_tasks(run, config, then)
    model = run.context.models.untrained_copy()
    seed = run.seed if seed is None else seed
    agent.start_run(building.plan(cls, task, seed, model, eval_task, settings, lock))
    new = Run.of(agent)
    by_columns.remember(new, run.context.columns)

    with tf.device(new.device):
        later = {name: x for name, x in attributes.values.items() if name not in early}
        vars(agent).update(copied_attributes(later, counterparts(attributes, agent)))
    for replay in new.replays.values():
        replay.owns_memory = True
        Storage.of(replay.memory).spare = True
    return new


def _with_own_files(run: Run, config: CommonSettings) -> dict[str, Any]:
    """A fork's settings by name, with a folder, a replay file and a memory of its own."""
    settings = in_own_folder(run, config).to_dict()
    for replay in run.replays.values():
        if not replay.why_python:
            continue
        path = replay.memory.path and spare_path(replay.memory.path)
        memory = None if replay.config.memory is None else replay.memory.empty_copy(path)
        own = {"memory": memory, "replay_path": path}
        settings |= {name: value for name, value in own.items() if name in settings}
    return settings


def _copied_tasks(
    run: Run, config: CommonSettings, then: Moment | None
) -> tuple[Task, Task | None]:
    """A fork's task and test task: copies of the run's, as they are or as they were `then`."""
    task, eval_task = run.task, run.eval_task
    if then:
        task = then.task.recalled()
        eval_task = then.eval_task.recalled() if then.eval_task else None
    task = task.for_a_fork(config.max_episode_steps)
    if eval_task is None:
        return task, None
    check_copies(eval_task)
    return task, eval_task.for_a_forks_evaluation()
