"""Scores agents, planners and rules for `compare`. Files and sweeps need none of this."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from rlnb.adapters.identify import identify
from rlnb.core import Agent, Planner
from rlnb.records.runs import RunRecord, Tasks, condensed, label_of, plain_value
from rlnb.training.run import Run


def tasks_of(agent: Agent) -> Tasks:
    run = Run.of(agent)
    with run.lock:
        weights = run.settings.reward_weights(run.steps)
        training = identify(run.task).paying(weights)
        if run.eval_task is None:
            return Tasks(training, training)
        return Tasks(training, identify(run.eval_task, run.task).paying(weights))


def agent_run(agent: Agent, agents: Sequence[Agent], score: str, env: Any) -> RunRecord:
    """An agent's record, with those settings in which the `agents` of its class differ."""
    history = agent.history
    summed_up = condensed(history.episodes, history.updates, history.evaluations)
    settings = _own_settings(agent, agents, score)
    run = RunRecord(settings, agent.seed, steps=agent.steps, tasks=tasks_of(agent), **summed_up)
    if score == "training":
        return _since_its_last_move(run, agent)
    return evaluated(run, agent, env)


def evaluated(run: RunRecord, agent: Agent, env: Any = None) -> RunRecord:
    """The record with the agent's final evaluation, on its own test task unless `env` is given."""
    tasks = run.tasks
    run = run.evaluated(agent.evaluate() if env is None else agent.evaluate(env=env))
    if run.tasks.final is None or tasks.evaluation is None or env is not None:
        return run
    # A trial knows more of the task than an evaluation does, but for the state that only that met.
    final = dataclasses.replace(
        tasks.evaluation, state=tasks.evaluation.state | run.tasks.final.state
    )
    return dataclasses.replace(run, tasks=tasks._replace(final=final))


def _since_its_last_move(run: RunRecord, agent: Agent) -> RunRecord:
    """The record, scored only on the episodes since its task or its reward last changed."""
    changes = agent.history.changes
    moves = changes["step"][changes["setting"].isin(["env", *agent.config.with_role("task")])]
    episodes = agent.history.episodes
    if moves.empty or episodes.empty:
        return run
    later = condensed(episodes[episodes["step"] > moves.max()])
    if later["late_reward"] is None:
        raise ValueError(
            f"{agent.title} has ended no episode since set_env, or since a setting of its task "
            "changed, so it has no training score on that task. "
            "Train it further, or use score='evaluation'."
        )
    return dataclasses.replace(run, late_reward=later["late_reward"], late=run.late | later["late"])


def planner_run(planner: Planner, planners: Sequence[Planner], env: Any) -> RunRecord:
    settings = _own_settings(planner, planners, "evaluation")
    return RunRecord(settings, planner.seed).evaluated(planner.evaluate(env=env))


def rule_runs(
    rule: Callable[..., Any], beside: Sequence[Agent | Planner], env: Any
) -> list[RunRecord]:
    """A rule's record for each seed, from the same episodes that the agents `beside` it play."""
    if not beside:
        raise ValueError(
            "A rule needs agents beside it, to play their task. Otherwise, give "
            "[agent.evaluate(policy=rule, seed=seed) for seed in range(5)]."
        )
    runs = []
    for seed, agent in {agent.seed: agent for agent in beside}.items():
        run = RunRecord({}, seed).evaluated(agent.evaluate(policy=rule, env=env))
        runs.append(dataclasses.replace(run, how=None))
    return runs


def _own_settings(
    agent: Agent | Planner, others: Sequence[Agent | Planner], score: str
) -> dict[str, Any]:
    peers = [other.config.to_dict() for other in others if type(other) is type(agent)]
    counted = agent.config.to_dict("scalar", "switch", "shape", "fixed")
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
