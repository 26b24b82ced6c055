"""`compare`: gathers agents, sweeps and files into groups of runs."""

import dataclasses
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import rlnb
from rlnb.backend.checks import check_argument, flag, one_of
from rlnb.experiments.comparison import SCORES, Comparison, require_number
from rlnb.experiments.swept import load_sweep
from rlnb.records import checkpoint
from rlnb.records.episode_files import read_episodes
from rlnb.records.runs import HEADER, Objective, RunRecord, Tasks, condensed
from rlnb.records.task_identity import TaskIdentity, require_one_task

Groups = dict[str, list[RunRecord]]
Item = tuple[str | None, Any]  # the user's label, if any, and an agent, sweep, file or rule
_MONITORS_TASK = re.compile(rb'#.*"env_id"+: *"+([\w:/.-]+-v\d+)"')  # in its first line


def compare(
    *things: Any,
    score: str = "auto",
    maximize: str | None = None,
    minimize: str | None = None,
    env: Any = None,
    same_task: bool = False,
) -> Comparison:
    """Curves, interquartile means and probabilities of improvement, each with its interval.

    A thing is an agent, a planner, a sweep, the path of a sweep, history, checkpoint or
    `monitor.csv`, an evaluation, a function from an observation to an action, a list of those, or a
    dict of labels for any of them. Agents that differ only in seed form one group, as do the files
    of a list. `score` is "evaluation", or "training", which is all that files have. `maximize` or
    `minimize` names the number to judge by, in place of the agents' own choice.

    All must be scored on one task. `env` is one to evaluate the agents, planners and rules on, in
    place of their own. `same_task=True` declares that their tasks differ in nothing that matters.
    """
    score = check_argument("score", score, one_of("auto", *SCORES))
    same_task = check_argument("same_task", same_task, flag)
    items = [item for thing in things for item in _items(thing, None, None)]
    if not items:
        raise ValueError("compare needs agents, sweeps or files to compare.")
    files = [x for _, x in items if isinstance(x, Path)]
    if score == "evaluation" and files:
        raise ValueError(f"{files[0]} has only training episodes: use score='training'.")
    if score == "auto":
        score = "training" if files else "evaluation"
    objective = _objective(items, maximize, minimize)
    if env is not None and (score == "training" or not any(_plays(x) for _, x in items)):
        raise ValueError("env is for evaluating agents on, and here none is evaluated.")

    groups = _groups(items, score, objective, env)
    for label, runs in groups.items():
        require_number(runs, objective.name)
        if same_task:
            groups[label] = [dataclasses.replace(run, tasks=Tasks()) for run in runs]
    _require_one_task(groups, score, objective)
    comparison = Comparison(groups, score, "", objective)
    comparison.warn_if_few()
    return comparison


def _require_one_task(groups: Groups, score: str, objective: Objective) -> None:
    def task_of(run: RunRecord) -> TaskIdentity | None:
        # An algorithm's own figures come from training, whatever the score.
        is_a_figure = objective.name in run.late.keys() - {*run.measures, "length"}
        return run.tasks.training if score == "training" or is_a_figure else run.tasks.final

    require_one_task(
        ((label, task_of(run)) for label, runs in groups.items() for run in runs),
        "Evaluate the agents on one task, with env=. If the difference does not matter, as with "
        "a wrapper that only scales observations, say so with same_task=True.",
    )


def _groups(items: list[Item], score: str, objective: Objective, env: Any) -> Groups:
    sweeps = [x for name, x in items if isinstance(x, Comparison) and name is None]
    played = _played(items, score, env)
    groups: Groups = {}
    for number, (name, thing) in enumerate(items):
        if isinstance(thing, Comparison):
            prefix = name or (_numbered(thing, sweeps) if len(items) > 1 else None)
            found = _prefixed(thing.groups, prefix)
        elif isinstance(thing, Path):
            found = {str(name): [_file_run(thing, objective)]}
        else:
            label, runs = played[number]
            found = {name or label: runs}
        for label, runs in found.items():
            groups.setdefault(label, []).extend(runs)
    return groups


