"""An agent's whole state as plain data and arrays, and back. Forks and checkpoints both use it."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from rlnb.envs.registry import is_replaced
from rlnb.envs.spaces import layout
from rlnb.records import checkpoint
from rlnb.runtime.backend import tf

if TYPE_CHECKING:
    from rlnb.agents.agent import Agent

Arrays = dict[str, Any]
Snapshot = tuple[dict[str, Any], Arrays]
_ROWS_AT_ONCE = 4096  # so that copying a file takes little memory


def snapshot(agent: "Agent", replay: bool, best: bool = True) -> Snapshot:
    """The header and the arrays. The variables are not copied, so hold the agent's lock."""
    history, history_arrays = agent.history._export()
    best_header, best_arrays = agent._best if best and agent._best else (None, {})
    header = {
        "algorithm": agent._name,
        "class": None if type(agent).__module__.startswith("rlnb.") else type(agent).__name__,
        "env": {
            "id": None if is_replaced(agent._task.id or "") else agent._task.id,
            "name": agent._task.name,
        },
        "spaces": layout(agent.observation_space, agent.action_space),
        "custom_model": agent._custom_model is not None,
        "seed": agent.seed,
        "settings": {k: checkpoint.encode_setting(v) for k, v in agent._config.to_dict().items()},
        "loop": agent.loop,
        "replay_left_out": not replay and hasattr(agent, "_memory"),
        "history": history,
        "best": best_header,
    }
    groups = {"state": agent._stored_state(replay), "history": history_arrays, "best": best_arrays}
    groups["wrappers"] = agent._task.statistics()
    return header, {f"{g}/{path}": x for g, group in groups.items() for path, x in group.items()}


def keep_as_best(agent: "Agent") -> None:
    with agent._lock:
        header, arrays = snapshot(agent, replay=False, best=False)
        agent._best = header, {path: np.asarray(x).copy() for path, x in arrays.items()}


def save(agent: "Agent", path: str | os.PathLike[str], replay: bool) -> None:
    with agent._lock:
        checkpoint.write(path, *snapshot(agent, replay))


def restore(agent: "Agent", header: dict[str, Any], arrays: Arrays) -> None:
    """Put a snapshot into a newly built agent. A memory that holds steps already keeps them."""
    # Only tensor environments keep their episodes in the snapshot.
    carries_on = header["loop"] == agent.loop == "compiled"
    replay = not header["replay_left_out"] and not agent._holds_replay()
    skipped = ["loop/"] * (not carries_on) + ["memory/"] * (not replay)
    stored, wanted = (
        {path: value for path, value in found.items() if not path.startswith(tuple(skipped))}
        for found in (_under("state/", arrays), agent._stored_state(replay))
    )
    for path in sorted(stored.keys() | wanted.keys(), key=lambda p: not p.startswith("network/")):
        old, new = (tuple(x[path].shape) if path in x else "absent" for x in (stored, wanted))
        if old != new:
            raise ValueError(
                f"The saved agent does not fit this model, class or environment: {path} is {old} "
                f"in the file and {new} here. Pass the ones that it was trained with."
            )
    with tf.device(agent.device):
        # A replay file counts as empty until `newest` is written.
        for path in sorted(wanted, key=lambda path: path.endswith("/newest")):
            _copy(stored[path], wanted[path])
    agent.history._restore(header["history"], _under("history/", arrays))
    agent._task.adopt(_under("wrappers/", arrays))
    if header.get("best"):
        agent._best = header["best"], _under("best/", arrays)
    if not carries_on:
        agent._restart_episodes()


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
