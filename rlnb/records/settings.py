"""Settings as plain data, for checkpoints and presets."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from rlnb.maths.keras_optimizers import KerasOptimizer, Recipe, keras_class
from rlnb.maths.optimizers import OPTIMIZERS
from rlnb.maths.schedules import Curve, KerasSchedule, Linear, linear

# Settings that are objects are stored as {"kind": ..., and their fields}.
_KINDS: dict[str, Any] = {"linear": Linear, "curve": Curve, "keras": KerasSchedule, **OPTIMIZERS}
_KERAS_OPTIMIZER = "keras_optimizer"


def encode_setting(value: Any) -> Any:
    """A setting as plain data. Of the user's own object, only the name is kept."""
    if isinstance(value, float | int | str | tuple | None):
        return value
    if isinstance(value, KerasSchedule) and value.own is not None:
        return {"kind": "custom", "class": value.name}
    if isinstance(value, KerasOptimizer):
        recipe = _encode_recipe(value.recipe) if value.is_storable() else None
        described = {"class": value.recipe.maker.__name__, "rule": value.rule, "recipe": recipe}
        return {"kind": _KERAS_OPTIMIZER, **described, "rate": encode_setting(value.rate)}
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
    if kind == _KERAS_OPTIMIZER and fields["recipe"] is not None:
        rate = fields["rate"]
        rate = None if _is_custom(rate) else _decode_setting("learning_rate", rate, {})
        return KerasOptimizer.from_recipe(_decode_recipe(fields["recipe"]), rate)
    if kind == _KERAS_OPTIMIZER:
        kind = "custom"
    if kind == "custom" and name in supplied:
        return supplied[name]
    if kind == "custom":
        raise ValueError(f"This agent used its own {fields['class']}: pass it to load as {name}=.")
    return linear(**fields) if kind == "linear" else _KINDS[kind](**fields)


def keras_rule(optimizer: Any) -> str | None:
    """Of an encoded `optimizer` setting: what decides its variables, if it is a Keras one."""
    return optimizer.get("rule") if isinstance(optimizer, dict) else None


def _is_custom(value: Any) -> bool:
    return isinstance(value, dict) and value["kind"] == "custom"


def _encode_recipe(value: Any) -> Any:
    """One of Keras's own optimisers, or one of its arguments."""
    if isinstance(value, dict):
        return {"items": {key: _encode_recipe(x) for key, x in value.items()}}
    if not isinstance(value, Recipe):
        return value
    return {
        "class": value.maker.__name__,
        "arguments": _encode_recipe(value.arguments),
        "rate": encode_setting(value.rate),
        "undecayed": value.undecayed,
    }


def _decode_recipe(value: Any) -> Any:
    """Keras's own `deserialize` would import the modules that a file names."""
    if not isinstance(value, dict):
        return value
    if "items" in value:
        return {key: _decode_recipe(x) for key, x in value["items"].items()}
    if (cls := keras_class(value["class"])) is None:
        raise ValueError(f"This Keras has no optimiser {value['class']!r}.")
    rate = _decode_setting("learning_rate", value["rate"], {})
    return Recipe(cls, _decode_recipe(value["arguments"]), None, rate, value["undecayed"])
