"""One iteration as HTML: the equations, with its own numbers in them."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from optree import tree_flatten_with_path, tree_leaves

from rlnb.memory.rollout import without_past
from rlnb.records.step import MISFITS, PolicyStep, Step
from rlnb.views.markup import bars, heading, number, remark, table, text


def draw_step(step: Step) -> str:
    """The plain view of an iteration, which suits any algorithm: its steps, notes and figures."""
    parts = [transitions(step)] if step.rollout.valid.size else []
    paths, values, _ = tree_flatten_with_path(step.notes)
    columns: dict[str, Any] = {"name": ["/".join(map(str, path)) for path in paths]}
    columns["shape"] = [" × ".join(map(str, np.shape(x))) for x in values]
    columns["values"] = [np.ravel(x)[:7] for x in values]
    n = len(parts) + 1
    parts += [heading(f"{n}. What the update noted")]
    parts += [table(columns, most=50) if paths else remark("Nothing: self.note() adds to it.")]
    if not step.updates:
        return titled(step, [*parts, heading("No update"), remark("It took no gradient step.")])
    return titled(step, [*parts, *ending(step, n + 1)])


def ending(step: Step, n: int) -> list[str]:
    """The sections on the figures and the gradient that end a view, numbered from `n`."""
    parts = [
        heading(f"{n}. What it reported"),
        table({"figure": step.figures, "value": step.figures.values()}, most=50),
    ]
    if step.gradient_norms is not None:
        parts += [heading(f"{n + 1}. The gradient for each layer"), bars(dict(step.gradient_norms))]
    return [*parts, more_updates(step)]


def or_plainly(draw: Callable[[Any], str]) -> Callable[[Any], str]:
    """Decorates a view, so that a step whose notes do not fit it gets the plain view."""

    def drawn(step: Step) -> str:
        with contextlib.suppress(*MISFITS):
            return draw(step)
        return draw_step(step)

    return drawn


def transitions(step: Step) -> str:
    rollout = step.rollout
    valid = rollout.valid[:, 0] > 0
    n_envs = rollout.valid.shape[1]
    columns = {
        "s": cells(rollout.observation, 0),
        "a": action_names(step, rollout.action[:, 0]),
        "r": rollout.reward[:, 0],
        "s′": cells(rollout.next_observation, 0),
        "end": [row[0] for row in endings(rollout)],
    }
    rows = {
        name: [x for x, real in zip(c, valid, strict=True) if real] for name, c in columns.items()
    }
    which = f" in {n_envs} environments. The first's:" if n_envs > 1 else ""
    return heading(f"1. Act: {rollout.valid.sum():,.0f} step(s){which}") + table(rows)


def steps_table(step: Step, batch: Any, rows: np.ndarray) -> str:
    columns = {
        "s": cells(without_past(batch.observation)),
        "a": action_names(step, batch.action),
        "r": batch.reward,
    }
    columns |= {"s′": cells(without_past(batch.next_observation)), "end": endings(batch)}
    return table({name: [x[i] for i in rows] for name, x in columns.items()}, most=3)


def gradient(step: Step) -> str:
    assert step.gradient_norms is not None
    length = np.linalg.norm(step.gradient_norms)
    limit = step.settings["max_grad_norm"]
    clipped = f", which is clipped to {number(limit)}" if limit and length > limit else ""
    rate = number(step.settings["learning_rate"])
    words = f"Its length is {number(length)}{clipped}. The learning rate is {rate}."
    every = step.settings.get("update_every", 1)
    if every > 1:
        when = "of which this is the last" if step.updates else "so this one has to wait"
        words += f" A step is taken on the mean of {every} such gradients, {when}."
    return bars(dict(step.gradient_norms)) + remark(words)


def more_updates(step: Step) -> str:
    """A remark on which gradient step is shown, if the iteration took several."""
    if step.updates <= 1:
        return ""
    words = f"This iteration took {step.updates} gradient steps. The loss is the first's"
    if isinstance(step, PolicyStep):
        words += ", and the chances are those after the last"
    return remark(f"{words}.")


def cells(observation: Any, env: int | None = None) -> list[str]:
    parts = [x if env is None else x[:, env] for x in tree_leaves(observation)]
    return [" | ".join(map(number, row)) for row in zip(*parts, strict=True)]


def action_names(step: Step, actions: np.ndarray) -> Any:
    if step.action_values:
        return [str(x.tolist()) for x in step.action_values(actions)] if len(actions) else []
    return [step.action_names[a] for a in actions] if step.action_names else actions


def endings(steps: Any) -> list[Any]:
    truncated = np.where(steps.truncated, "truncated", "")
    return np.where(steps.terminated, "terminated", truncated).tolist()


def term(value: float) -> str:
    """A number as a term of a sum or a product: in brackets if it is negative."""
    return f"({number(value)})" if value < 0 else number(value)


def worked(name: str, formula: str, filled: str, result: Any) -> str:
    """An equation three times: in symbols, with its numbers in place, and as their result."""
    indent = " " * len(name)
    return f"{name} = {formula}\n{indent} = {filled}\n{indent} = {number(result)}"


def titled(step: Step, parts: list[str]) -> str:
    body = text(step.title, "font-size:110%;font-weight:600") + "".join(parts)
    return f'<div class="rlnb-step" style="line-height:1.4;overflow-x:auto">{body}</div>'
