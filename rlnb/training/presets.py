"""Fills in the settings that the user left out, from `data/presets.toml`."""

import functools
import tomllib
from typing import Any

import numpy as np
from gymnasium.spaces import Box

import rlnb
from rlnb.adapters.task import Task
from rlnb.backend.data import DATA
from rlnb.backend.frameworks import keras
from rlnb.envs.spaces import bounds, has_image, parts_of, picture_axes
from rlnb.maths.schedules import linear
from rlnb.memory.replay import ReplayMemory
from rlnb.memory.storage import Storage
from rlnb.records.settings import decode_settings

_LINKS = "same_as", "with_lstm", "if_small"


@functools.cache
def _presets() -> dict[str, Any]:
    return tomllib.loads((DATA / "presets.toml").read_text(encoding="utf-8"))


def complete(cls: Any, task: Task, given: dict[str, Any], own_model: bool = False) -> Any:
    """The settings for an agent of this class: those given, then its preset, then the defaults."""
    given, values = dict(given), cls.Settings().to_dict()
    given = global_precision() | given
    if task.n_envs is not None:
        given.setdefault("n_envs", task.n_envs)
        if task.is_vector and given["n_envs"] != task.n_envs:
            raise ValueError(
                f"n_envs is {given['n_envs']}, but the vector environment holds {task.n_envs}: "
                "leave n_envs out."
            )
    own = {}
    if isinstance(memory := given.get("memory"), ReplayMemory):
        own = Storage.of(memory).layout.settings()
    tuned = tuned_for(cls, task, values | given, own_model)
    if cls.presets:
        # A default that the user has changed, in a subclass or a copy, counts as given.
        usual = getattr(rlnb, cls.presets).Settings().to_dict()
        given = {k: x for k, x in values.items() if x != usual.get(k, x) and k not in own} | given
        tuned = _fitted(usual | tuned, own | given, task)
    chosen = {name: x for name, x in (tuned | own).items() if name in values}
    config = cls.Settings(**chosen | given)
    return config.with_curves_placed(stretching="budget" not in given)


def global_precision() -> dict[str, str]:
    """Keras's global policy as a setting, if the user has changed it."""
    return {} if (name := keras.config.dtype_policy().name) == "float32" else {"precision": name}


def _fitted(values: dict[str, Any], given: dict[str, Any], task: Task) -> dict[str, Any]:
    """A preset, adjusted to the settings that were given."""
    n_envs = given.get("n_envs", values["n_envs"])
    if "train_freq" in values:  # keep the updates for each step
        values["train_freq"] = max(1, values["train_freq"] * values["n_envs"] // n_envs)
    # With fewer environments, keep the steps in each update. GA3C's min_batch_size does so itself.
    if "gae_lambda" in values and "min_batch_size" not in values:
        values["n_steps"] *= max(1, values["n_envs"] // n_envs)
        if "batch_size" in values:
            steps = given.get("n_steps", values["n_steps"]) * n_envs
            values["batch_size"] = min(values["batch_size"], steps)
    if "buffer_size" in values:
        values["batch_size"] = min(values["batch_size"], max(64, given.get("buffer_size", 10**9)))
    if given.get("architecture") == "navigator" != values.get("architecture"):
        values |= {"recurrent": (64, 256), "history_sizes": (1, 1, 1)}
    elif given.get("architecture") == "chain":
        values["depth_coef"] = 0.0
    # Where Python steps the task, a table's update takes far longer than a step: share it out.
    return values | {"n_envs": 16} if "rate_decay" in values and not task.tensor_env else values


def tuned_for(cls: Any, task: Task, settings: dict[str, Any], own_model: bool) -> dict[str, Any]:
    """The task's preset. For a user's task that has none, what suits its spaces and the budget."""
    values = preset(cls.presets, task, bool(settings.get("recurrent")))
    if values or task.is_built_in or settings.get("conventions") == 1:
        return values
    values = dict(_presets().get(cls.presets, {}).get("any_task", {}))
    discrete, ours = values.pop("if_discrete", {}), values.pop("if_default_model", {})
    boxes = [part for _, part in parts_of(task.observation_space) if isinstance(part, Box)]
    values |= ({} if boxes else discrete) | ({} if own_model else ours)
    ends = np.concatenate([[0], *(x.ravel() for box in boxes for x in bounds(box))])
    if np.abs(ends[np.isfinite(ends)]).max() > values.pop("normalize_beyond", np.inf):
        values["normalize_observations"] = True
    if settings.get("batch_size", 0) > getattr(cls.Settings, "batch_size", 0):
        values.pop("n_steps", None)  # a shorter rollout might not hold one
    for name, value in values.items():
        if isinstance(value, dict):
            steps = max(1, value["of_budget"] * settings.get("budget", cls.Settings.budget))
            values[name] = linear(value["start"], value["end"], steps)
    return values


def preset(algorithm: str | None, task: Task, recurrent: bool) -> dict[str, Any]:
    """The settings tuned for this task, on top of those for its kind of task."""
    tables = _presets().get(algorithm or "", {})
    own = tables.get(task.id) or tables.get(task.preset, {})
    if recurrent and "with_lstm" in own:
        own = tables[own["with_lstm"]]
    pictures = tables.get("pictures", {}) if has_image(task.observation_space) else {}
    atari = _presets()["atari"] if task.is_atari else {}
    values = pictures | atari | _with_base(own, tables)
    parts = [(part, picture_axes(part)) for _, part in parts_of(task.observation_space)]
    if max(part.shape[axes[0]] if axes else 0 for part, axes in parts) < 48:
        values |= values.get("if_small", {})
    return decode_settings({k: v for k, v in values.items() if k not in _LINKS}, {})


def _with_base(table: dict[str, Any], siblings: dict[str, Any]) -> dict[str, Any]:
    """A table, on top of the one that it names: another of its algorithm's, or a shared one."""
    if (name := table.get("same_as")) is None:
        return table
    base = _presets().get(name) or siblings[name]
    return _with_base(base, siblings) | table
