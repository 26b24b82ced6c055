"""One iteration of a planner: the search for an action, and then its models' update."""

from typing import Any

import numpy as np

from rlnb.records.step import SearchStep
from rlnb.views.equations import equation_sections
from rlnb.views.markup import equation, heading, number, remark, table
from rlnb.views.step import action_names, or_plainly, term, titled, transitions, worked

_TERMS_SHOWN = 3


@or_plainly
def draw_search_step(step: SearchStep) -> str:
    parts = []
    if step.search is not None:
        parts = [transitions(step), _rounds(step), _best_plan(step)]
    return titled(step, equation_sections(step, parts))


def _rounds(step: SearchStep) -> str:
    returns, weights, actions = step.search.returns, step.search.weights, step.search.first_actions
    rounds, candidates = returns.shape
    elite = weights > 0
    summary = {
        "round": range(1, rounds + 1),
        "mean return of all": returns.mean(axis=1),
        "of the elites": [x[chosen].mean() for x, chosen in zip(returns, elite, strict=True)],
        "of the best": returns.max(axis=1),
        "the elites' first actions": [
            _in_brief(step, x[chosen]) for x, chosen in zip(actions, elite, strict=True)
        ],
    }
    order = np.argsort(-returns[-1], kind="stable")
    last = {
        "first action": action_names(step, actions[-1, order]),
        "return": returns[-1, order],
        "elite": np.where(elite[-1, order], "yes", "no").tolist(),
    }
    words = (
        f"Each round tries {candidates:,} plans of {len(step.plan)} steps. The next round's are "
        f"drawn like the best {elite[0].sum():,}, the elites."
    )
    return (
        heading("2. Search for the first of those actions")
        + remark(words)
        + table(summary, most=10)
        + remark("The last round's plans, with the best first:")
        + table(last, most=min(elite[-1].sum() + 2, 10))
    )


def _in_brief(step: SearchStep, actions: np.ndarray) -> str:
    """The mean and the spread of Box actions, or how often each Discrete one comes."""
    if actions.dtype.kind == "f":
        return f"{number(actions.mean(axis=0))} ± {number(actions.std(axis=0))}"
    values, counts = np.unique(actions, return_counts=True)
    pairs = zip(action_names(step, values), counts, strict=True)
    return ", ".join(f"{name}: {count}" for name, count in pairs)


def _best_plan(step: SearchStep) -> str:
    reward, end, gamma = step.imagined.reward, step.imagined.end, step.settings["gamma"]
    goes_on = np.concatenate([np.ones_like(end[:1]), gamma * (1 - end[:-1])])
    discount = np.cumprod(goes_on, axis=0)
    returns = (discount * reward).sum(axis=0)
    columns: dict[str, Any] = {
        "step": range(len(reward)),
        "action": action_names(step, step.plan),
        "reward in each future": reward,
        "chance of an end": end,
        "discount": discount,
    }
    pairs = zip(discount[:_TERMS_SHOWN, 0], reward[:, 0], strict=False)
    terms = " + ".join(f"{number(d)} × {term(r)}" for d, r in pairs)
    terms += " + …" if len(reward) > _TERMS_SHOWN else ""
    lines = [
        "discount = 1 at first, and then the last one × gamma × (1 − chance of an end)",
        worked("first future", "Σ discount × reward", terms, returns[0]),
        worked("its return", "the mean of the futures", f"mean({number(returns)})", returns.mean()),
    ]
    found = step.search.returns[-1].max()
    if not np.isclose(found, returns.mean(), rtol=1e-2, atol=1e-3 * np.abs(reward).max()):
        lines.append(f"The code computed {number(found)} instead, and plans by that.")
    taken = "It took this plan's first action."
    if not np.allclose(step.rollout.action[0, 0], step.plan[0], rtol=1e-3, atol=1e-3):
        taken = "To explore, it took a random action in place of this plan's first."
    return (
        heading("3. The best plan, as the models imagine it")
        + table(columns, most=4)
        + equation(*lines)
        + remark(taken)
    )
