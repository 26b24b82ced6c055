"""New agents from an old one: a copy of it as it is, as it was at its best, or untrained.

Also the same agent in a new task.
"""

import copy
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlnb.agents import fitting, saving
from rlnb.loops.settings import Settings
from rlnb.models.custom import private_copy
from rlnb.models.encoding import encoded_zeros
from rlnb.records.checkpoint import decode_settings
from rlnb.runtime.backend import keras, tf
from rlnb.runtime.fingerprint import fingerprint
from rlnb.runtime.interrupts import deferred_interrupt
from rlnb.runtime.state import clone, variables_of

if TYPE_CHECKING:
    from rlnb.agents.agent import Agent

_FOLDERS = "save_dir", "tensorboard_log"


def fork(agent: "Agent", settings: dict[str, Any]) -> Any:
    with agent._lock:
        twin = agent._twin(agent._changed_config(settings, forking=True))
        saving.restore(twin, *saving.snapshot(agent, replay=True))
        twin._note_changes(agent._config)
        return twin


def best(agent: "Agent") -> Any:
    with agent._lock:
        if agent._best is None:
            raise ValueError("No evaluation has been made in training: set eval_every.")
        then = decode_settings(agent._best[0]["settings"], agent._config.to_dict())
        here = {name: getattr(agent._config, name) for name in (*_FOLDERS, "device")}
        twin = agent._twin(agent._config.replace(**then | here))
        saving.restore(twin, *agent._best)
        return twin


def reset(agent: "Agent") -> "Agent":
    """Make the agent untrained again, with its present settings. Returns it as it was."""
    with agent._lock:
        fresh, old = agent._twin(agent._config, agent._lock), copy.copy(agent)
        vars(agent).update(vars(fresh))
        old.close()
        return old


def move(agent: "Agent", env: Any, eval_env: Any) -> None:
    """Give the agent another task. If that cannot be done, it keeps the one it has."""
    with agent._lock, deferred_interrupt():
        if agent._learning or agent._closed:
            raise RuntimeError(
                "set_env needs an agent that is open and not learning at the moment."
            )
        old, limit = copy.copy(agent), agent._config.max_episode_steps
        task = old._task.sibling(env, limit)
        fitting.examine(task, seeded=False, scaled=True)
        if (task.has_mask, task.has_gaps) != (old._task.has_mask, old._task.has_gaps):
            raise ValueError(
                f"{task.name} must give action masks, and reset, as {old._task.name} does."
            )
        if task.is_vector and task.n_envs != agent._config.n_envs:
            raise ValueError(
                f"The agent runs {agent._config.n_envs} environments, not {task.n_envs}."
            )
        try:
            agent._task = task
            agent._eval_task = None if eval_env is None else task.sibling(eval_env)
            agent._check_task()
            task.wanted = agent._wanted_info() or None
            if fingerprint(task.wanted) != fingerprint(old._task.wanted):
                raise ValueError(f"{task.name} must give the same info as {old._task.name} does.")
            with tf.device(agent.device):
                agent._loop = agent._make_loop()
        except BaseException:
            vars(agent).update(vars(old))
            raise
        old._loop.close()
        agent.observation_space, agent.action_space = task.observation_space, task.action_space
        agent._programs, agent._best = {}, None
        agent._restart_episodes()
        agent.history._record_change(agent.steps, "env", old._task.name, task.name)


def untrained_twin(agent: "Agent", config: Settings, lock: Any, build: Any) -> Any:
    """An agent of the same class, task and model, which shares no file with this one.

    `build` is the base class's constructor: a subclass's own may take other arguments.
    """
    for name in _FOLDERS:
        if (folder := getattr(config, name)) and folder == getattr(agent._config, name):
            config = config.replace(**{name: Path(folder, f"fork-{secrets.token_hex(3)}")})
    twin = object.__new__(type(agent))
    twin._lock = lock
    build(
        twin,
        agent._task.for_a_fork(config.max_episode_steps),
        seed=agent.seed,
        model=_untrained_model(agent),
        eval_env=agent._eval_task and agent._eval_task.source,
        **config.to_dict(),
    )
    with tf.device(twin.device):
        for name, value in agent._users_attributes().items():
            vars(twin)[name] = _copied(value)
    return twin


def _untrained_model(agent: "Agent") -> keras.Model | None:
    """The user's model, with the weights that it came with."""
    if agent._custom_model is None:
        return None
    model = private_copy(agent._custom_model, encoded_zeros(agent._window.space, 2))
    model.set_weights(agent._first_weights)
    return model


def _copied(value: Any) -> Any:
    """A subclass's own attribute for a fork: a copy, unless it is something like an open file."""
    if type(value) in (dict, list, tuple) and variables_of(value):
        if isinstance(value, dict):
            return {key: _copied(part) for key, part in value.items()}
        return type(value)(map(_copied, value))
    if variables_of(value):
        return clone(value)
    try:
        return copy.deepcopy(value)
    except TypeError:
        return value
