"""One iteration as HTML: the equations, with its own numbers in them."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from optree import tree_flatten_with_path, tree_leaves

from rlnb.records.step import MISFITS, ImitationStep, PolicyStep, Step, ValueStep
from rlnb.views.markup import bars, equation, heading, number, remark, table, text


def draw_step(step: Step) -> str:
    parts = [transitions(step)] if step.rollout.valid.size else []
    paths, values, _ = tree_flatten_with_path(step.notes)
    columns: dict[str, Any] = {"name": ["/".join(map(str, path)) for path in paths]}
    columns["shape"] = [" × ".join(map(str, np.shape(x))) for x in values]
    columns["values"] = [np.ravel(x)[:7] for x in values]
    parts += [heading(f"{(n := len(parts) + 1)}. What the update noted")]
    parts += [table(columns, most=50) if paths else remark("Nothing: self.note() adds to it.")]
    if not step.updates:
        return titled(step, [*parts, heading("No update"), remark("It took no gradient step.")])
    return titled(step, [*parts, *ending(step, n + 1)])


def ending(step: Step, n: int) -> list[str]:
    """The last sections, numbered from `n`."""
    parts = [
        heading(f"{n}. What it reported"),
        table({"figure": step.figures, "value": step.figures.values()}, most=50),
    ]
    if step.gradient_norms is not None:
        parts += [heading(f"{n + 1}. The gradient for each layer"), bars(dict(step.gradient_norms))]
    return [*parts, _more_updates(step)]


def or_plainly(draw: Callable[[Any], str]) -> Callable[[Any], str]:
    def drawn(step: Step) -> str:
        with contextlib.suppress(*MISFITS):
            return draw(step)
        return draw_step(step)

    return drawn


@or_plainly
def draw_value_step(step: ValueStep) -> str:
    parts = [transitions(step)]
    if (batch := step.batch) is None:
        starts = step.settings.get("learning_starts", 0)
        why = f"the memory is filled first, until learning_starts={starts:,.0f} steps"
        if not step.settings.get("gradient_steps", 1):
            why = "gradient_steps is 0"
        return titled(step, [*parts, heading("No update"), remark(f"There is none yet: {why}.")])

    rows = np.arange(len(batch.action))
    replayed = batch.position is not None
    columns = {"position": batch.position} if replayed else {}
    columns |= {"s": _cells(batch.observation), "a": _names(step, batch.action), "r": batch.reward}
    columns |= {"steps": batch.steps} if batch.steps.max() > 1 else {}
    columns |= {"end": _ends(batch), "Q(s, a)": step.q, "target": step.target, "δ": step.td_error}
    columns |= {"weight": batch.weight} if (batch.weight != 1).any() else {}
    parts += [
        heading(f"2. Draw {len(rows)} from the memory, and find their targets")
        if replayed
        else heading("2. Find the target"),
        table(columns),
        remark("For the first row:"),
        equation(*_target_lines(step)),
        heading("3. The loss, and its gradient for each layer"),
        equation(_value_loss(step)),
        _gradient(step),
        heading("4. Take a step down the gradient"),
    ]
    before, after = step.q_before[rows, batch.action], step.q_after[rows, batch.action]
    moved = {"Q before": before, "Q after": after, "change": after - before, "target": step.target}
    return titled(step, [*parts, table(moved), _more_updates(step)])


def _target_lines(step: ValueStep) -> list[str]:
    assert step.batch is not None
    batch, target = step.batch, number(step.target[0])
    if "td_target" in step.overridden or "next_value" not in step.notes:
        first = f"target = your td_target() = {target}"
    elif batch.terminated[0]:
        first = f"target = r = {target}, as the episode ended there"
    else:
        power = f"^{batch.steps[0]:.0f}" if batch.steps[0] > 1 else ""
        first = (
            f"target = {step.formula.replace('γ', 'γ' + power)} = {number(batch.reward[0])} + "
            f"{number(step.settings['gamma'])}{power} × "
            f"{_term(step.notes['next_value'][0])} = {target}"
        )
    error = f"δ = target − Q(s, a) = {target} − {_term(step.q[0])} = {number(step.td_error[0])}"
    return [first, error]


def _value_loss(step: ValueStep) -> str:
    assert step.batch is not None
    if "loss" in step.overridden:
        return f"loss = your loss() = {number(step.loss)}"
    each = "Huber(δ)" if step.settings.get("td_loss") == "huber" else "½ δ²"
    each = f"weight × {each}" if (step.batch.weight != 1).any() else each
    terms = step.batch.weight * step.notes["losses"]
    listed = " + ".join(map(number, terms[:3])) + " + …" * (len(terms) > 3)
    if "td_loss" not in step.settings:
        return f"loss = Σ {each} = {listed}" + f" = {number(step.loss)}" * (len(terms) > 1)
    return f"loss = mean of {each} = ({listed}) / {len(terms)} = {number(step.loss)}"


@or_plainly
def draw_policy_step(step: PolicyStep) -> str:
    valid, rollout = step.rollout.valid[:, 0] > 0, step.rollout

    def first_env(x: np.ndarray) -> np.ndarray:
        return x[:, 0][valid]

    estimates = {"r": step.rewards, "V(s)": step.values, "V(s′)": step.next_values}
    estimates |= {"return": step.returns, "advantage A": step.advantages}
    scaled = not np.array_equal(step.rewards, rollout.reward)
    before, after = first_env(np.exp(step.log_prob_before)), first_env(np.exp(step.log_prob_after))
    moved: dict[str, Any] = {"a": _names(step, first_env(rollout.action))}
    moved |= {"advantage A": first_env(step.advantages), "π(a|s) before": before, "after": after}
    moved["change"] = [f"{x:+.2%}".replace("-", "−") for x in after / before - 1]
    return titled(
        step,
        [
            transitions(step),
            heading("2. Estimate each action's advantage"),
            remark("Rewards and values are in the clipped or normalised units that it learns in.")
            * scaled,
            table({name: first_env(x) for name, x in estimates.items()}),
            remark("For the first row:") + equation(*_advantage_lines(step)) if valid[0] else "",
            heading("3. The loss, and its gradient for each layer"),
            equation(*_policy_loss_lines(step)),
            _gradient(step),
            heading("4. Take a step down the gradient: how the actions' chances moved"),
            table(moved),
            _more_updates(step),
        ],
    )


@or_plainly
def draw_imitation_step(step: ImitationStep) -> str:
    known = step.known[:, 0] > 0
    before, after = step.log_prob_before[known, 0], step.log_prob_after[known, 0]
    taken, correct = (
        _names(step, x[known, 0]) for x in (step.rollout.action, step.correct_actions)
    )
    total = -(step.known * step.log_prob_before).sum() / step.known.shape[1]
    lines = [
        f"cross-entropy = −Σ log π(correct|s), for an episode = {number(total)}",
        f"loss = cross-entropy + ½ l2_coef ‖weights‖² = {number(step.loss)}",
    ]
    return titled(
        step,
        [
            transitions(step),
            heading("2. Compare with the correct actions"),
            table({"a": taken, "correct": correct, "−log π(correct|s)": -before}),
            heading("3. The loss, and its gradient for each layer"),
            equation(
                *[f"loss = your loss() = {number(step.loss)}"] * bool(step.overridden) or lines
            ),
            _gradient(step),
            heading("4. Take a step down the gradient: how the correct actions' chances moved"),
            table({"correct": correct, "π before": np.exp(before), "after": np.exp(after)}),
        ],
    )


def _advantage_lines(step: PolicyStep) -> list[str]:
    rollout, gamma = step.rollout, step.settings["gamma"]
    reward, value, advantage = step.rewards[0, 0], step.values[0, 0], step.advantages[0, 0]
    result = (
        f"return = A + V(s) = {number(advantage)} + {_term(value)} = {number(step.returns[0, 0])}"
    )
    if "advantages" in step.overridden:
        return [f"A = your advantages() = {number(advantage)}", result]
    ended, cut = rollout.terminated[0, 0], rollout.truncated[0, 0] or len(step.rewards) == 1
    following = 0.0 if ended else step.next_values[0, 0]
    if "gae_lambda" not in step.settings:
        later = following if ended or cut else step.returns[1, 0]
        return [
            f"return = r + γ × the next return = {number(reward)} + {number(gamma)} × "
            f"{_term(later)} = {number(step.returns[0, 0])}",
            f"A = return − V(s) = {number(step.returns[0, 0])} − {_term(value)} = "
            f"{number(advantage)}",
        ]
    error, later = reward + gamma * following - value, 0 if ended or cut else step.advantages[1, 0]
    return [
        f"δ = r + γ V(s′) − V(s) = {number(reward)} + {number(gamma)} × {_term(following)} − "
        f"{_term(value)} = {number(error)}" + ", as the episode ended there" * bool(ended),
        f"A = δ + γ λ × the next A = {number(error)} + {number(gamma)} × "
        f"{number(step.settings['gae_lambda'])} × {_term(later)} = {number(advantage)}",
        result,
    ]


def _policy_loss_lines(step: PolicyStep) -> list[str]:
    terms, settings = step.loss_terms, step.settings
    if "loss" in step.overridden:
        listed = [f"{name} = {number(value)}" for name, value in terms.items()]
        return [*listed, f"loss = your loss() = {number(step.loss)}"]
    policy = "−A log π(a|s)"
    if "clip_range" in settings:
        policy = f"−min(ρ A, clip(ρ, 1 ± {number(settings['clip_range'])}) A), with ρ = π / π_old"
    policy = "your policy_loss()" if "policy_loss" in step.overridden else policy
    policy += ", on standardised A" * settings["normalize_advantage"]
    lines = [f"policy loss = {number(terms['policy_loss'])}, the mean of {policy}"]
    names, numbers = "policy loss", number(terms["policy_loss"])
    if "value_loss" in terms:
        lines.append(f"value loss  = {number(terms['value_loss'])}, the mean of (return − V(s))²")
        names += " + vf_coef × value loss"
        numbers += f" + {number(settings['vf_coef'])} × {number(terms['value_loss'])}"
    lines.append(f"entropy     = {number(terms['entropy'])}")
    names += " − ent_coef × entropy"
    numbers += f" − {number(settings['ent_coef'])} × {_term(terms['entropy'])}"
    if settings.get("l2_coef"):
        names, numbers = f"{names} + ½ l2_coef ‖weights‖²", f"{numbers} + that penalty"
    if "min_batch_size" in settings:  # GA3C sums over the steps
        names, numbers = f"steps × ({names})", f"{step.rollout.valid.sum():.0f} × ({numbers})"
    return [*lines, f"loss = {names}", f"     = {numbers} = {number(step.loss)}"]


def transitions(step: Step) -> str:
    rollout = step.rollout
    valid, (_, n_envs) = rollout.valid[:, 0] > 0, rollout.valid.shape
    columns = {
        "s": _cells(rollout.observation, 0),
        "a": _names(step, rollout.action[:, 0]),
        "r": rollout.reward[:, 0],
        "s′": _cells(rollout.next_observation, 0),
        "end": [row[0] for row in _ends(rollout)],
    }
    rows = {
        name: [x for x, real in zip(c, valid, strict=True) if real] for name, c in columns.items()
    }
    which = f" in {n_envs} environments. The first's:" if n_envs > 1 else ""
    return heading(f"1. Act: {rollout.valid.sum():,.0f} step(s){which}") + table(rows)


def steps_table(step: Step, batch: Any, rows: np.ndarray) -> str:
    columns = {"s": _cells(batch.observation), "a": _names(step, batch.action), "r": batch.reward}
    columns |= {"s′": _cells(batch.next_observation), "end": _ends(batch)}
    return table({name: [x[i] for i in rows] for name, x in columns.items()}, most=3)


def _gradient(step: Step) -> str:
    assert step.gradient_norms is not None
    length, limit = np.linalg.norm(step.gradient_norms), step.settings["max_grad_norm"]
    clipped = f", which is clipped to {number(limit)}" if limit and length > limit else ""
    rate, every = number(step.settings["learning_rate"]), step.settings.get("update_every", 1)
    when = "of which this is the last" if step.updates else "so this one has to wait"
    return bars(dict(step.gradient_norms)) + remark(
        f"Its length is {number(length)}{clipped}. The learning rate is {rate}."
        + f" A step is taken on the mean of {every} such gradients, {when}." * (every > 1)
    )


def _more_updates(step: Step) -> str:
    whole = ", and the chances are those after the last" * isinstance(step, PolicyStep)
    sentence = f"This iteration took {step.updates} gradient steps. The loss is the first's{whole}."
    return remark(sentence) if step.updates > 1 else ""


def _cells(observation: Any, env: int | None = None) -> list[str]:
    parts = [x if env is None else x[:, env] for x in tree_leaves(observation)]
    return [" | ".join(map(number, row)) for row in zip(*parts, strict=True)]


def _names(step: Step, actions: np.ndarray) -> Any:
    if step.action_values:
        return [str(x.tolist()) for x in step.action_values(actions)] if len(actions) else []
    return [step.action_names[a] for a in actions] if step.action_names else actions


def _ends(steps: Any) -> list[Any]:
    truncated = np.where(steps.truncated, "truncated", "")
    return np.where(steps.terminated, "terminated", truncated).tolist()


def _term(value: Any) -> str:
    return f"({number(value)})" if value < 0 else number(value)


def titled(step: Step, parts: list[str]) -> str:
    body = text(step.title, "font-size:110%;font-weight:600") + "".join(parts)
    return f'<div class="rlnb-step" style="line-height:1.4;overflow-x:auto">{body}</div>'
