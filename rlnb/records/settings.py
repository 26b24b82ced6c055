"""Settings as plain data, for checkpoints and presets."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from rlnb.maths.optimizers import OPTIMIZERS
from rlnb.maths.schedules import Curve, KerasSchedule, Linear, linear

# Settings that are objects are stored as {"kind": ..., and their fields}.
_KINDS: dict[str, Any] = {"linear": Linear, "curve": Curve, "keras": KerasSchedule, **OPTIMIZERS}


def encode_setting(value: Any) -> Any:
    """A setting as plain data. Of the user's own object, only the name is kept."""
    if isinstance(value, float | int | str | tuple | None):
        return value
    if isinstance(value, KerasSchedule) and value.own is not None:
        return {"kind": "custom", "class": value.name}
    for kind, cls in _KINDS.items():
        if type(value) is cls:
            return {"kind": kind, **dataclasses.asdict(value)}
    return {"kind": "custom", "class": getattr(value, "__name__", type(value).__name__)}


def decode_settings(values: Mapping[str, Any], supplied: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse. The user's own objects have to be among the `supplied` settings."""
    return {name: _decode_setting(name, value, supplied) for name, value in values.items()}


def _decode_setting(name: str, value: Any, supplied: Mapping[str, Any]) -> Any:
    if not isinstance(value, dict):
        return value
    fields: Any = {key: tuple(x) if isinstance(x, list) else x for key, x in value.items()}
    kind = fields.pop("kind")
    if kind == "custom" and name in supplied:
        return supplied[name]
    if kind == "custom":
        raise ValueError(f"This agent used its own {fields['class']}: pass it to load as {name}=.")
    return linear(**fields) if kind == "linear" else _KINDS[kind](**fields)
