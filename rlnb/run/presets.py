"""Fills in the settings that the user left out, from `data/presets.toml`."""

import functools
import tomllib
from typing import Any

import rlnb
from rlnb.envs.spaces import has_image, parts_of, picture_axes
from rlnb.envs.task import Task
from rlnb.memory.replay import ReplayMemory
from rlnb.memory.storage import Storage
from rlnb.records.settings import decode_settings
from rlnb.runtime.data import DATA

_LINKS = "same_as", "with_lstm", "if_small"


@functools.cache
def _presets() -> dict[str, Any]:
    return tomllib.loads((DATA / "presets.toml").read_text(encoding="utf-8"))


def complete(cls: Any, task: Task, given: dict[str, Any]) -> Any:
    """The settings for an agent of this class: those given, then its preset, then the defaults."""
    given, values = dict(given), cls.Settings().to_dict()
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
    tuned = preset(cls.presets, task, bool((values | given).get("recurrent")))
    if cls.presets:
        # A default that the user has changed, in a subclass or a copy, counts as given.
        usual = getattr(rlnb, cls.presets).Settings().to_dict()
        given = {k: x for k, x in values.items() if x != usual.get(k, x) and k not in own} | given
        tuned = _fitted(usual | tuned, own | given, task)
    chosen = {name: x for name, x in (tuned | own).items() if name in values}
    return cls.Settings(**chosen | given)


def _fitted(values: dict[str, Any], given: dict[str, Any], task: Task) -> dict[str, Any]:
    """A preset, adjusted to the settings that were given."""
    n_envs = given.get("n_envs", values["n_envs"])
    if "train_freq" in values:  # keep the updates for each step
        values["train_freq"] = max(1, values["train_freq"] * values["n_envs"] // n_envs)
    if "gae_lambda" in values:  # with fewer environments, keep the steps in each update
        values["n_steps"] *= max(1, values["n_envs"] // n_envs)
        if "batch_size" in values:
            steps = given.get("n_steps", values["n_steps"]) * n_envs
            values["batch_size"] = min(values["batch_size"], steps)
    if given.get("architecture") == "navigator" != values.get("architecture"):
        values |= {"recurrent": (64, 256), "history_sizes": (1, 1, 1)}
    elif given.get("architecture") == "chain":
        values["depth_coef"] = 0.0
    # Where Python steps the task, a table's update takes far longer than a step: share it out.
    return values | {"n_envs": 16} if "rate_decay" in values and not task.tensor_env else values


def preset(algorithm: str | None, task: Task, recurrent: bool) -> dict[str, Any]:
    """The settings tuned for this task, on top of those for its kind of task."""
    tables = _presets().get(algorithm or "", {})
    own = tables.get(task.preset, {})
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
