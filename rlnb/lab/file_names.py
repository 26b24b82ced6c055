"""Names the files that the dashboard's Save writes."""

import re
from pathlib import Path

from rlnb.lab.subjects import Subject, run_of
from rlnb.populations.population import Population


def unused_path(subject: Subject, name: str) -> Path:
    """A path in this folder that no file has yet, such as DQN-CartPole-v1-fork-1-5000.rlnb.

    `name` is what the dashboard calls the agent or the population.
    """
    run = run_of(subject)
    words = [run.name, run.task.name]
    if isinstance(subject, Population):
        words.append("population")
    if name != "original":
        words += name.split()
    words.append(str(subject.steps))
    stem = re.sub(r"[^\w-]", "_", "-".join(words))

    path = Path(f"{stem}.rlnb")
    number = 1
    while path.exists():
        number += 1
        path = Path(f"{stem}-{number}.rlnb")
    return path


def code_to_open(subject: Subject, path: Path) -> str:
    """The call that opens a file in which this agent or population has been saved."""
    function = "load_population" if isinstance(subject, Population) else "load"
    return f"rlnb.{function}({str(path)!r})"
