"""An agent's whole state as plain data and arrays, and back. Forks and checkpoints both use it."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from rlnb.envs.spaces import layout
from rlnb.records import checkpoint
from rlnb.runtime.backend import tf
from rlnb.runtime.state import variables_of

if TYPE_CHECKING:
    from rlnb.agents.agent import Agent

Arrays = dict[str, Any]


def snapshot(agent: "Agent", replay: bool) -> tuple[dict[str, Any], Arrays]:
    """The header and the arrays. The variables are not copied, so hold the agent's lock."""
    history, history_arrays = agent.history._export()
    variables = _stored_variables(agent)
    left_out = [] if replay else [path for path in variables if path.startswith("memory/")]
    header = {
        "algorithm": agent._name,
        "class": None if type(agent).__module__.startswith("rlnb.") else type(agent).__name__,
        "env": {"id": agent._task.id, "name": agent._task.name},
        "spaces": layout(agent.observation_space, agent.action_space),
        "custom_model": agent._custom_model is not None,
        "seed": agent.seed,
        "settings": {k: checkpoint.encode_setting(v) for k, v in agent._config.to_dict().items()},
        "loop": agent.loop,
        "replay_left_out": bool(left_out),
        "history": history,
    }
    arrays = {f"state/{path}": v for path, v in variables.items() if path not in left_out}
    return header, arrays | {f"history/{name}": array for name, array in history_arrays.items()}


def save(agent: "Agent", path: str | os.PathLike[str], replay: bool) -> None:
    with agent._lock:
        checkpoint.write(path, *snapshot(agent, replay))


def restore(agent: "Agent", header: dict[str, Any], arrays: Arrays) -> None:
    """Put a snapshot into a newly built agent."""
    # Only tensor environments keep their episodes in the snapshot.
    carries_on = header["loop"] == agent.loop == "compiled"
    skipped = ["loop/"] * (not carries_on) + ["memory/"] * header["replay_left_out"]
    stored, wanted = (
        {path: value for path, value in found.items() if not path.startswith(tuple(skipped))}
        for found in (_under("state/", arrays), _stored_variables(agent))
    )
    for path in sorted(stored.keys() | wanted.keys(), key=lambda p: not p.startswith("network/")):
        old, new = (tuple(x[path].shape) if path in x else "absent" for x in (stored, wanted))
        if old != new:
            raise ValueError(
                f"The saved agent does not fit this model, class or environment: {path} is {old} "
                f"in the file and {new} here. Pass the ones that it was trained with."
            )
    with tf.device(agent.device):
        for path, variable in wanted.items():
            value = stored[path]
            # A copy, so that compiled code can go on updating both variables in place.
            variable.assign(
                value if isinstance(value, np.ndarray) else tf.raw_ops.DeepCopy(x=value)
            )
    agent.history._restore(header["history"], _under("history/", arrays))
    if not carries_on:
        agent._restart_episodes()


def _stored_variables(agent: "Agent") -> dict[str, tf.Variable]:
    # The table of scalars follows from the settings, and a later release may have more of them.
    return {path: v for path, v in variables_of(agent).items() if v is not agent._clock.scalars}


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
