"""`check` of an environment: plays it at random, and reports what would spoil training on it."""

import contextlib
import itertools
import time
from typing import Any

import numpy as np
from gymnasium import spaces
from optree import tree_leaves

from rlnb.adapters.contract import UnusableMask
from rlnb.adapters.env_checker import Run, observations, random_steps, reward_scale
from rlnb.adapters.examining import examine
from rlnb.adapters.task import Task
from rlnb.debug.report import Report, Result
from rlnb.envs.spaces import check_inside, parts_of

IDEAS = {
    "contract": "It does not keep Gymnasium's rules, so an agent would stop or learn nonsense.",
    "scales": "Some of its numbers are of a size that a network learns badly from.",
    "seeding": "A run on it cannot be repeated.",
    "copies": "Evaluation, n_envs, forks and sweeps need true copies of it.",
    "masks": "An agent could take a forbidden action.",
    "episodes": "With no finished episode there is no reward curve and no evaluation.",
}
_FEWEST_STEPS, _MOST_STEPS, _MOST_SECONDS = 500, 10_000, 5


def check_env(env: Any, max_episode_steps: int | None = None) -> Report:
    name = env if isinstance(env, str) else type(getattr(env, "unwrapped", env)).__name__
    try:
        task = Task(env, max_episode_steps)
        name, trial = task.name, examine(task, with_original=True)
        run, count, lengths = _play(task)
    except Exception as error:
        said = "\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
        broken = "masks" if isinstance(error, UnusableMask) else "contract"
        outcomes = {idea: Result(idea, None, "not run") for idea in IDEAS}
        outcomes[broken] = Result(broken, False, said)
        return _report(name, list(outcomes.values()))

    scale = trial.scale and (
        f"{trial.scale} The default model is given them standardised; with your own, set "
        "normalize_observations=True."
    )
    scales = " ".join(filter(None, [scale, trial.pictures, reward_scale(run)]))
    untrue = trial.untrue_copy and (
        f"It has no true copy, as {trial.untrue_copy}. Give the agent a function that builds one."
    )
    unending = (
        f"None ended in {count:,} random steps. If it has no natural end, or only a skilled player "
        "reaches one, give the agent max_episode_steps=."
    )
    masked = "it forbids some actions, and agents keep to that" if task.has_mask else "it has none"
    ended = f"{len(lengths)} ended, after {np.median(lengths or [0]):,.0f} steps as a rule"
    findings = {  # the fault if there is one, and what to say otherwise
        "contract": (_wrong_values(task, run), f"{len(run)} random steps kept to its spaces"),
        "scales": (scales, "observations and rewards are of sizes that a network learns from"),
        "seeding": (trial.seeding, "the same seed and actions give the same episode"),
        "copies": (trial.sharing or untrue, "a copy is the same task, and shares nothing with it"),
        "masks": ("", masked),
        "episodes": ("" if lengths else unending, ended),
    }
    results = [Result(k, not fault, fault or f"{fine}.") for k, (fault, fine) in findings.items()]
    if trial.seeding and not untrue:  # there is nothing to compare a copy with
        results[3] = Result("copies", None, "not run")
    return _report(name, results)


def _report(name: str, results: list[Result]) -> Report:
    idea = next((result.probe for result in results if result.passed is False), None)
    return Report(name, idea, IDEAS[idea] if idea else "It is ready to train on.", tuple(results))


def _play(task: Task) -> tuple[Run, int, list[int]]:
    """The first random steps, how many were taken, and the length of each episode that ended."""
    run: Run = []
    ends, deadline = [0], time.perf_counter() + _MOST_SECONDS
    with contextlib.closing(task.open(1)) as envs:
        for count, step in enumerate(random_steps(envs, task.actions, 1), 1):
            if count <= _FEWEST_STEPS:
                run.append(step)
            if (step[1].terminated | step[1].truncated)[0]:
                ends.append(count)
            enough = _FEWEST_STEPS if len(ends) > 1 else _MOST_STEPS
            if count >= enough or time.perf_counter() > deadline:
                break
    check_inside(task.observation_space, observations(run))
    return run, count, [b - a for a, b in itertools.pairwise(ends)]


def _wrong_values(task: Task, run: Run) -> str:
    if not all(np.isfinite(outcome.reward).all() for _, outcome in run):
        return "A reward was NaN or infinite."
    seen = tree_leaves(observations(run))
    for (path, part), x in zip(parts_of(task.observation_space), seen, strict=True):
        if not np.isfinite(x).all():
            return f"The {path} held NaN or infinity."
        if isinstance(part, spaces.Box):
            low, high = part.low.astype(x.dtype), part.high.astype(x.dtype)
            for row, *index in np.argwhere((x < low) | (x > high))[:1].tolist():
                return (
                    f"The {path}{index or ''} was {x[row, *index]:.4g}, outside its bounds of "
                    f"{low[*index]:.4g} and {high[*index]:.4g}. Widen the observation_space."
                )
    return ""
