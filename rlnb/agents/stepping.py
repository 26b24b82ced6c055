"""`step`: one real iteration, and the record of what it computed."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rlnb.agents import training
from rlnb.records.step import Step
from rlnb.runtime.backend import Nest
from rlnb.views.progress import Monitor

if TYPE_CHECKING:
    from rlnb.agents.agent import Agent

_MATHS = "td_target", "advantages", "policy_loss", "loss"


def step(agent: "Agent", monitor: Monitor | None = None) -> Step:
    records: list[Step] = []

    def keep(first_step: int, seen: Nest) -> None:
        records.append(agent._step_record(seen, _common_fields(agent, first_step, seen)))

    for _ in training.iterate(agent, 1, None, None, lambda: monitor or Monitor(), keep):
        pass
    return records[-1]


def _common_fields(agent: "Agent", first_step: int, seen: Nest) -> dict[str, Any]:
    figures = {name: float(value) for name, value in seen["figures"].items()}
    updates, steps = int(figures.pop("updates")), first_step + int(seen["rollout"].valid.sum())
    fields = {
        "title": f"{type(agent).__name__} on {agent._task.name}, step {first_step:,} → {steps:,}",
        "steps": steps,
        "updates": updates,
        "rollout": seen["rollout"],
        "figures": figures if updates else {},
        "settings": agent._config.at(first_step),
        "notes": seen["notes"],
        "overridden": tuple(name for name in _MATHS if _is_users(getattr(agent, name, None))),
        "action_names": agent._task.action_names,
    }
    if (updates or agent.whole_episodes) and (first := seen["first"]):
        fields["notes"] = seen["notes"] | first["notes"]
        fields["loss"] = float(first["figures"]["loss"])
        fields["gradient_norms"] = _by_layer(agent, first["gradient_norms"])
    return fields


def _is_users(method: Any) -> bool:
    return method is not None and not (method.__module__ or "").startswith("rlnb.")


def _by_layer(agent: "Agent", norms: np.ndarray) -> pd.Series:
    """The gradient's length for each layer, from its length for each weight."""
    owners: dict[int, str] = {}
    layers = [
        x for x in agent.network.model._flatten_layers() if x._trainable_variables and x.trainable
    ]
    place = {id(weight): i for i, weight in enumerate(agent.network.model.trainable_variables)}
    layers.sort(key=lambda layer: place[id(layer._trainable_variables[0])])
    for i, layer in enumerate(layers, 1):
        kind, size = type(layer).__name__, layer._trainable_variables[0].shape[-1]
        named = layer.name.rstrip("0123456789").replace("_", "") not in (kind.lower(), "conv2d")
        label = f"{i}. {layer.name if named else kind} ({getattr(layer, 'units', size)})"
        owners |= {id(weight): label for weight in layer._trainable_variables}
    labels = [owners[id(weight)] for weight in agent.network.model.trainable_variables]
    labels += ["log σ"] * (len(norms) - len(labels))
    squares = pd.Series(norms.astype(float) ** 2).groupby(np.array(labels), sort=False).sum()
    return (squares**0.5).rename("gradient norm")
