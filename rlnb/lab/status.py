"""The dashboard's sentences: what the agents are doing, whether a change helped, and errors."""

import math
import traceback
from collections.abc import Iterable

import numpy as np

from rlnb.lab import subjects
from rlnb.lab.roster import Roster
from rlnb.lab.subjects import Subject
from rlnb.populations.population import Population
from rlnb.records.task_identity import DifferentTasks
from rlnb.views import markup


def status(subject: Subject, roster: Roster, activity: str, log: Iterable[str]) -> str:
    """The lines above the curves, as HTML. `log` has those that training has printed."""
    lines = [_headline(subject, activity)]
    if isinstance(subject, Population):
        first, *forks = (x for x in roster.agents if isinstance(x, Population))
        lines += [_verdict(fork, first, roster) for fork in forks]
        if errors := subject.errors:
            index = min(errors)
            lines.append(f"Member {index} has stopped. {errors[index]}")
    shown = "".join(
        markup.text(x, "font-variant-numeric:tabular-nums;line-height:1.6") for x in lines
    )
    if printed := "\n".join(log):
        shown += markup.text(printed, "font-size:80%;line-height:1.3", "pre")
    return shown


def _headline(subject: Subject, activity: str) -> str:
    histories = [history for group in subjects.groups(subject).values() for history in group]
    recent = [history.recent_reward() for history in histories]
    rewards = [reward for reward in recent if not math.isnan(reward)]
    parts = [subject.title]
    if rewards:
        name = "median reward" if len(histories) > 1 else "reward"
        parts.append(f"{name} {np.median(rewards):.4g}")
    parts += [f"{subject.loop} loop on {subjects.example(subject).device}", activity]
    return " · ".join(parts)


def _verdict(fork: Population, first: Population, roster: Roster) -> str:
    """A sentence on whether a fork does better than the first population."""
    names = f"{roster.name(fork).capitalize()} against {roster.name(first)}"
    try:
        gain = fork.gain_over(first) if fork.seeds == first.seeds else None
    except DifferentTasks:
        return f"{names}: they are on different tasks, so their rewards tell nothing."
    if gain is None or math.isnan(gain.low):
        return f"{names}: it takes episodes from two or more shared seeds to tell."
    if gain.low > 0:
        verdict = "better"
    elif gain.high < 0:
        verdict = "worse"
    else:
        verdict = "no clear difference"
    return (
        f"{names}: {verdict}. Reward {gain.value:+.3g}, with a 95% interval from {gain.low:+.3g} "
        f"to {gain.high:+.3g}, at step {min(fork.steps, first.steps):,}."
    )


def error_html(error: Exception, trace: bool) -> str:
    """An error's message, and with `trace` its traceback, folded away."""
    summary = "".join(traceback.format_exception_only(error))
    shown = markup.text(summary, f"color:{markup.BAD};white-space:pre-wrap;line-height:1.4")
    if trace:
        details = markup.text("".join(traceback.format_exception(error)), "line-height:1.3", "pre")
        shown += f"<details><summary>Traceback</summary>{details}</details>"
    return shown
