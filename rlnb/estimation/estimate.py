"""The public function: it checks its arguments, asks the policy, and makes the report."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from rlnb.backend.checks import FRACTION, OPTIONAL_COUNT, Number, check_argument, flag
from rlnb.core.agent import Agent
from rlnb.estimation import methods, reading, unseen
from rlnb.estimation.agent_choices import Acting, agent_choices, has_memory
from rlnb.estimation.function_choices import Function, function_choices
from rlnb.estimation.logs import Logs
from rlnb.estimation.reading import Situations
from rlnb.estimation.report import Circumstances, PolicyEstimate
from rlnb.memory.episodes import LoggedEpisodes
from rlnb.memory.replay import ReplayMemory
from rlnb.training.loops.scoring import Plan
from rlnb.training.run import Run

_UNCHECKED = (
    "A function cannot be checked for what it has learned from. If it was fitted to these "
    "episodes, or chosen by its estimate on them, the estimate flatters it."
)
_CUT = (
    "The logs lose sight of {:,} episodes early. The others stand in for them, which assumes that "
    "being cut off had nothing to do with how an episode was going."
)


def estimate(
    policy: Agent | Function,
    data: ReplayMemory | str | os.PathLike[str],
    *,
    gamma: float = 1.0,
    horizon: int | None = None,
    deterministic: bool | None = None,
    epsilon: float | None = None,
    retrain: bool | None = None,
    seed: int = 0,
) -> PolicyEstimate:
    """The expected return of an episode under a policy, from the logs of another policy.

    The result has `.value`, and its 95% interval from `.low` to `.high`. Where the logs cannot
    answer, the value is NaN, the interval has no ends, and `.refusal` says why.

    Args:
        policy: An agent, or a function of one observation, which for a table is one row. It
            returns an action, or the actions' probabilities as a list or a dict.
        data: A replay memory, or its file. Without probabilities, the logging policy is fitted.
        gamma: The discount. By default the rewards are simply added up, as in `evaluate`.
        horizon: How many of an episode's steps count. By default, as many as the longest has.
        deterministic: As in `evaluate`: whether an agent acts greedily, or as in training.
        epsilon: As in `evaluate`: the chance that an agent takes a random action.
        retrain: Whether to judge copies of an offline agent that are trained afresh, each on a
            part of the logs. By default it does so if the unseen episodes would tell too little.
        seed: For splitting the episodes into folds, and for an agent's random actions.
    """
    gamma = check_argument("gamma", gamma, FRACTION)
    horizon = check_argument("horizon", horizon, OPTIONAL_COUNT)
    retrain = None if retrain is None else check_argument("retrain", retrain, flag)
    random = np.random.default_rng(check_argument("seed", seed, Number(0, whole=True)))

    with _opened(data) as memory:
        reading.check_size(memory.observation_space)
        episodes = LoggedEpisodes.of(memory)
        limit = Run.of(policy).task.time_limit if isinstance(policy, Agent) else None
        logs, seen = reading.read_logs(memory, episodes, horizon, limit, random)

        def judge(asked: _Asked) -> methods.Findings:
            known = logs.steps.horizon in (horizon, limit)
            question = methods.Question(asked.choices, asked.counted, gamma, asked.markov, known)
            # On a busy machine, the trees' threads would spend their time waiting for each other.
            with threadpool_limits(1, "openmp"):
                return methods.compare_methods(logs, question, random)

        if isinstance(policy, Agent):
            run = Run.of(policy)
            plan = Plan.of(run.settings, None, None, deterministic, epsilon, False)
            acting = Acting(check_argument("deterministic", plan.deterministic, flag), plan.epsilon)
            fairness = unseen.judge_fairly(run, episodes, retrain)
            asked = _ask_agent(run, memory, episodes, logs, seen, acting, fairness, random)
            findings = judge(asked)
            if afresh := unseen.second_try(fairness, findings.effective_episodes):
                asked = _ask_agent(run, memory, episodes, logs, seen, acting, afresh, random)
                findings = judge(asked)
        elif deterministic is not None or epsilon is not None or retrain:
            raise TypeError("deterministic, epsilon and retrain are for an agent, not a function.")
        else:
            asked = _ask_function(policy, memory, logs, seen)
            findings = judge(asked)

    notes = [asked.note]
    if cut := int(logs.steps.cut.sum()):
        notes.append(_CUT.format(cut))
    count, longest = int(asked.counted.sum()), logs.steps.horizon
    report = Circumstances(asked.name, count, longest, gamma, logs.discrete, notes)
    return PolicyEstimate(findings, report)


class _Asked(NamedTuple):
    """A policy's answers, and what is known of it."""

    name: str
    choices: np.ndarray
    counted: np.ndarray
    markov: bool
    note: str


def _opened(data: ReplayMemory | str | os.PathLike[str]) -> AbstractContextManager[ReplayMemory]:
    if isinstance(data, str | os.PathLike):
        return ReplayMemory.open(data)
    if not isinstance(data, ReplayMemory):
        raise TypeError(
            f"data must be a ReplayMemory, or its file; got a {type(data).__name__}. For a table, "
            "use ReplayMemory.from_frame."
        )
    return nullcontext(data)


def _ask_function(function: Function, data: ReplayMemory, logs: Logs, seen: Situations) -> _Asked:
    if not callable(function) or isinstance(function, type):
        raise TypeError(
            f"policy must be an agent, or a function of one observation; got {function!r:.100}."
        )
    if isinstance(getattr(function, "__self__", None), Agent):
        raise TypeError("Give the agent itself, so that what it has learned from can be left out.")
    name = getattr(function, "__name__", "<lambda>")
    name = "a function" if name == "<lambda>" else f"the function {name}"
    everything = np.ones(logs.steps.episodes, bool)
    return _Asked(name, function_choices(function, data, seen), everything, True, _UNCHECKED)


def _ask_agent(
    run: Run,
    data: ReplayMemory,
    episodes: LoggedEpisodes,
    logs: Logs,
    seen: Situations,
    acting: Acting,
    fairness: unseen.Fairness,
    random: np.random.Generator,
) -> _Asked:
    choices = agent_choices(run, data, logs, seen, acting, random)
    if fairness.retrain:
        for k, copy in enumerate(unseen.retrained(run, data, episodes, logs.fold)):
            here = logs.point_fold == k
            choices[here] = agent_choices(copy, data, logs, seen, acting, random)[here]
    manner = "greedy" if acting.deterministic else "sampled"
    if acting.epsilon:
        manner += f", ε = {acting.epsilon:g}"
    name = f"{'copies of ' if fairness.retrain else ''}{run.name} ({manner})"
    return _Asked(name, choices, fairness.counted, not has_memory(run), fairness.note)
