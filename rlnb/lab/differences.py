"""How a dashboard's agents differ: in their settings, their tasks and their rewards."""

import math
from collections.abc import Sequence

import numpy as np

from rlnb.lab import subjects
from rlnb.lab.roster import Roster
from rlnb.lab.subjects import Subject
from rlnb.populations.population import Population
from rlnb.records.history import History
from rlnb.records.task_identity import DifferentTasks

_TASK = "the task"  # which no setting can be called
_LONGEST = 24  # characters of a name or a value, beside an agent's name


def differing(agents: Sequence[Subject]) -> dict[str, list[str]]:
    """By name, each agent's value of every setting in which any two of them differ."""
    everyones = [_telling_settings(subject) for subject in agents]
    names = dict.fromkeys(name for settings in everyones for name in settings)
    found = {}
    for name in names:
        values = [settings.get(name, "–") for settings in everyones]
        if any(value != values[0] for value in values):
            found[name] = [getattr(value, "__name__", str(value)) for value in values]

    recipes = [subjects.run_of(subject).task.recipe for subject in agents]
    tasks = list(dict.fromkeys(recipes))
    if len(tasks) > 1:
        found[_TASK] = [f"task {tasks.index(recipe) + 1}" for recipe in recipes]
    return found


def _telling_settings(subject: Subject) -> dict[str, object]:
    config = subjects.config_of(subject)
    shared = config.declared_with("shared")  # the others differ in every fork
    telling = shared.keys() - config.with_role("source").keys()
    return {name: value for name, value in config.to_dict().items() if name in telling}


def from_the_first(roster: Roster, subject: Subject) -> str:
    """How an agent differs from the first, or any of its groups from the same group of that."""
    pairs = zip(subjects.examples(roster.agents[0]), subjects.examples(subject), strict=False)
    found: dict[str, str] = {}
    for first, own in pairs:
        if first is not own:
            found |= {name: values[1] for name, values in differing([first, own]).items()}
    return _in_words(found)


def group_labels(subject: Subject) -> list[str]:
    """For each group, its present values of the settings in which the groups differ."""
    examples = subjects.examples(subject)
    varied = differing(examples) if len(examples) > 1 else {}
    return [_in_words({k: values[i] for k, values in varied.items()}) for i in range(len(examples))]


def _in_words(values: dict[str, str]) -> str:
    words = [
        "another task" if name == _TASK else f"{_short(name)}={_short(value)}"
        for name, value in values.items()
    ]
    return ", ".join(words)


def _short(text: str) -> str:
    half = _LONGEST // 2
    return text if len(text) <= _LONGEST else f"{text[:half]}…{text[1 - half :]}"


def table(roster: Roster) -> dict[str, object]:
    """A row for each line on the curves, and a column for each setting that differs."""
    rows: list[dict[str, object]] = []
    examples: list[Subject] = []
    for subject in roster.agents:
        examples += subjects.examples(subject)
        groups = subjects.groups(subject).values()
        for line, histories in zip(roster.lines(subject), groups, strict=True):
            facts = {
                "name": roster.name(subject),
                "steps": f"{subject.steps:,}",
                "reward": recent_reward(histories) or "–",
            }
            rows.append(line._asdict() | facts)
    differences = differing(examples)
    for i, row in enumerate(rows):
        row["settings"] = [values[i] for values in differences.values()]
    verdicts = [verdict(fork, roster) for fork in roster.agents[1:]]
    return {"settings": list(differences), "rows": rows, "verdicts": list(filter(None, verdicts))}


def recent_reward(histories: list[History]) -> str:
    """The median of the runs' recent rewards. It is empty until an episode has ended."""
    recent = [history.recent_reward() for history in histories]
    rewards = [reward for reward in recent if not math.isnan(reward)]
    return f"{np.median(rewards):.4g}" if rewards else ""


def verdict(fork: Subject, roster: Roster) -> str:
    """A sentence on whether a population does better than the first. One agent cannot tell."""
    first = roster.agents[0]
    if fork is first or not (isinstance(fork, Population) and isinstance(first, Population)):
        return ""
    names = f"{roster.name(fork).capitalize()} against {roster.name(first)}"
    try:
        gain = fork.gain_over(first) if fork.seeds == first.seeds else None
    except DifferentTasks:
        return f"{names}: they are on different tasks, so their rewards tell nothing."
    if gain is None or math.isnan(gain.low):
        return f"{names}: it takes episodes from two or more shared seeds to tell."
    if gain.low > 0:
        word = "better"
    elif gain.high < 0:
        word = "worse"
    else:
        word = "no clear difference"
    return (
        f"{names}: {word}. Reward {gain.value:+.3g}, with a 95% interval from {gain.low:+.3g} "
        f"to {gain.high:+.3g}, at step {min(fork.steps, first.steps):,}."
    )
