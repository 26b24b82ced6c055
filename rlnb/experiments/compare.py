"""`compare`: gathers agents, sweeps and files into groups of runs."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import rlnb
from rlnb.experiments.comparison import SCORES, Comparison, require_number
from rlnb.experiments.swept import load_sweep
from rlnb.records.episode_files import read_episodes
from rlnb.records.runs import HEADER, Objective, RunRecord, condensed, label_of, plain_value
from rlnb.runtime.checks import check_argument, one_of


def compare(
    *things: Any, score: str = "auto", maximize: str | None = None, minimize: str | None = None
) -> Comparison:
    """Curves, interquartile means and probabilities of improvement, each with its interval.

    A thing is an agent, a sweep, the path of a sweep, history, checkpoint or `monitor.csv`, an
    evaluation, a function from an observation to an action, a list of those, or a dict of labels
    for any of them. Agents that differ only in seed form one group, as do the files of a list.
    `score` is "evaluation", or "training", which is all that files have. `maximize` or `minimize`
    names the number to judge by, in place of the agents' own choice.
    """
    score = check_argument("score", score, one_of("auto", *SCORES))
    items = [item for thing in things for item in _items(thing, None, None)]
    if not items:
        raise ValueError("compare needs agents, sweeps or files to compare.")
    files = [x for _, x in items if isinstance(x, Path)]
    if score == "evaluation" and files:
        raise ValueError(f"{files[0]} has only training episodes: use score='training'.")
    score = ("training" if files else "evaluation") if score == "auto" else score

    agents = [x for _, x in items if _is_agent(x)]
    sweeps = [x for name, x in items if isinstance(x, Comparison) and name is None]
    objective = _objective(items, maximize, minimize)
    groups: dict[str, list[RunRecord]] = {}
    for name, x in items:
        found: dict[str, list[RunRecord]]
        if isinstance(x, Comparison):
            prefix = name or (_numbered(x, sweeps) if len(items) > 1 else None)
            found = _prefixed(x.groups, prefix)
        elif _is_agent(x):
            run = _run_of(x, agents, score)
            found = {name or _label(x, run, agents): [run]}
        elif isinstance(x, Path):
            if (episodes := read_episodes(x, objective.name)).empty:
                raise ValueError(f"{x} holds no finished episode.")
            found = {name: [RunRecord({}, None, **condensed(episodes))]}
        else:
            found = {name or getattr(x, "__name__", "evaluation"): _untrained(x, agents, score)}
        for label, runs in found.items():
            groups.setdefault(label, []).extend(runs)
    for runs in groups.values():
        require_number(runs, objective.name)
    comparison = Comparison(groups, score, "", objective)
    comparison.warn_if_few()
    return comparison


def _objective(items: list[tuple[Any, Any]], maximize: Any, minimize: Any) -> Objective:
    if maximize or minimize:
        return Objective.of(maximize, minimize)
    own = {x.objective for _, x in items if isinstance(x, Comparison)}
    own |= {Objective.of(x.config.maximize, x.config.minimize) for _, x in items if _is_agent(x)}
    if len(own) > 1:
        names = sorted(x.name for x in own)
        raise ValueError(f"These are judged differently, by {names}: give maximize= or minimize=.")
    return own.pop() if own else Objective()


def _untrained(thing: Any, agents: "list[rlnb.Agent]", score: str) -> list[RunRecord]:
    """An evaluation is one run. A rule plays the episodes that the agents are evaluated on."""
    if score == "training":
        raise ValueError("A rule or an evaluation has no training to be scored by, as files are.")
    if not callable(thing):
        return [RunRecord({}, None).evaluated(thing)]
    if len({_task_name(agent) for agent in agents}) != 1:
        raise ValueError(
            "A rule needs agents beside it, all on the task that it is to play. Otherwise, give "
            "[agent.evaluate(policy=rule, seed=seed) for seed in range(5)]."
        )
    return [
        RunRecord({}, seed).evaluated(agent.evaluate(agent.config.eval_episodes, policy=thing))
        for seed, agent in {agent.seed: agent for agent in agents}.items()
    ]


def _task_name(agent: "rlnb.Agent") -> str:
    from rlnb.run.run import Run

    return Run.of(agent).task.name


def _is_agent(thing: Any) -> bool:
    """There can be none unless TensorFlow is loaded, which files alone need not wait for."""
    return "rlnb.core" in sys.modules and isinstance(thing, rlnb.Agent)


def _items(thing: Any, name: str | None, list_name: str | None) -> list[tuple[Any, Any]]:
    """Each agent, sweep or file, with the label that the user has given it."""
    if isinstance(thing, Mapping):
        return [item for key, x in thing.items() for item in _items(x, str(key), None)]
    untrained = hasattr(type(thing), "reward_per_step") or (
        callable(thing) and not isinstance(thing, type)
    )
    if isinstance(thing, Comparison) or _is_agent(thing) or untrained:
        return [(name, thing)]
    if isinstance(thing, str | os.PathLike):
        if ((path := Path(thing).expanduser()) / HEADER).exists():
            return [(name, load_sweep(path))]
        return [(name or list_name or os.fspath(thing), path)]
    try:
        parts = list(thing)
    except TypeError:
        raise TypeError(f"compare takes agents, sweeps, paths and rules; got {thing!r}.") from None
    if not parts:
        raise ValueError(f"There is nothing in the list{f' for {name!r}' * bool(name)}.")
    first = next((os.fspath(x) for x in parts if isinstance(x, str | os.PathLike)), "")
    return [item for x in parts for item in _items(x, name, first + " …" * (len(parts) > 1))]


def _prefixed(groups: dict[str, list[RunRecord]], prefix: str | None) -> dict[str, list[RunRecord]]:
    if prefix is None:
        return groups
    return {f"{prefix}, {k}" if len(groups) > 1 else prefix: runs for k, runs in groups.items()}


def _numbered(sweep: Comparison, sweeps: list[Comparison]) -> str:
    alike = [other for other in sweeps if other.title == sweep.title]
    return sweep.title + f" ({alike.index(sweep) + 1})" * (len(alike) > 1)


def _run_of(agent: "rlnb.Agent", agents: "list[rlnb.Agent]", score: str) -> RunRecord:
    """Its settings are those in which the agents of its class differ."""
    peers = [other.config.to_dict() for other in agents if type(other) is type(agent)]
    settings = {
        name: plain_value(value)
        for name, value in agent.config.to_dict("scalar", "switch", "shape", "fixed").items()
        if name not in ("replay_path", "device", "track")
        and any(plain_value(peer[name]) != plain_value(value) for peer in peers)
    }
    tables = agent.history.episodes, agent.history.updates, agent.history.evaluations
    run = RunRecord(settings, agent.seed, steps=agent.steps, **condensed(*tables))
    if score == "training":
        return run
    result = agent.evaluate(agent.config.eval_episodes, epsilon=agent.config.eval_epsilon)
    return run.evaluated(result)


def _label(agent: "rlnb.Agent", run: RunRecord, agents: "list[rlnb.Agent]") -> str:
    from rlnb.run.run import Run

    def name_of(x: "rlnb.Agent") -> str:
        several = len({_task_name(other) for other in agents}) > 1
        return type(x).__name__ + f" on {_task_name(x)}" * several

    def kind_of(x: "rlnb.Agent") -> Any:
        """What can differ between agents of one name: a redefined class, the model, the options."""
        return type(x), Run.of(x).model_hash, Run.of(x).task.key()

    kinds = list(dict.fromkeys(kind_of(x) for x in agents if name_of(x) == name_of(agent)))
    name = name_of(agent) + f" ({kinds.index(kind_of(agent)) + 1})" * (len(kinds) > 1)
    return ", ".join(filter(None, [name, label_of(run.settings)]))
