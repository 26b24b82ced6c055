"""Fills in the settings that the user left out, from `data/presets.toml`."""

import functools
import tomllib
from pathlib import Path
from typing import Any

from rlnb.envs.spaces import has_image
from rlnb.envs.task import Task
from rlnb.records.checkpoint import decode_setting

# An installed wheel has the data inside the package; a checkout has it beside.
_PACKAGE = Path(__file__).parent.parent
DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent / "data"


@functools.cache
def _presets() -> dict[str, Any]:
    return tomllib.loads((DATA / "presets.toml").read_text(encoding="utf-8"))


def preset(algorithm: str, task: Task, recurrent: bool) -> dict[str, Any]:
    """The settings tuned for this task, on top of those for its kind of task."""
    tables = _presets().get(algorithm, {})
    own = tables.get(task.name, {})
    if recurrent and "with_lstm" in own:
        own = tables[own["with_lstm"]]
    values = (tables.get("pictures", {}) if has_image(task.observation_space) else {}) | own
    return {k: decode_setting(k, v, {}) for k, v in values.items() if k != "with_lstm"}
