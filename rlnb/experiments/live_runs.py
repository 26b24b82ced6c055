"""Scores agents, planners and rules for `compare`. Files and sweeps need none of this."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from rlnb.adapters.identify import identify
from rlnb.core import Agent, Planner
from rlnb.records.families import FAMILY
from rlnb.records.runs import RunRecord, Tasks, condensed, label_of, plain_value
from rlnb.training.episodes import Episodes
from rlnb.training.rules import evaluate_alone
from rlnb.training.run import Run

Keywords = Mapping[str, Any]  # for `evaluate`


def tasks_of(agent: Agent) -> Tasks:
    run = Run.of(agent)
    with run.lock:
        weights = run.settings.reward_weights(run.steps)
        training = identify(run.task).paying(weights)
        if run.eval_task is None:
            return Tasks(training, training)
        return Tasks(training, identify(run.eval_task, run.task).paying(weights))


def agent_run(
    agent: Agent, agents: Sequence[Agent], score: str, keywords: Keywords, span: int
) -> tuple[RunRecord, list[Episodes]]:
    """An agent's record, with the settings in which the `agents` differ, and any evaluation.

    `span` is the steps of the longest run that it is compared with.
    """
    with Run.of(agent).lock:
        Run.of(agent).follow_task()  # so that what was assigned by hand is among its changes
    history = agent.history
    summed_up = condensed(history.episodes, history.updates, history.evaluations, span)
    settings = _own_settings(agent, agents, score)
    tasks = _as_trained_on(tasks_of(agent), agent)
    run = RunRecord(settings, agent.seed, steps=agent.steps, tasks=tasks, **summed_up)
    if score == "training":
        return _since_its_last_move(run, agent), []
    if not keywords:
        return evaluated(run, agent), []
    result = agent.evaluate(**keywords)
    if keywords["env"] is None and not any(result.options):
        return evaluated(run, agent, result), [result]
    return run.evaluated(result), [result]


def _later_edits(agent: Agent) -> pd.DataFrame:
    """The changes to its task's parameters since its last episode."""
    changes = agent.history.changes
    edits = changes.loc[[name.startswith(FAMILY) for name in changes["setting"]]]
    last_episode = agent.history.episodes["step"].max()  # with none, NaN leaves no row
    return edits[edits["step"] >= last_episode]


def _as_trained_on(tasks: Tasks, agent: Agent) -> Tasks:
    """The tasks are read as they are now. That of training gets back what was edited since."""
    parts = {}
    for name, rows in _later_edits(agent).groupby("setting"):
        then, now = str(rows["old"].iloc[0]), str(rows["new"].iloc[-1])
        if then != now:
            parts[f"{name} before its edit"] = then
    if not parts or tasks.training is None:
        return tasks
    training = dataclasses.replace(tasks.training, parts={**tasks.training.parts, **parts})
    return tasks._replace(training=training)


def evaluated(run: RunRecord, agent: Agent, result: Episodes | None = None) -> RunRecord:
    """The record with the agent's final evaluation on its own test task, unless that is given."""
    tasks = run.tasks
    run = run.evaluated(result or agent.evaluate())
    if run.tasks.final is None or tasks.evaluation is None:
        return run
    # A trial knows more of the task than an evaluation does, but for the state that only that met.
    final = dataclasses.replace(
        tasks.evaluation, state=tasks.evaluation.state | run.tasks.final.state
    )
    return dataclasses.replace(run, tasks=tasks._replace(final=final))


def _since_its_last_move(run: RunRecord, agent: Agent) -> RunRecord:
    """The record, scored only on the episodes since its task or its reward last changed."""
    episodes = agent.history.episodes
    of_the_task = agent.config.with_role("task")
    last_move = agent.history.last_change_of_task(of_the_task, edits_before=episodes["step"].max())
    if last_move < 0 or episodes.empty:
        return run
    later = condensed(episodes[episodes["step"] > last_move])
    if later["late_reward"] is None:
        raise ValueError(
            f"{agent.title} has ended no episode since set_env, or since a setting of its task "
            "changed, so it has no training score on that task. "
            "Train it further, or use score='evaluation'."
        )
    return dataclasses.replace(run, late_reward=later["late_reward"], late=run.late | later["late"])


