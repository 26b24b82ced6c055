"""Fills in the settings that the user left out, from `data/presets.toml`."""

import functools
import tomllib
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

import rlnb
from rlnb.adapters.task import Task
from rlnb.backend.data import DATA
from rlnb.backend.frameworks import keras
from rlnb.envs.spaces import bounds, has_image, parts_of, picture_axes
from rlnb.maths.keras_optimizers import with_what_it_brings
from rlnb.maths.schedules import linear
from rlnb.memory.replay import ReplayMemory
from rlnb.memory.storage import Storage
from rlnb.parts.settings import Values
from rlnb.records.settings import decode_settings

_LINKS = "same_as", "with_lstm", "if_small"
_SMALL_PICTURE = 48  # pixels high


@functools.cache
def _presets() -> dict[str, Any]:
    return tomllib.loads((DATA / "presets.toml").read_text(encoding="utf-8"))


def algorithms_of(cls: Any) -> list[Any]:
    """The built-in algorithm that this class names in `presets`, if any, and then the class.

    A class need not inherit from the algorithm that it names. It still gets what that one's
    `Settings` say about presets and probes, unless its own say otherwise.
    """
    return [getattr(rlnb, cls.presets), cls] if cls.presets else [cls]


def complete(cls: Any, task: Task, given: Values, own_model: bool = False) -> Any:
    """The settings for an agent of this class: those given, then its preset, then the defaults."""
    defaults = cls.Settings().to_dict()
    given = global_precision() | with_what_it_brings(given)
    if task.n_envs is not None:
        given.setdefault("n_envs", task.n_envs)
        if task.is_vector and given["n_envs"] != task.n_envs:
            raise ValueError(
                f"n_envs is {given['n_envs']}, but the vector environment holds {task.n_envs}: "
                "leave n_envs out."
            )
    memory = given.get("memory")
    of_memory = Storage.of(memory).layout.settings() if isinstance(memory, ReplayMemory) else {}

    tuned = tuned_for(cls, task, defaults | given, own_model)
    if cls.presets:
        usual = getattr(rlnb, cls.presets).Settings().to_dict()
        # A default that the user has changed, in a subclass or a copy, counts as given.
        for name, default in defaults.items():
            if default != usual.get(name, default) and name not in of_memory:
                given.setdefault(name, default)
        tuned = _adapted(cls, defaults | usual | tuned, of_memory | given, task)

    chosen = {name: x for name, x in (tuned | of_memory).items() if name in defaults}
    config = cls.Settings(**chosen | given)
    return config.with_curves_placed(stretching="budget" not in given)


def _adapted(cls: Any, preset: Values, given: Values, task: Task) -> Values:
    """The preset, with the changes that the algorithm makes to suit the given settings."""
    python_task = task.tensor_env is None
    changes: Values = {}
    for algorithm in algorithms_of(cls):
        changes |= algorithm.Settings.adapt_preset(preset, given, python_task)
    for name in changes.keys() - preset.keys():
        raise TypeError(f"{cls.__name__}'s adapt_preset gives {name!r}, which is not a setting.")
    return preset | changes


def global_precision() -> dict[str, str]:
    """Keras's global policy as a setting, if the user has changed it."""
    name = keras.config.dtype_policy().name
    return {} if name == "float32" else {"precision": name}


def tuned_for(cls: Any, task: Task, settings: Values, own_model: bool) -> Values:
    """The task's preset. For a user's task that has none, what suits its spaces and the budget."""
    values = preset(cls.presets, task, bool(settings.get("recurrent")))
    if values or task.is_built_in or not settings.get("adapt_to_task", True):
        return values
    return _for_any_task(cls, task, settings, own_model)


def _for_any_task(cls: Any, task: Task, settings: Values, own_model: bool) -> Values:
    """The algorithm's `any_task` table, with its conditions worked out."""
    values = dict(_presets().get(cls.presets, {}).get("any_task", {}))
    boxes = [part for _, part in parts_of(task.observation_space) if isinstance(part, Box)]
    if_discrete = values.pop("if_discrete", {})
    if_default_model = values.pop("if_default_model", {})
    if not boxes:
        values |= if_discrete
    if not own_model:
        values |= if_default_model

    ends = np.concatenate([[0], *(x.ravel() for box in boxes for x in bounds(box))])
    if np.abs(ends[np.isfinite(ends)]).max() > values.pop("normalize_beyond", np.inf):
        values["normalize_observations"] = True
    for name, raised in values.pop("unless_raised", {}).items():
        if settings.get(raised, 0) > getattr(cls.Settings, raised, 0):
            values.pop(name, None)

    budget = settings.get("budget", cls.Settings.budget)
    for name, value in values.items():
        if isinstance(value, dict):
            steps = max(1, value["of_budget"] * budget)
            values[name] = linear(value["start"], value["end"], steps)
    return values


def preset(algorithm: str | None, task: Task, recurrent: bool) -> Values:
    """The settings tuned for this task, on top of those for its kind of task."""
    tables = _presets().get(algorithm or "", {})
    own = tables.get(task.id) or tables.get(task.preset, {})
    if recurrent and "with_lstm" in own:
        own = tables[own["with_lstm"]]
    pictures = tables.get("pictures", {}) if has_image(task.observation_space) else {}
    atari = _presets()["atari"] if task.is_atari else {}
    game = _presets()["game"] | _with_base(tables.get("game", {}), tables) if task.is_game else {}
    values = pictures | atari | game | _with_base(own, tables)
    if _tallest_picture(task.observation_space) < _SMALL_PICTURE:
        values |= values.get("if_small", {})
    return decode_settings({k: v for k, v in values.items() if k not in _LINKS}, {})


def _tallest_picture(space: Space) -> int:
    """The height of the tallest picture in the space, or 0 if it has none."""
    heights = [0]
    for _, part in parts_of(space):
        if axes := picture_axes(part):
            heights.append(part.shape[axes[0]])
    return max(heights)


def _with_base(table: dict[str, Any], siblings: dict[str, Any]) -> dict[str, Any]:
    """A table, on top of the one that it names: another of its algorithm's, or a shared one."""
    name = table.get("same_as")
    if name is None:
        return table
    base = _presets().get(name) or siblings[name]
    return _with_base(base, siblings) | table
