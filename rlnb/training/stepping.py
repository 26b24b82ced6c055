"""`step`: one real iteration, and the record of what it computed."""

from typing import Any

import numpy as np
import pandas as pd

from rlnb.backend.frameworks import Nest, tf
from rlnb.backend.notes import taken
from rlnb.memory.storage import Storage
from rlnb.models.custom import owners
from rlnb.parts.descent import NOTED, Descent
from rlnb.records.step import Step
from rlnb.training import learning
from rlnb.training.run import Run
from rlnb.views.progress import Monitor

_MATHS = "td_target", "advantages", "policy_loss", "loss"


def step(run: Run, monitor: Monitor | None = None) -> Step:
    records: list[Step] = []

    def keep(first_step: int, seen: Nest) -> None:
        records.append(_record(run, first_step, seen))

    for _ in learning.iterate(run, 1, None, None, lambda: monitor or Monitor(), keep):
        pass
    return records[-1]


def _record(run: Run, first_step: int, seen: Nest) -> Step:
    taken_steps = int(seen["rollout"].valid.sum()) if seen["rollout"].valid.size else 1
    figures = {name: float(value) for name, value in seen["figures"].items()}
    updates, steps = int(figures.pop("updates")), first_step + taken_steps
    agent, notes = run.agent, taken(seen["notes"])
    fields = {
        "title": f"{run.name} on {run.task.name}, step {first_step:,} → {steps:,}",
        "steps": steps,
        "updates": updates,
        "rollout": seen["rollout"],
        "figures": figures if updates else {},
        "settings": run.settings.at(first_step),
        "notes": notes,
        "overridden": tuple(name for name in _MATHS if _is_users(getattr(agent, name, None))),
        "action_names": run.task.action_names,
    }
    if (actions := run.task.actions).view is not actions.space:
        fields["action_values"] = actions.values
    # What each descent saw in its first gradient step, if it took one.
    firsts = {d: x for d in run.learner.descents if (x := notes.pop(NOTED + d.prefix, None))}
    for first in firsts.values():
        notes |= taken(first["notes"])
        fields.setdefault("loss", float(first["figures"]["loss"]))
        _look_up_rewards(run, first["before"])
    if firsts:
        fields["gradient_norms"] = pd.concat([_by_layer(d, x["norms"]) for d, x in firsts.items()])
    return agent.step_view.record(fields, seen, next(iter(firsts.values()), None))


def _look_up_rewards(run: Run, before: Any) -> None:
    """A batch holds only the discounted sum of several steps' rewards. The memory has each."""
    batch = before.get("batch") if isinstance(before, dict) else None
    if batch and batch.position is not None and batch.steps[0] > 1 and len(run.replays) == 1:
        (replay,) = run.replays.values()
        positions = batch.position[0] + run.settings.n_envs * np.arange(int(batch.steps[0]))
        oldest, _ = Storage.of(replay.memory).span()  # an index counts from the oldest step held
        before["first_rewards"] = replay.memory[positions - oldest].reward


def _is_users(method: Any) -> bool:
    return callable(method) and not getattr(method, "__module__", "").startswith("rlnb.")


def _by_layer(descent: Descent, norms: np.ndarray) -> pd.Series:
    """The gradient's length for each layer, from its length for each weight."""
    labels: dict[int, str] = {}  # by the id of a weight
    numbers: dict[int, str] = {}
    for trained in descent.trained:
        if isinstance(trained, tf.Variable):
            labels[id(trained)] = "variables"
            continue
        for layer, weight in zip(owners(trained.model), trained.trained_weights(), strict=False):
            kind, size = type(layer).__name__, getattr(layer, "units", weight.shape[-1])
            named = layer.name.rstrip("0123456789").replace("_", "") not in (kind.lower(), "conv2d")
            label = f"{len(numbers) + 1}. {layer.name if named else kind} ({size})"
            labels[id(weight)] = numbers.setdefault(id(layer), label)
    prefix = descent.prefix.replace("_", " ")
    index = np.array([prefix + labels.get(id(weight), "log σ") for weight in descent.weights()])
    squares = pd.Series(norms.astype(float) ** 2).groupby(index, sort=False).sum()
    return (squares**0.5).rename("gradient norm")
