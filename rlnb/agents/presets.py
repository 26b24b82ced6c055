"""Fills in the settings that the user left out, from `data/presets.toml`."""

import functools
import tomllib
from typing import Any

from rlnb.envs.spaces import has_image
from rlnb.envs.task import Task
from rlnb.records.checkpoint import decode_settings
from rlnb.runtime.data import DATA

_LINKS = "same_as", "with_lstm"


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
    values = pictures | atari | tables.get(own.get("same_as"), {}) | own
    return decode_settings({k: v for k, v in values.items() if k not in _LINKS}, {})
