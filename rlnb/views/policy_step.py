"""One iteration of an agent that learns a policy, as HTML."""

from typing import Any

import numpy as np

from rlnb.records.step import ImitationStep, PolicyStep
from rlnb.views.markup import equation, heading, number, remark, table
from rlnb.views.step import (
    action_names,
    gradient,
    more_updates,
    or_plainly,
    term,
    titled,
    transitions,
    worked,
)


@or_plainly
def draw_policy_step(step: PolicyStep) -> str:
    rollout = step.rollout
    valid = rollout.valid[:, 0] > 0

    def first_env(x: np.ndarray) -> np.ndarray:
        return x[:, 0][valid]

    estimates = {"r": step.rewards, "V(s)": step.values, "V(s′)": step.next_values}
    estimates |= {"return": step.returns, "advantage A": step.advantages}
    units = ""
    if not np.array_equal(step.rewards, rollout.reward):
        units = remark(
            "Rewards and values are in the clipped or normalised units that it learns in."
        )
    before = first_env(np.exp(step.log_prob_before))
    after = first_env(np.exp(step.log_prob_after))
    moved: dict[str, Any] = {"a": action_names(step, first_env(rollout.action))}
    moved |= {"advantage A": first_env(step.advantages), "π(a|s) before": before, "after": after}
    moved["ratio ρ"] = np.exp(first_env(step.log_prob_after - step.log_prob_before))
    sample = _sample_lines(step)
    return titled(
        step,
        [
            transitions(step),
            heading("2. Estimate each action's advantage"),
            units,
            table({name: first_env(x) for name, x in estimates.items()}),
            remark("For the first row:") + equation(*_advantage_lines(step)) if valid[0] else "",
            heading("3. The loss, and its gradient for each layer"),
            remark("For one step of the first batch:") + equation(*sample) if sample else "",
            equation(*_policy_loss_lines(step)),
            gradient(step),
            heading("4. Take a step down the gradient: how the actions' chances moved"),
            table(moved),
            _afterwards(step),
            more_updates(step),
        ],
    )


@or_plainly
def draw_imitation_step(step: ImitationStep) -> str:
    known = step.known[:, 0] > 0
    before = step.log_prob_before[known, 0]
    after = step.log_prob_after[known, 0]
    taken = action_names(step, step.rollout.action[known, 0])
    correct = action_names(step, step.correct_actions[known, 0])
    total = -(step.known * step.log_prob_before).sum() / step.known.shape[1]
    lines = [
        f"cross-entropy = −Σ log π(correct|s), for an episode = {number(total)}",
        f"loss = cross-entropy + ½ l2_coef ‖weights‖² = {number(step.loss)}",
    ]
    if step.overridden:
        lines = [f"loss = your loss() = {number(step.loss)}"]
    return titled(
        step,
        [
            transitions(step),
            heading("2. Compare with the correct actions"),
            table({"a": taken, "correct": correct, "−log π(correct|s)": -before}),
            heading("3. The loss, and its gradient for each layer"),
            equation(*lines),
            gradient(step),
            heading("4. Take a step down the gradient: how the correct actions' chances moved"),
            table({"correct": correct, "π before": np.exp(before), "after": np.exp(after)}),
        ],
    )


def _advantage_lines(step: PolicyStep) -> list[str]:
    """How the first step's advantage and return were worked out."""
    gamma = number(step.settings["gamma"])
    reward = step.rewards[0, 0]
    value = step.values[0, 0]
    advantage = step.advantages[0, 0]
    returned = step.returns[0, 0]
    result = worked("return", "A + V(s)", f"{number(advantage)} + {term(value)}", returned)
    if "advantages" in step.overridden:
        return [f"A = your advantages() = {number(advantage)}", result]
    ended = step.rollout.terminated[0, 0]
    cut = step.rollout.truncated[0, 0] or len(step.rewards) == 1
    following = 0.0 if ended else step.next_values[0, 0]
    if "gae_lambda" not in step.settings:
        later = following if ended or cut else step.returns[1, 0]
        filled = f"{number(reward)} + {gamma} × {term(later)}"
        return [
            worked("return", "r + γ × the next return", filled, returned),
            worked("A", "return − V(s)", f"{number(returned)} − {term(value)}", advantage),
        ]
    error = reward + step.settings["gamma"] * following - value
    later = 0 if ended or cut else step.advantages[1, 0]
    decay = step.settings["gae_lambda"]
    formula = "r + γ V(s′) − V(s)"
    if ended:
        formula += ", with no V(s′), as the episode ended there"
    carried = f"{number(error)} + {gamma} × {number(decay)} × {term(later)}"
    return [
        worked(
            "δ", formula, f"{number(reward)} + {gamma} × {term(following)} − {term(value)}", error
        ),
        worked("A", "δ + γ λ × the next A", carried, advantage),
        result,
    ]


