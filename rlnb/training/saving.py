"""An agent's whole state as plain data and arrays, and back. Forks and checkpoints both use it."""

import os
from typing import Any

import numpy as np
from optree import tree_leaves

from rlnb.adapters.task import Task
from rlnb.backend.frameworks import tf
from rlnb.backend.state import find, paths_of, variables_of
from rlnb.envs.gridworld import Gridworld
from rlnb.envs.no_task import Data
from rlnb.envs.registry import is_replaced
from rlnb.envs.spaces import layout
from rlnb.memory.storage import Storage
from rlnb.memory.tables.columns import Columns
from rlnb.parts import model_state
from rlnb.parts.context import Handle
from rlnb.parts.descent import Descent
from rlnb.parts.part import Part
from rlnb.records import checkpoint
from rlnb.records.history import History
from rlnb.records.settings import encode_setting, keras_rule
from rlnb.training import by_columns
from rlnb.training.attributes import plain_attributes
from rlnb.training.learned_episodes import learned_digests
from rlnb.training.loops.base import Episodes
from rlnb.training.resuming import replay_digest
from rlnb.training.run import Run, is_built_in
from rlnb.training.timeline import Arrays, Snapshot

_ROWS_AT_ONCE = 4096  # so that copying a file takes little memory
_TASKS_CONSTANTS = "loop/collector/batch/"  # these follow from the task


def snapshot(run: Run, replay: bool, best: bool = True, rows: bool = True) -> Snapshot:
    """The header and the arrays. The variables are not copied, so hold the agent's lock."""
    run.mind_gap()
    model_state.follow_freezing(run.context, run.agent)
    history, history_arrays = run.history.export(rows)
    best_header, best_arrays = run.best if best and run.best else (None, {})
    settings = run.settings.to_dict() | {"logger": None}  # which is no part of the agent
    if "data" in settings:  # its steps are in the replay
        settings["data"] = None
    header = {
        "algorithm": run.agent.presets,
        "class": None if is_built_in(type(run.agent)) else run.name,
        "env": described(run.task),
        "eval_env": run.eval_task and described(run.eval_task),
        "spaces": layout(run.task.observation_space, run.task.actions.space),
        "columns": run.context.columns and run.context.columns.to_data(),
        "custom_model": run.own_model is not None,
        "models": model_state.describe(run.context, run.agent, with_outputs=rows),
        "attributes": {} if is_built_in(type(run.agent)) else plain_attributes(run.agent),
        "seed": run.seed,
        "settings": {k: encode_setting(v) for k, v in settings.items()},
        "loop": run.loop.name,
        "lifted": run.task.lifting.applies_to(run.task.tensor_env),
        "replay_left_out": not replay and bool(run.replays),
        "history": history,
        "best": best_header,
    }
    groups = {"state": _state(run, replay), "history": history_arrays, "best": best_arrays}
    groups["wrappers"] = run.task.training.statistics()
    if run.agent.learns_offline:
        groups["learned"] = learned_digests(run)
    return header, {f"{g}/{path}": x for g, group in groups.items() for path, x in group.items()}


def described(task: Task) -> dict[str, Any]:
    """What `load` needs to make the task again, or to ask for it by name."""
    data: dict[str, Any] = {
        "id": None if is_replaced(task.id or "") else task.id,
        "name": task.name,
    }
    if isinstance(task.tensor_env, Data):
        data["data"] = task.tensor_env.to_data()
    if type(task.tensor_env) is Gridworld and not task.id:
        data["gridworld"] = task.tensor_env.arguments()
    return data


def keep_as_best(run: Run) -> Snapshot:
    """Keep a copy of the agent's state, without its replay, for `agent.best()`."""
    with run.lock:
        header, arrays = snapshot(run, replay=False, best=False)
        run.best = header, {path: np.asarray(x).copy() for path, x in arrays.items()}
        return run.best


def save(run: Run, path: str | os.PathLike[str], replay: bool | None) -> None:
    with run.lock:
        run.follow_task()
        if replay is None:
            replay = not any(x.memory.path for x in run.replays.values())
        header, arrays = snapshot(run, replay)
        checkpoint.write(path, header | {"replay_digest": replay_digest(run)}, arrays)


