"""`load`: rebuilds an agent from a checkpoint, without importing or running anything it names."""

import functools
import importlib
import inspect
import json
import os
import pkgutil
import re
from pathlib import Path
from typing import Any

import gymnasium as gym

import rlnb
from rlnb import algorithms
from rlnb.adapters.atari import is_atari
from rlnb.adapters.making import plain_id
from rlnb.adapters.task import Task
from rlnb.backend.devices import choose_device
from rlnb.core import Agent
from rlnb.envs.gridworld import Gridworld
from rlnb.envs.no_task import Data
from rlnb.envs.spaces import layout
from rlnb.maths.keras_optimizers import with_what_it_brings
from rlnb.parts import model_state
from rlnb.parts.reward_weights import spelt_out
from rlnb.records import checkpoint
from rlnb.records.families import FAMILY
from rlnb.records.save_dir import newest_checkpoint
from rlnb.records.settings import decode_settings, encode_setting
from rlnb.training import migrations, resuming
from rlnb.training.attributes import restore_plain_attributes
from rlnb.training.owner import EnvSource
from rlnb.training.run import Run
from rlnb.training.saving import restore


def _built_in_algorithms() -> dict[str, Any]:
    """The agents in `algorithms/`, by name and in alphabetical order."""
    found = {}
    for file in pkgutil.iter_modules(algorithms.__path__):
        module = importlib.import_module(f"{algorithms.__name__}.{file.name}")
        for name, cls in inspect.getmembers(module, inspect.isclass):
            if issubclass(cls, Agent) and cls.__module__ == module.__name__:
                found[name] = cls
    return {name: found[name] for name in sorted(found, key=str.lower)}


ALGORITHMS = _built_in_algorithms()
_RAW_FRAMES = re.compile(r"uint8\[\d+, 160")  # an Atari screen, in a checkpoint's spaces


def load(
    path: str | os.PathLike[str],
    *,
    env: Any = None,
    cls: type[Agent] | None = None,
    model: Any = None,
    eval_env: Any = None,
    **settings: Any,
) -> Any:
    """The agent in a file written by `agent.save`, ready to go on learning.

    Given a `save_dir`, it takes the newest checkpoint there.
    A file holds no code. If the agent had your own environment, test environment, class, model or
    optimiser class, pass it again: the error says which. `settings` replace the saved ones, as in
    `fork`.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        path = newest_checkpoint(path)
    header, arrays = checkpoint.read(path)
    try:
        header, arrays = migrations.upgraded(header, arrays)
        _check_class(header, cls)
        env, eval_env = _tasks(header, env, eval_env)
        _require_code(header, cls, env, eval_env, model)
        cls = cls or ALGORITHMS[header["algorithm"]]
        supplied = with_what_it_brings(settings)
        saved = decode_settings(header["settings"], supplied)
        if not _has_saved_optimizer(supplied, header):  # or else the saved rate stands
            settings = supplied
        seed, spaces = header["seed"], header["spaces"]
        model = migrations.model_as_trained(model, header)
    except (KeyError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: its header lacks {error}.") from error
    # A setting that is newer than the file takes its default, not what a preset now says.
    saved = cls.Settings().to_dict() | saved
    settings = spelt_out(settings)  # or the saved weights would win over those in reward_terms
    terms = tuple(saved["reward_terms"])
    if settings.get("reward_terms", terms) != terms:
        raise ValueError(
            f"The saved agent's reward_terms are {[*terms]}. Their weights can change, but for "
            "other terms, make a new agent."
        )
    try:
        choose_device(settings.get("device", saved["device"]))
    except ValueError:  # saved on a machine with other devices
        saved["device"] = "auto"

    saved = _for_this_task(saved, env, header["env"]["name"])
    here = dict(saved)
    if saved.get("replay_path") and "replay_path" not in settings:
        here["replay_path"] = None
        if not isinstance(saved.get("memory"), rlnb.ReplayMemory):
            here["replay_path"] = resuming.replay_file(header, path)

    extras = {k: v for k, v in {"model": model, "eval_env": eval_env}.items() if v is not None}
    agent = cls(env, seed=seed, **extras, **here | settings)
    try:
        found = layout(agent.observation_space, agent.action_space)
        if found != spaces:
            raise ValueError(f"The saved agent is for the spaces {spaces}, but env has {found}.")
        run = Run.of(agent)
        header, arrays = migrations.completed(run, header, arrays)
        restore(run, header, arrays)
        restore_plain_attributes(agent, header.get("attributes", {}), unless_in=settings)
        model_state.check_outputs(run.context, header)
    except BaseException:
        agent.close()
        raise
    run.note_changes(agent.config.replace(**saved))
    resuming.take_up(run, header, path)
    return agent


def _has_saved_optimizer(settings: dict[str, Any], header: dict[str, Any]) -> bool:
    """Whether the optimiser among the settings is the one that the saved agent was given."""
    given = encode_setting(settings.get("optimizer"))
    return bool(json.loads(json.dumps(given)) == header["settings"].get("optimizer"))


def _for_this_task(saved: dict[str, Any], env: EnvSource, saved_name: str) -> dict[str, Any]:
    """The settings. If `env` is another task than the saved one, it keeps its own parameters."""
    others = {name: value for name, value in saved.items() if not name.startswith(FAMILY)}
    return saved if len(others) == len(saved) or Task(env).name == saved_name else others


def _check_class(header: dict[str, Any], cls: Any) -> None:
    name, own_class = header["algorithm"], header["class"]
    if name not in ALGORITHMS and not own_class:
        raise ValueError(f"This rlnb has no algorithm {name!r}: upgrade it.")
    is_agent = isinstance(cls, type) and issubclass(cls, Agent)
    if cls is not None and not (is_agent and cls.presets == name):
        raise TypeError(f"The file holds a {name or own_class}, and cls={cls!r} is not one.")


def _tasks(header: dict[str, Any], env: Any, eval_env: Any) -> tuple[Any, Any]:
    """Those that were given, or else those that the file can make."""
    if env is None:
        env = _task(header["env"])
    if eval_env is None and header["eval_env"]:
        eval_env = _task(header["eval_env"])
    if isinstance(env, str) and _RAW_FRAMES.match(header["spaces"]) and is_atari(plain_id(env)):
        env = functools.partial(gym.make, env)  # it was trained without the preprocessing
    return env, eval_env


def _task(described: dict[str, Any]) -> Any:
    """None if it takes the user's code to make it."""
    if "data" in described:
        return Data.from_data(described["data"])
    if "gridworld" in described:
        return Gridworld(**described["gridworld"])
    # Gymnasium would import the module in an id such as "module:Task-v0".
    env_id = described["id"] or ":"
    is_known = ":" not in env_id and (plain_id(env_id) in gym.registry or is_atari(env_id))
    return env_id if is_known else None


def _require_code(header: dict[str, Any], cls: Any, env: Any, eval_env: Any, model: Any) -> None:
    needed = []
    if header["class"] and cls is None:
        needed.append(f"cls= (your class {header['class']})")
    if header["custom_model"] and model is None:
        needed.append("model= (your Keras model, or the function that builds it)")
    if env is None:
        needed.append(f"env= (the environment {header['env']['name']})")
    if header["eval_env"] and eval_env is None:
        needed.append(f"eval_env= (the test environment {header['eval_env']['name']})")
    if needed:
        raise ValueError(f"A checkpoint holds no code, so load() needs {' and '.join(needed)}.")
