"""Fills in the settings that the user left out, from `data/presets.toml`."""

import functools
import tomllib
from typing import Any

from rlnb.envs.spaces import has_image, parts_of, picture_axes
from rlnb.envs.task import Task
from rlnb.records.checkpoint import decode_settings
from rlnb.runtime.data import DATA

_LINKS = "same_as", "with_lstm", "if_small"


@functools.cache
def _presets() -> dict[str, Any]:
    return tomllib.loads((DATA / "presets.toml").read_text(encoding="utf-8"))


def preset(algorithm: str, task: Task, recurrent: bool) -> dict[str, Any]:
    """The settings tuned for this task, on top of those for its kind of task."""
    tables = _presets().get(algorithm, {})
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