def _sample_lines(step: PolicyStep) -> list[str]:
    """The policy loss of one step of the first batch."""
    if step.sample is None or {"loss", "policy_loss"} & {*step.overridden}:
        return []
    advantages = step.sample["advantage"].astype(float)
    advantage = advantages[0]
    log_prob = step.sample["log_prob"][0]
    lines = []
    if step.settings["normalize_advantage"] and len(advantages) > 1:
        mean = advantages.mean()
        spread = advantages.std() + 1e-8
        filled = f"({number(advantage)} − {term(mean)}) / {number(spread)}"
        advantage = (advantage - mean) / spread
        lines.append(worked("A", "(A − the batch's mean) / its deviation", filled, advantage))
    if "clip_range" in step.settings:
        return [*lines, *_clipped(step, log_prob, step.sample["old_log_prob"][0], advantage)]
    filled = f"−{term(advantage)} × {term(log_prob)}"
    return [*lines, worked("its loss", "−A log π(a|s)", filled, -advantage * log_prob)]


def _clipped(step: PolicyStep, log_prob: float, old_log_prob: float, advantage: float) -> list[str]:
    """PPO's ratio and clipped loss for one step."""
    ratio = np.exp(log_prob - old_log_prob)
    reach = step.settings["clip_range"]
    rho = number(ratio)
    a = term(advantage)
    ends = f"{number(1 - reach)}, {number(1 + reach)}"
    loss = -min(ratio * advantage, np.clip(ratio, 1 - reach, 1 + reach) * advantage)
    chances = f"{number(np.exp(np.float64(log_prob)))} / {number(np.exp(np.float64(old_log_prob)))}"
    formula = "−min(ρ A, clip(ρ, 1 − clip_range, 1 + clip_range) A)"
    return [
        worked("ρ", "π(a|s) / π_old(a|s)", chances, ratio),
        worked("its loss", formula, f"−min({rho} × {a}, clip({rho}, {ends}) × {a})", loss),
    ]


def _afterwards(step: PolicyStep) -> str:
    """PPO's clipping after the update, as in the first gradient step every ratio is still 1."""
    if "clip_range" not in step.settings or not _sample_lines(step):
        return ""
    change = np.where(step.rollout.valid > 0, step.log_prob_after - step.log_prob_before, 0)
    at = np.unravel_index(np.abs(change).argmax(), change.shape)
    lines = _clipped(step, step.log_prob_after[at], step.log_prob_before[at], step.advantages[at])
    words = "The step whose ratio has moved most, as it stands now, with its A as first estimated:"
    return remark(words) + equation(*lines)


def _policy_loss_lines(step: PolicyStep) -> list[str]:
    terms = step.loss_terms
    settings = step.settings
    if "loss" in step.overridden:
        listed = [f"{name} = {number(value)}" for name, value in terms.items()]
        return [*listed, f"loss = your loss() = {number(step.loss)}"]
    policy = "−A log π(a|s)"
    if "clip_range" in settings:
        policy = f"−min(ρ A, clip(ρ, 1 ± {number(settings['clip_range'])}) A), with ρ = π / π_old"
    policy = "your policy_loss()" if "policy_loss" in step.overridden else policy
    if settings["normalize_advantage"]:
        policy += ", on standardised A"
    lines = [f"policy loss = {number(terms['policy_loss'])}, the mean of {policy}"]
    names = "policy loss"
    numbers = number(terms["policy_loss"])
    if "value_loss" in terms:
        lines.append(f"value loss  = {number(terms['value_loss'])}, the mean of (return − V(s))²")
        names += " + vf_coef × value loss"
        numbers += f" + {number(settings['vf_coef'])} × {number(terms['value_loss'])}"
    lines.append(f"entropy     = {number(terms['entropy'])}")
    names += " − ent_coef × entropy"
    numbers += f" − {number(settings['ent_coef'])} × {term(terms['entropy'])}"
    if settings.get("l2_coef"):
        value = settings["vf_coef"] * terms.get("value_loss", 0)
        rest = terms["policy_loss"] + value - settings["ent_coef"] * terms["entropy"]
        names += " + ½ l2_coef ‖weights‖²"
        numbers += f" + {term((step.loss or 0) - rest)}"
    if "min_batch_size" in settings:  # GA3C sums over the steps
        names = f"steps × ({names})"
        numbers = f"{step.rollout.valid.sum():.0f} × ({numbers})"
    return [*lines, worked("loss", names, numbers, step.loss)]
