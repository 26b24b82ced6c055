"""`compare`: gathers agents, sweeps and files into groups of runs."""

import dataclasses
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

import rlnb
from rlnb.backend.checks import OPTIONAL_COUNT, Number, check_argument, flag, one_of
from rlnb.experiments.comparison import SCORES, Comparison, require_number
from rlnb.experiments.paired import PairedComparison
from rlnb.experiments.swept import load_sweep
from rlnb.records import checkpoint
from rlnb.records.episode_files import read_episodes
from rlnb.records.runs import HEADER, Objective, RunRecord, Tasks, condensed
from rlnb.records.task_identity import TaskIdentity, first_difference, require_one_task

if TYPE_CHECKING:
    from rlnb.training.episodes import Episodes
    from rlnb.training.options import GivenOptions

Groups = dict[str, list[RunRecord]]
Item = tuple[str | None, Any]  # the user's label, if any, and an agent, sweep, file or rule
_MONITORS_TASK = re.compile(rb'#.*"env_id"+: *"+([\w:/.-]+-v\d+)"')  # in its first line


class _Played(NamedTuple):
    """What has come of an agent, a planner, a rule or an evaluation."""

    label: str
    runs: list[RunRecord]
    results: list["Episodes"]  # of those runs, if they were evaluated here


def compare(
    *things: Any,
    score: str = "auto",
    maximize: str | None = None,
    minimize: str | None = None,
    env: Any = None,
    options: "GivenOptions" = None,
    episodes: int | None = None,
    seed: int | None = None,
    record: bool = False,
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

    With any of `env`, `options`, `episodes`, `seed` and `record`, which are as for `evaluate`, all
    play the same episodes. The result then also has `difference(a, b)`, with a paired interval.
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
    is_offline = any(_is_agent(x) and x.learns_offline for _, x in items)
    if is_offline and score == "training" and objective.name == "reward":
        raise ValueError(
            "An agent that learns from data has no training episodes to score. Evaluate it on an "
            "env=, or if there is none, use rlnb.estimate(agent, data)."
        )
    together = _together(items, score, env, options, episodes, seed, record)

    logged = {path: _episodes_in(path, objective) for path in files}
    span = _longest(items, logged)
    played = _played(items, score, together, span)
    from_files = {path: _file_run(path, episodes, span) for path, episodes in logged.items()}
    groups = _groups(items, played, from_files)
    for label, runs in groups.items():
        require_number(runs, objective.name)
        if same_task:
            groups[label] = [dataclasses.replace(run, tasks=Tasks()) for run in runs]
    _require_one_task(groups, score, objective)
    if together and len(played) == len(items) and _all_have(played, objective.name):
        evaluations: dict[str, list[Episodes]] = {label: [] for label in groups}
        for _, (label, _, results) in sorted(played.items()):
            evaluations[label] += results
        return PairedComparison(groups, objective, evaluations)
    comparison = Comparison(groups, score, "", objective)
    comparison.warn_if_few()
    return comparison


def _together(
    items: list[Item],
    score: str,
    env: Any,
    options: "GivenOptions",
    episodes: int | None,
    seed: int | None,
    record: bool,
) -> dict[str, Any]:
    """The keywords of `evaluate` with which all play the same episodes, if the user gave any."""
    keywords = {
        "env": env,
        "options": options,
        "episodes": check_argument("episodes", episodes, OPTIONAL_COUNT),
        "seed": check_argument("seed", seed, Number(0, whole=True, optional=True)),
        "record": check_argument("record", record, flag),
    }
    given = [name for name, x in keywords.items() if x is not None and x is not False]
    if not given:
        return {}
    if score == "training" or not any(_plays(x) or callable(x) for _, x in items):
        raise ValueError(f"{given[0]} is for evaluating agents on, and here none is evaluated.")
    if options is None or isinstance(options, Mapping):
        usual = max((x.config.eval_episodes for _, x in items if _plays(x)), default=10)
        # Given options, even empty ones, `evaluate` seeds each episode by its number alone.
        keywords["options"] = [options or {}] * (episodes or usual)
    return keywords | {"seed": seed or 0}


def _all_have(played: dict[int, _Played], name: str) -> bool:
    """Whether all were evaluated here, and have this number for each episode."""
    return all(x.results and all(name in r.episodes for r in x.results) for x in played.values())


def _require_one_task(groups: Groups, score: str, objective: Objective) -> None:
    def task_of(run: RunRecord) -> TaskIdentity | None:
        # An algorithm's own figures come from training, whatever the score.
        is_a_figure = objective.name in run.late.keys() - {*run.measures, "length"}
        task = run.tasks.training if score == "training" or is_a_figure else run.tasks.final
        # Any number but the reward means the same under all weights.
        return task.unweighted() if task and objective.name != "reward" else task

    tasks = [(label, task_of(run)) for label, runs in groups.items() for run in runs]
    mend = (
        "Evaluate the agents on one task, with env=. If the difference does not matter, as with "
        "a wrapper that only scales observations, say so with same_task=True."
    )
    if not first_difference((label, task and task.unweighted()) for label, task in tasks):
        mend = "Judge them by a number that no weight changes, as in maximize='sales'."
    require_one_task(tasks, mend)


def _longest(items: list[Item], logged: Mapping[Path, pd.DataFrame]) -> int:
    """The steps of the longest run. All are averaged alike, so that shared pasts coincide."""
    of_agents = [x.steps for _, x in items if _is_agent(x)]
    of_files = [int(episodes["step"].max()) for episodes in logged.values()]
    return max(of_agents + of_files, default=0)


def _groups(
    items: list[Item], played: dict[int, _Played], from_files: Mapping[Path, RunRecord]
) -> Groups:
    sweeps = [x for name, x in items if isinstance(x, Comparison) and name is None]
    groups: Groups = {}
    for number, (name, thing) in enumerate(items):
        if isinstance(thing, Comparison):
            prefix = name or (_numbered(thing, sweeps) if len(items) > 1 else None)
            found = _prefixed(thing.groups, prefix)
        elif isinstance(thing, Path):
            found = {str(name): [from_files[thing]]}
        else:
            found = {played[number].label: played[number].runs}
        for label, runs in found.items():
            groups.setdefault(label, []).extend(runs)
    return groups


def _played(
    items: list[Item], score: str, together: dict[str, Any], span: int
) -> dict[int, _Played]:
    """All that is neither a sweep nor a file, by its place in the list."""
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
    runs, results = {}, {}
    for i, thing in things.items():
        if _is_agent(thing):
            runs[i], results[i] = live_runs.agent_run(thing, agents, score, together, span)
        elif _is_planner(thing):
            runs[i], results[i] = live_runs.planner_run(thing, planners, together)
    labels = live_runs.labels_of([(things[i], run) for i, run in runs.items()])
    played = {i: _Played(x, [runs[i]], results[i]) for i, x in zip(runs, labels, strict=True)}
    rules = [x for i, x in things.items() if i not in runs and callable(x) and not items[i][0]]
    for i in things.keys() - runs.keys():
        thing = things[i]
        if callable(thing):
            label = items[i][0] or live_runs.rule_label(thing, rules)
            played[i] = _Played(label, *live_runs.rule_runs(thing, agents or planners, together))
        else:
            played[i] = _Played("evaluation", [RunRecord({}, None).evaluated(thing)], [])
    return {i: x._replace(label=items[i][0] or x.label) for i, x in played.items()}


def _episodes_in(path: Path, objective: Objective) -> pd.DataFrame:
    episodes = read_episodes(path, objective.name)
    if episodes.empty:
        raise ValueError(f"{path} holds no finished episode.")
    return episodes


def _file_run(path: Path, episodes: pd.DataFrame, span: int) -> RunRecord:
    name = _task_name_in(path)
    tasks = Tasks(TaskIdentity(name)) if name else Tasks()
    return RunRecord({}, None, tasks=tasks, **condensed(episodes, span=span))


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
