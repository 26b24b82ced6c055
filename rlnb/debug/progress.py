"""Whether a run is learning, judged by its rewards alone, whatever the cause may be."""

import math

from rlnb.core.agent import Agent
from rlnb.debug.findings import Finding
from rlnb.debug.standing import ENOUGH_EPISODES, Standing


def lack_of_progress(agent: Agent, standing: Standing, may_go_on: bool = True) -> Finding | None:
    """The first of these that holds. Each would make those after it hold too.

    `may_go_on` is False if another finding calls for a new agent, so that more training is no use.
    """
    return (
        _forgetting(agent, standing, may_go_on)
        or _not_learning(agent, standing, may_go_on)
        or _stalled(agent, standing, may_go_on)
    )


def summary(standing: Standing) -> str:
    return (
        f"It now earns {standing.now} an episode, and random actions earn {standing.random} "
        f"(means of {standing.now.count_of_episodes} episodes, with their standard errors)."
    )


def _forgetting(agent: Agent, standing: Standing, may_go_on: bool) -> Finding | None:
    if (earlier := standing.earlier_best()) is None:
        return None
    best, step = earlier
    # The best of many scores is partly luck, so it must win by more than usual.
    is_clear = best.beats(standing.now, errors=3.5) and best.beats(standing.random, errors=3.5)
    if not is_clear or not standing.falls_short_of(best.mean):
        return None
    lately = standing.training(0.9, 1)
    if lately.beats(standing.now) and not best.beats(lately):
        longer = "training for longer, " if may_go_on else ""
        return Finding(
            "evaluation is worse than training",
            f"Its latest training episodes earn {lately}, but evaluated it earns {standing.now}. "
            "It may rely on random actions to get out of a loop, or have just become worse.",
            f"{longer}a lower learning_rate, or evaluate(deterministic=False).",
        )
    return Finding(
        "forgetting",
        f"By step {step:,} it earned {best}, and it has fallen to {standing.now}.",
        f"agent.rewind({step}), and from there a lower learning_rate.",
    )


def _not_learning(agent: Agent, standing: Standing, may_go_on: bool) -> Finding | None:
    now, random, untrained = standing.now, standing.random, standing.untrained
    if not now.beats(random):
        evidence = f"It earns {now}, which is not clearly more than random actions do, {random}."
    elif untrained and not now.beats(untrained):
        evidence = f"It earns {now}, which is not clearly more than it did untrained, {untrained}."
    else:
        return None
    if _is_as_good_as_it_gets(standing):
        return None
    first, last = standing.training(0, 0.1), standing.training(0.9, 1)
    if len(standing.episodes) >= ENOUGH_EPISODES:
        evidence += f" In training, the reward went from {first.mean:.4g} to {last.mean:.4g}."
    advice = "a learning_rate several times higher or lower"
    if names := agent.config.declared_with("explores"):
        advice += f", or a higher {' or '.join(names)}"
    fault = "learning slowly" if last.beats(first) and last.beats(random) else "not learning"
    return Finding(fault, evidence, f"{_longer(agent, may_go_on)}{advice}.")


def _is_as_good_as_it_gets(standing: Standing) -> bool:
    """Whether it has met the task's threshold, or every episode earns the most that any did."""
    now = standing.now
    if standing.threshold is not None:
        return standing.is_solved
    most = standing.episodes["reward"].max()
    is_always_the_most = math.isclose(now.mean, most, rel_tol=1e-5)
    # A reward of 0 or a cost may only mean that no episode has ever succeeded.
    has_succeeded = most > 0 or standing.episodes["reward"].nunique() > 1
    return is_always_the_most and has_succeeded


def _stalled(agent: Agent, standing: Standing, may_go_on: bool) -> Finding | None:
    target = standing.target()
    if target is None or not standing.falls_short_of(target.reward):
        return None
    evidence = f"It earns {standing.now}, but {target.reason}."
    if len(standing.episodes) < ENOUGH_EPISODES:
        if agent.steps < agent.config.budget:
            return None  # nothing shows whether it is still rising
        longer = ", or training for longer" if may_go_on else ""
        return Finding("stalled", evidence, f"another learning_rate{longer}.")
    before, lately = standing.training(0.5, 0.75), standing.training(0.75, 1)
    if agent.steps < agent.config.budget / 4 and lately.beats(standing.training(0, 0.5)):
        return None  # so early, a pause means little
    evidence += (
        f" From the third quarter of training to the last, the reward went from {before.mean:.4g} "
        f"to {lately.mean:.4g}."
    )
    longer = _longer(agent, may_go_on)
    advice = f"{longer}another learning_rate or gamma, or less or more exploration."
    if not lately.beats(before, errors=2):
        return Finding("stalled", evidence, advice)
    runs_needed = (target.reward - standing.now.mean) / (4 * (lately.mean - before.mean))
    if runs_needed < 1 or agent.steps < agent.config.budget / 2:  # learning often starts slowly
        return None
    evidence += f" At that pace it needs {runs_needed * agent.steps:,.0f} more steps."
    return Finding("learning slowly", evidence, f"{longer}a higher learning_rate.")


def _longer(agent: Agent, may_go_on: bool) -> str:
    """The start of a sentence of advice, if the run may just be too short."""
    if not may_go_on or agent.steps >= agent.config.budget:
        return ""
    return f"training for longer, as its budget is {agent.config.budget:,} steps. Then "