def planner_run(
    planner: Planner, planners: Sequence[Planner], keywords: Keywords
) -> tuple[RunRecord, list[Episodes]]:
    settings = _own_settings(planner, planners, "evaluation")
    result = planner.evaluate(**keywords)
    return RunRecord(settings, planner.seed).evaluated(result), [result]


def rule_runs(
    rule: Callable[..., Any], beside: Sequence[Agent | Planner], keywords: Keywords
) -> tuple[list[RunRecord], list[Episodes]]:
    """A rule's record and evaluation for each seed, on the episodes of the agents `beside` it."""
    results: dict[int | None, Episodes]
    if beside:
        players = beside[:1] if keywords else beside  # with those, all seeds meet the same episodes
        by_seed = {agent.seed: agent for agent in players}
        results = {seed: x.evaluate(policy=rule, **keywords) for seed, x in by_seed.items()}
    elif keywords.get("env") is not None:
        results = {None: evaluate_alone(rule, **keywords)}
    else:
        raise ValueError("A rule needs agents beside it, to play their task, or else env=.")
    runs = [RunRecord({}, seed).evaluated(result) for seed, result in results.items()]
    return [dataclasses.replace(run, how=None) for run in runs], list(results.values())


def rule_label(rule: Callable[..., Any], rules: Sequence[Callable[..., Any]]) -> str:
    """Its name, with a number if other `rules` have that name too, as lambdas do."""
    name = getattr(rule, "__name__", "rule")
    namesakes = [x for x in rules if getattr(x, "__name__", "rule") == name]
    return f"{name} ({namesakes.index(rule) + 1})" if len(namesakes) > 1 else name


def _own_settings(
    agent: Agent | Planner, others: Sequence[Agent | Planner], score: str
) -> dict[str, Any]:
    peers = [other.config.to_dict() for other in others if type(other) is type(agent)]
    counted = agent.config.to_dict("scalar", "task", "switch", "shape", "fixed")
    if score == "evaluation":
        counted |= agent.config.with_role("evaluation")
    no_difference = agent.config.with_role("resource", "objective", "output")
    return {
        name: plain_value(value)
        for name, value in counted.items()
        if name not in no_difference
        and any(plain_value(peer.get(name)) != plain_value(value) for peer in peers)
    }


def labels_of(scored: Sequence[tuple[Agent | Planner, RunRecord]]) -> list[str]:
    """A label for each agent or planner. Those that differ only in seed get the same one."""
    task_names = {run.tasks.training.name for _, run in scored if run.tasks.training}
    kinds: dict[str, list[tuple[Agent | Planner, RunRecord]]] = {}  # an example of each, by name
    places = []
    for agent, run in scored:
        name = type(agent).__name__
        if len(task_names) > 1 and run.tasks.training:
            name += f" on {run.tasks.training.name}"
        examples = kinds.setdefault(name, [])
        alike = [i for i, example in enumerate(examples) if _are_alike(agent, run, *example)]
        places.append((name, alike[0] if alike else len(examples)))
        if not alike:
            examples.append((agent, run))

    labels = []
    for (name, place), (_, run) in zip(places, scored, strict=True):
        numbered = f"{name} ({place + 1})" if len(kinds[name]) > 1 else name
        labels.append(f"{numbered}, {label_of(run.settings)}" if run.settings else numbered)
    return labels


def _are_alike(
    agent: Agent | Planner, run: RunRecord, other: Agent | Planner, other_run: RunRecord
) -> bool:
    """Whether two agents whose classes have one name also share the class, model and task."""
    if type(agent) is not type(other):
        return False
    ours = run.tasks.training
    theirs = other_run.tasks.training
    if ours is None or theirs is None:  # planners
        return True
    return Run.of(agent).model_hash == Run.of(other).model_hash and not ours.differences(theirs)
