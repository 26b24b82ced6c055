"""The dashboard's sentences: what the agent on the screen is doing, and errors."""

import traceback

from rlnb.lab import differences, subjects
from rlnb.lab.roster import Roster
from rlnb.populations.population import Population
from rlnb.records.history import RECENT
from rlnb.views import markup


def status(roster: Roster, activity: str) -> dict[str, object]:
    """The line at the foot of the dashboard, and any that stand above its curves."""
    subject = roster.shown
    histories = [history for group in subjects.groups(subject).values() for history in group]
    facts = [subject.title]
    if reward := differences.recent_reward(histories):
        episodes = min(RECENT, max(history.count_episodes() for history in histories))
        last = "the last episode" if episodes == 1 else f"the last {episodes} episodes"
        average = "median" if len(histories) > 1 else "mean"
        facts.append(f"{average} reward {reward} over {last}")
    facts.append(f"{subject.loop} loop on {subjects.example(subject).device}")

    # With the first one selected, the verdict is on the newest fork.
    fork = roster.agents[-1] if roster.selected is roster.agents[0] else roster.selected
    notices = [differences.verdict(fork, roster)]
    if isinstance(subject, Population) and subject.errors:
        index = min(subject.errors)
        notices.append(f"Member {index} has stopped. {subject.errors[index]}")
    return {"facts": " · ".join(facts), "activity": activity, "notices": [*filter(None, notices)]}


def error_html(error: BaseException, trace: bool) -> str:
    """An error's message, and with `trace` its traceback, folded away."""
    summary = "".join(traceback.format_exception_only(error))
    shown = markup.text(summary, "white-space:pre-wrap")
    if trace:
        details = markup.text("".join(traceback.format_exception(error)), tag="pre")
        shown += f"<details><summary>Traceback</summary>{details}</details>"
    return shown
