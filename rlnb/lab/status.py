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
    histories = [history for group in subjects.groups(subject).values() for history in group]
    rewards = [x for history in histories if not math.isnan(x := history.recent_reward())]
    parts = [subject.title]
    if rewards:
        parts.append(f"{'median ' * (len(histories) > 1)}reward {np.median(rewards):.4g}")
    lines = [
        " · ".join([*parts, f"{subject.loop} loop on {subjects.example(subject).device}", activity])
    ]
    if isinstance(subject, Population):
        lines += [_verdict(fork, roster) for fork in roster.agents[1:]]
        lines += [f"Member {i} has stopped. {error}" for i, error in [*subject.errors.items()][:1]]
    shown = "".join(
        markup.text(x, "font-variant-numeric:tabular-nums;line-height:1.6") for x in lines
    )
    printed = "\n".join(log)
    return shown + (printed and markup.text(printed, "font-size:80%;line-height:1.3", "pre"))


def _verdict(fork: Population, roster: Roster) -> str:
    first = roster.agents[0]
    names = f"{roster.name(fork).capitalize()} against {roster.name(first)}"
    try:
        gain = fork.gain_over(first) if fork.seeds == first.seeds else None
    except DifferentTasks:
        return f"{names}: they are on different tasks, so their rewards tell nothing."
    if gain is None or math.isnan(gain.low):
        return f"{names}: it takes episodes from two or more shared seeds to tell."
    verdict = "better" if gain.low > 0 else "worse" if gain.high < 0 else "no clear difference"
    return (
        f"{names}: {verdict}. Reward {gain.value:+.3g}, with a 95% interval from {gain.low:+.3g} "
        f"to {gain.high:+.3g}, at step {min(fork.steps, first.steps):,}."
    )


def error_html(error: Exception, trace: bool) -> str:
    summary = "".join(traceback.format_exception_only(error))
    shown = markup.text(summary, f"color:{markup.BAD};white-space:pre-wrap;line-height:1.4")
    details = markup.text("".join(traceback.format_exception(error)), "line-height:1.3", "pre")
    return shown + f"<details><summary>Traceback</summary>{details}</details>" * trace
