"""One iteration of an agent that learns Q, as HTML."""

import numpy as np

from rlnb.records.step import ValueStep
from rlnb.views.markup import equation, heading, number, remark, table
from rlnb.views.step import (
    action_names,
    cells,
    endings,
    gradient,
    more_updates,
    or_plainly,
    relabelling,
    term,
    titled,
    transitions,
    worked,
)

_MOST_LISTED = 20


@or_plainly
def draw_value_step(step: ValueStep) -> str:
    parts = [transitions(step)]
    batch = step.batch
    if batch is None:
        starts = step.settings.get("learning_starts", 0)
        why = f"the memory is filled first, until learning_starts={starts:,.0f} steps"
        if not step.settings.get("gradient_steps", 1):
            why = "gradient_steps is 0"
        return titled(step, [*parts, heading("No update"), remark(f"There is none yet: {why}.")])

    rows = np.arange(len(batch.action))
    replayed = batch.position is not None
    columns = {"position": batch.position} if replayed else {}
    columns |= {
        "s": cells(batch.observation),
        "a": action_names(step, batch.action),
        "r": batch.reward,
    }
    if batch.steps.max() > 1:
        columns["steps"] = batch.steps
    columns |= {"s′": cells(batch.next_observation), "end": endings(batch)}
    errors = {"Q(s, a)": step.q, "target": step.target, "δ": step.td_error}
    if (batch.weight != 1).any():
        errors["weight"] = batch.weight
    parts += [
        heading(f"2. Draw {len(rows)} from the memory, and find their targets")
        if replayed
        else heading("2. Find the target"),
        table(columns, most=3) if replayed else "",
        relabelling(step),
        remark(f"For the first row, with γ = {number(step.settings['gamma'])}:"),
        equation(*_target_lines(step)),
        table(errors, most=3) if len(rows) > 1 else "",
        heading("3. The loss, and its gradient for each layer"),
        equation(*_loss_lines(step)),
        gradient(step),
        heading("4. Take a step down the gradient"),
    ]
    before = step.q_before[rows, batch.action]
    after = step.q_after[rows, batch.action]
    moved = {"Q before": before, "Q after": after, "change": after - before, "target": step.target}
    return titled(step, [*parts, _table_rule(step), table(moved, most=3), more_updates(step)])


def _target_lines(step: ValueStep) -> list[str]:
    """How the first row's target and TD error were worked out."""
    batch = step.batch
    assert batch is not None
    gamma = number(step.settings["gamma"])
    target = step.target[0]
    n = int(batch.steps[0])
    lines = []
    if n > 1:
        lines.append(f"This row spans {n} steps: r sums their rewards, and s′ is where they led.")
        rewards = () if step.first_rewards is None else step.first_rewards
        if np.isclose(np.polyval(rewards[::-1], step.settings["gamma"]), batch.reward[0], 1e-4):
            formula = " + ".join(f"{_power('γ', k)} r{k + 1}" if k else "r1" for k in range(n))
            terms = [
                f"{_power(gamma, k)} × {term(reward)}" if k else term(reward)
                for k, reward in enumerate(rewards)
            ]
            lines.append(worked("r", formula, " + ".join(terms), batch.reward[0]))
    if "td_target" in step.overridden or "next_value" not in step.notes:
        lines.append(f"target = your td_target() = {number(target)}")
    elif batch.terminated[0]:
        lines.append(f"target = r = {number(target)}, as the episode ended there")
    else:
        lines += _next_values(step)
        filled = f"{number(batch.reward[0])} + {_power(gamma, n)} × "
        formula = step.formula.replace("γ", _power("γ", n))
        lines.append(worked("target", formula, filled + term(step.notes["next_value"][0]), target))
    filled = f"{number(target)} − {term(step.q[0])}"
    return [*lines, worked("δ", "target − Q(s, a)", filled, step.td_error[0])]


def _power(base: str, n: int) -> str:
    return base if n == 1 else f"{base}^{n}"


def _next_values(step: ValueStep) -> list[str]:
    """Q in s′ for each allowed action, of which the target takes one."""
    batch = step.batch
    notes = step.notes
    assert batch is not None
    if batch.next_action is not None:
        (name,) = action_names(step, batch.next_action[:1])
        return [f"a′ = {name}, the action that it will take next"]
    if "next_q" not in notes:
        return []
    mask = batch.next_action_mask
    allowed = np.arange(notes["next_q"].shape[1]) if mask is None else np.flatnonzero(mask[0])

    def listed(q: np.ndarray) -> str:
        best = allowed[np.sort(np.argsort(-q[0, allowed])[:_MOST_LISTED])]
        pairs = zip(action_names(step, best), q[0, best], strict=True)
        words = [f"{name}: {number(x)}" for name, x in pairs]
        if len(allowed) > len(best):
            words.append("…")
        return ", ".join(words)

    valuer = "Q_target" if "Q_target" in step.formula else "Q"
    choosing = [f"Q(s′, ·) is {listed(notes['chooser'])}"] if "argmax" in step.formula else []
    return [*choosing, f"{valuer}(s′, ·) is {listed(notes['next_q'])}"]


def _loss_lines(step: ValueStep) -> list[str]:
    assert step.batch is not None
    if "loss" in step.overridden:
        return [f"loss = your loss() = {number(step.loss)}"]
    error = step.td_error[0]
    losses = step.notes["losses"]
    each = "½ δ²"  # the loss of any row
    formula = "½ δ²"  # and of the first
    filled = f"0.5 × {term(error)}^2"
    if step.settings.get("td_loss") == "huber":
        each = "Huber(δ)"
        formula = "½ δ², as |δ| ≤ 1"
        if abs(error) > 1:
            formula = "|δ| − ½, as |δ| > 1"
            filled = f"{number(abs(error))} − 0.5"
    if (step.batch.weight != 1).any():
        each = f"weight × {each}"
    terms = step.batch.weight * losses
    total = number(terms[0])
    rest = ""
    if len(terms) > 1:
        total += f" + {number(terms[1:].sum())}"
        rest = ", the first row's and all the others'"
    if "td_loss" in step.settings:
        whole = worked("loss", f"mean of {each}{rest}", f"({total}) / {len(terms)}", step.loss)
    else:
        whole = worked("loss", f"Σ {each}{rest}", total, step.loss)
    return [worked("the first row's", formula, filled, losses[0]), whole]


def _table_rule(step: ValueStep) -> str:
    """The textbook's rule Q ← Q + α δ, which a plain gradient step is on a table. Or else ""."""
    settings = step.settings
    batch = step.notes.get("batch")
    if "rate_decay" not in settings or settings["optimizer"] != "sgd" or batch is None:
        return ""
    rate = settings["learning_rate"]
    share = batch.weight[0]
    lines = []
    new = step.q[0] + rate * share * step.td_error[0]
    if share != 1:
        why = "learning_rate × this step's share, from rate_decay or other environments"
        lines.append(worked("α", why, f"{number(rate)} × {number(share)}", rate * share))
    filled = f"{number(step.q[0])} + {number(rate * share)} × {term(step.td_error[0])}"
    lines.append(worked("Q(s, a)", "Q(s, a) + α δ", filled, new).replace(" = ", " ← ", 1))
    found = step.q_after[0, batch.action[0]]
    if not np.isclose(new, found, 1e-4, 1e-6):
        lines.append(f"Other rows, clipping or your own code moved it too, to {number(found)}.")
    return remark("For the first row, where α is the learning rate:") + equation(*lines)
