"""What a dashboard steers is an agent or a population. These are the few ways they differ."""

from collections.abc import Callable, Generator
from typing import Any, TypeAlias

from rlnb.core.agent import Agent
from rlnb.parts.common_settings import CommonSettings
from rlnb.parts.memory import Memory
from rlnb.parts.part import parts_in
from rlnb.populations import rounds
from rlnb.populations.population import Population
from rlnb.records.history import History
from rlnb.records.step import Step
from rlnb.training import forking, learning, rewinding, stepping
from rlnb.training.run import Run
from rlnb.training.task_settings import FAMILY
from rlnb.views.progress import Monitor

Subject: TypeAlias = Agent | Population
_ROUND_SECONDS = 0.4


def example(subject: Subject) -> Agent:
    """The agent whose policy, values and updates are shown: of a population, the first."""
    return subject.example if isinstance(subject, Population) else subject


def run_of(subject: Subject) -> Run:
    return Run.of(example(subject))


def have_same_controls(one: Subject, other: Subject) -> bool:
    """Whether both are agents or both populations, and their settings have the same names."""
    same_type = isinstance(one, Population) == isinstance(other, Population)
    ours, theirs = (list(x.config.without_members(FAMILY).kinds()) for x in (one, other))
    return same_type and ours == theirs


def config_of(subject: Subject) -> CommonSettings:
    """Its settings, among them each of the task's parameters that is a single value."""
    run = run_of(subject)
    return run.task_settings.spelt_out(run.settings)


def has_memory(subject: Subject) -> bool:
    """Whether it is an agent that stores the steps that it takes."""
    is_online = isinstance(subject, Agent) and not subject.learns_offline
    return is_online and bool(parts_in(subject, Memory))


def key_of(subject: Subject) -> str:
    """The name by which the browser says whose curve was clicked."""
    return str(id(subject))


def groups(subject: Subject) -> dict[str, list[History]]:
    """The histories by label. An agent is one group with no label."""
    return subject.groups() if isinstance(subject, Population) else {"": [subject.history]}


def examples(subject: Subject) -> list[Agent]:
    """For each group, an agent with its settings, only to look at."""
    if not isinstance(subject, Population):
        return [subject]
    firsts: dict[str, Agent] = {}
    for member in subject.members:
        firsts.setdefault(member.label, member.example)
    return list(firsts.values())


def first_history(subject: Subject) -> History:
    return subject.members[0].history if isinstance(subject, Population) else subject.history


def change_rows(subject: Subject) -> list[dict[str, Any]]:
    """The changes of its settings and its task. Those of a population are its first member's."""
    return list(first_history(subject).change_rows)


def calls(subject: Subject, log: Monitor, pause: Callable[[], Any]) -> Generator[None, Any, None]:
    """A generator that trains for a moment each time that it is sent a limit on the steps."""
    if isinstance(subject, Population):
        return rounds.iterate(subject, subject.members, None, log, _ROUND_SECONDS)
    return learning.iterate(Run.of(subject), None, None, None, lambda: log, pause=pause)


def step(subject: Subject, log: Monitor) -> Step:
    if isinstance(subject, Population):
        return subject.step()
    return stepping.step(Run.of(subject), log)


def rewound(subject: Subject, step: int) -> tuple[Subject, str]:
    """A copy as it was at that step, and a caveat if the copy is only near that."""
    if isinstance(subject, Population):
        return subject.rewound(step)
    past, caveat = rewinding.rewound(Run.of(subject), step)
    assert isinstance(past, Agent)
    return past, caveat


def become(subject: Subject, other: Subject | None = None) -> Subject:
    """Make `subject` a copy of `other`, or with None untrained. Returns its old self."""
    if isinstance(subject, Population):
        old = Population(subject.members)
        new = other if isinstance(other, Population) else subject.untrained()
        subject.members = new.members
        return old
    if isinstance(other, Agent):
        return forking.replace(subject, other.fork())
    return forking.reset(subject)