def restore(
    run: Run,
    header: dict[str, Any],
    arrays: Arrays,
    episodes: Episodes | None = None,
    rows: History | None = None,
) -> None:
    """Put a snapshot into a newly built agent. A memory that holds steps already keeps them.

    If the snapshot was taken without the history's `rows`, they come from this later history.
    """
    if columns := header.get("columns"):
        by_columns.remember(run, Columns.from_data(columns))
    model_state.before_restoring(run.context, run.agent, header)
    # Only tensor environments keep their episodes in the snapshot. Offline there are none.
    carries_on = header["loop"] == run.loop.name in ("compiled", "offline")
    replay = not header["replay_left_out"] and not any(len(x.memory) for x in run.replays.values())
    stored, wanted = _under("state/", arrays), _state(run, replay)
    for name in () if replay else run.replays:
        stored = _without_replay(stored, name, run)
    if not carries_on:
        stored, wanted = _without("loop/", stored), _without("loop/", wanted)
    afresh = _with_another_optimizer(run, header)
    for moments in (f"{path}/moments/" for path in afresh):
        stored, wanted = _without(moments, stored), _without(moments, wanted)
    for path in sorted(stored.keys() | wanted.keys(), key=lambda p: not p.startswith("network/")):
        old, new = (tuple(x[path].shape) if path in x else "absent" for x in (stored, wanted))
        if old != new:
            raise ValueError(
                f"The saved agent does not fit this model, class or environment: {path} is {old} "
                f"in the file and {new} here. Pass the ones that it was trained with."
            )
    _copy_all(stored, wanted, run.device)
    for descent in afresh.values():
        descent.reset()
    model_state.after_restoring(run.context, run.agent, header)
    run.task_settings.apply(run.settings, run.steps)
    run.history.restore(header["history"], _under("history/", arrays), rows)
    run.task.training.adopt(_under("wrappers/", arrays))
    run.task.lifting.restore(run.task.tensor_env, header.get("lifted", False), run.steps > 0)
    run.learned_digests = _under("learned/", arrays)
    if header.get("best"):
        run.best = header["best"], _under("best/", arrays)
    if episodes is not None:
        run.loop.resume(run.learner, episodes)
    elif not carries_on:
        run.restart_episodes()


def copy_replays(source: Run, target: Run) -> None:
    """Give a newly built agent the steps that another holds, and nothing else of it."""
    prefixes = tuple(f"{path}/" for path in source.replays)
    stored, wanted = (
        {path: x for path, x in _state(run, with_replay=True).items() if path.startswith(prefixes)}
        for run in (source, target)
    )
    if {k: x.shape for k, x in stored.items()} != {k: x.shape for k, x in wanted.items()}:
        raise ValueError("The steps in the memory do not fit an agent with this setting.")
    _copy_all(stored, wanted, target.device)
    for replay in target.replays.values():
        replay.on_restart()
        replay.follow_weights(changed=False)


def _with_another_optimizer(run: Run, header: dict[str, Any]) -> dict[str, Descent]:
    """The descents by their paths, if a snapshot's moments would not fit them. Otherwise none."""
    then, now = header["settings"].get("optimizer"), encode_setting(run.settings.optimizer)
    return {} if keras_rule(then) == keras_rule(now) else find(run.agent, Descent)


def lasting_variables(agent: object) -> dict[str, tf.Variable]:
    """The agent's variables by path, but for those that mean something only in this process."""
    handles = tuple(f"{path}/" for path in find(agent, Handle))
    return {path: x for path, x in variables_of(agent).items() if not path.startswith(handles)}


def _state(run: Run, with_replay: bool) -> Arrays:
    """The variables and arrays that make up the training state, by path."""
    state: Arrays = lasting_variables(run.agent)
    if shared := [path for path in state if path.startswith(("clock/", "loop/"))]:
        raise ValueError(f"A checkpoint uses the name of {shared[0]} itself: rename the attribute.")
    state |= variables_of({"clock": run.clock, "loop": run.loop})
    del state["clock/scalars"]  # it follows from the settings, and a later release may have more
    state = {path: x for path, x in state.items() if not path.startswith(_TASKS_CONSTANTS)}
    for name, replay in run.replays.items():
        if replay.why_python or not with_replay:
            state = _without_replay(state, name, run)
        if replay.why_python and with_replay:
            columns = {f"{name}/ring": Storage.of(replay.memory).ring().columns()}
            state |= zip(tree_leaves(paths_of(columns)), tree_leaves(columns), strict=True)
    return state


def _without_replay(arrays: Arrays, name: str, run: Run) -> Arrays:
    """Without the replay at this path. Any other part that it holds is no part of its steps."""
    inner = tuple(f"{path}/" for path in find(run.agent, Part) if path.startswith(f"{name}/"))
    kept = {path: x for path, x in arrays.items() if path.startswith(inner)}
    return _without(f"{name}/", arrays) | kept


def _without(prefix: str, arrays: Arrays) -> Arrays:
    return {path: x for path, x in arrays.items() if not path.startswith(prefix)}


def _copy_all(stored: Arrays, wanted: Arrays, device: str) -> None:
    with tf.device(device):
        # A replay file counts as empty until `newest` is written.
        for path in sorted(wanted, key=lambda path: path.endswith("/newest")):
            _copy(stored[path], wanted[path])


def _copy(source: Any, target: Any) -> None:
    if isinstance(target, tf.Variable):
        # A deep copy, so that compiled code can go on updating both variables in place.
        target.assign(source if isinstance(source, np.ndarray) else tf.raw_ops.DeepCopy(x=source))
    elif not target.shape:
        target[...] = source
    else:
        for start in range(0, target.shape[0], _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, target.shape[0]))
            if (values := source[rows]).any():  # the rest are zero already, and take no room
                target[rows] = values


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