def _played(items: list[Item], score: str, env: Any) -> dict[int, tuple[str, list[RunRecord]]]:
    """By its place in the list: a label and the runs of all that is neither a sweep nor a file."""
    things = {i: x for i, (_, x) in enumerate(items) if not isinstance(x, Comparison | Path)}
    if not things:
        return {}
    from rlnb.experiments import live_runs  # which loads TensorFlow

    if score == "training" and not all(map(_is_agent, things.values())):
        raise ValueError(
            "A rule, a planner or an evaluation has no training to be scored by, as files are."
        )
    agents = [x for x in things.values() if _is_agent(x)]
    planners = [x for x in things.values() if _is_planner(x)]
    runs = {}
    for i, thing in things.items():
        if _is_agent(thing):
            runs[i] = live_runs.agent_run(thing, agents, score, env)
        elif _is_planner(thing):
            runs[i] = live_runs.planner_run(thing, planners, env)
    labels = live_runs.labels_of([(things[i], run) for i, run in runs.items()])
    played = {i: (label, [runs[i]]) for i, label in zip(runs, labels, strict=True)}
    for i in things.keys() - runs.keys():
        thing = things[i]
        if callable(thing):
            name = getattr(thing, "__name__", "evaluation")
            played[i] = name, live_runs.rule_runs(thing, agents or planners, env)
        else:
            played[i] = "evaluation", [RunRecord({}, None).evaluated(thing)]
    return played


def _file_run(path: Path, objective: Objective) -> RunRecord:
    episodes = read_episodes(path, objective.name)
    if episodes.empty:
        raise ValueError(f"{path} holds no finished episode.")
    name = _task_name_in(path)
    tasks = Tasks(TaskIdentity(name)) if name else Tasks()
    return RunRecord({}, None, tasks=tasks, **condensed(episodes))


def _task_name_in(path: Path) -> str | None:
    """The name of the task in a checkpoint or a monitor file. A CSV history has none."""
    if path.suffix == ".rlnb":
        return checkpoint.read(path)[0]["env"]["name"]
    for monitor in [path] if path.is_file() else sorted(path.glob("*monitor.csv")):
        with monitor.open("rb") as file:
            if found := _MONITORS_TASK.search(file.readline()):
                return found[1].decode()
    return None


def _objective(items: list[Item], maximize: str | None, minimize: str | None) -> Objective:
    """The number to judge by: the one asked for, or else the one that the items agree on."""
    if maximize or minimize:
        return Objective.of(maximize, minimize)
    own = {x.objective for _, x in items if isinstance(x, Comparison)}
    own |= {Objective.of(x.config.maximize, x.config.minimize) for _, x in items if _is_agent(x)}
    if len(own) > 1:
        names = sorted(x.name for x in own)
        raise ValueError(f"These are judged differently, by {names}: give maximize= or minimize=.")
    return own.pop() if own else Objective()


def _is_agent(thing: object) -> bool:
    """Whether it is an agent, found without loading TensorFlow, which files alone do not need."""
    return "rlnb.core" in sys.modules and isinstance(thing, rlnb.Agent)


def _is_planner(thing: object) -> bool:
    return "rlnb.core" in sys.modules and isinstance(thing, rlnb.core.Planner)


def _plays(thing: object) -> bool:
    return _is_agent(thing) or _is_planner(thing)


def _items(thing: Any, name: str | None, list_name: str | None) -> list[Item]:
    """Each agent, sweep, file or rule in a thing, with the label that the user has given it.

    A file that has no label is called `list_name`, after the list that it is in.
    """
    if isinstance(thing, Mapping):
        return [item for key, x in thing.items() for item in _items(x, str(key), None)]
    is_rule = callable(thing) and not isinstance(thing, type)
    if isinstance(thing, Comparison) or _plays(thing) or is_rule:
        return [(name, thing)]
    if isinstance(thing, str | os.PathLike):
        path = Path(thing).expanduser()
        if (path / HEADER).exists():
            return [(name, load_sweep(path))]
        return [(name or list_name or os.fspath(thing), path)]
    try:
        parts = list(thing)
    except TypeError:
        from rlnb.training.loops.scoring import Evaluation  # which loads TensorFlow

        if isinstance(thing, Evaluation):
            return [(name, thing)]
        raise TypeError(f"compare takes agents, sweeps, paths and rules; got {thing!r}.") from None
    if not parts:
        which = f"the list for {name!r}" if name else "the list"
        raise ValueError(f"There is nothing in {which}.")
    first = next((os.fspath(x) for x in parts if isinstance(x, str | os.PathLike)), "")
    list_name = f"{first} …" if len(parts) > 1 else first
    return [item for x in parts for item in _items(x, name, list_name)]


def _prefixed(groups: Groups, prefix: str | None) -> Groups:
    if prefix is None:
        return groups
    return {f"{prefix}, {k}" if len(groups) > 1 else prefix: runs for k, runs in groups.items()}


def _numbered(sweep: Comparison, sweeps: list[Comparison]) -> str:
    alike = [other for other in sweeps if other.title == sweep.title]
    return f"{sweep.title} ({alike.index(sweep) + 1})" if len(alike) > 1 else sweep.title
