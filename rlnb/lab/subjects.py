"""What a dashboard steers is an agent or a population. These are the few ways they differ."""

from collections.abc import Callable, Generator
from typing import Any, TypeAlias

from rlnb.core.agent import Agent
from rlnb.populations import rounds
from rlnb.populations.population import Population
from rlnb.records.history import History
from rlnb.records.step import Step
from rlnb.training import forking, learning, rewinding, stepping
from rlnb.training.run import Run
from rlnb.views.progress import Monitor

Subject: TypeAlias = Agent | Population
_ROUND_SECONDS = 0.4


def example(subject: Subject) -> Agent:
    """The one whose policy, values and updates are shown."""
    return subject.example if isinstance(subject, Population) else subject


def run_of(subject: Subject) -> Run:
    return Run.of(example(subject))


def groups(subject: Subject) -> dict[str, list[History]]:
    return subject.groups() if isinstance(subject, Population) else {"": [subject.history]}


def calls(subject: Subject, log: Monitor, pause: Callable[[], Any]) -> Generator[None, Any, None]:
    """Trains for a moment each time that it is sent a limit on the steps."""
    if isinstance(subject, Population):
        return rounds.iterate(subject, subject.members, None, log, _ROUND_SECONDS)
    return learning.iterate(Run.of(subject), None, None, None, lambda: log, pause=pause)


def step(subject: Subject, log: Monitor) -> Step:
    return (
        subject.step() if isinstance(subject, Population) else stepping.step(Run.of(subject), log)
    )


def rewound(subject: Subject, step: int) -> tuple[Any, str]:
    if isinstance(subject, Population):
        return subject.rewound(step)
    return rewinding.rewound(Run.of(subject), step)


def become(subject: Subject, other: Any = None) -> Any:
    """Make it a copy of the other, or else untrained. Returns it as it was."""
    if isinstance(subject, Population):
        old, subject.members = Population(subject.members), (other or subject.untrained()).members
        return old
    return forking.replace(subject, other.fork()) if other else forking.reset(subject)
