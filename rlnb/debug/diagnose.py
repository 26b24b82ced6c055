"""`diagnose`: reads a run's history for the usual ways in which training goes wrong."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rlnb.adapters.env_checker import far_from_one
from rlnb.core.agent import Agent
from rlnb.envs.actions import parts_of_action
from rlnb.parts.part import parts_in
from rlnb.parts.policy import Policy
from rlnb.training.breakpoints import largest_reward
from rlnb.training.run import Run
from rlnb.views.markup import BAD, GOOD, text

_ENOUGH_ROWS = 8  # of history.updates, to judge a trend by
_MOST_LAG = 30  # updates


class Finding(NamedTuple):
    fault: str
    evidence: str
    advice: str


@dataclass(frozen=True, repr=False)
class Diagnosis:
    title: str
    findings: tuple[Finding, ...]
    _too_short: bool

    @property
    def healthy(self) -> bool:
        return not self.findings

    @property
    def faults(self) -> list[str]:
        return [finding.fault for finding in self.findings]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def _lines(self) -> Iterator[tuple[str, str]]:
        yield self.title, "font-weight:600"
        for fault, evidence, advice in self.findings:
            yield (
                f"✗ {fault[0].upper()}{fault[1:]}",
                f"font-weight:600;color:{BAD};margin-top:0.4em",
            )
            yield f"  {evidence}", "margin-left:1.2em"
            yield f"  Try: {advice}", "margin-left:1.2em"
        if self.healthy and self._too_short:
            yield "There is too little history to judge by: train for longer.", ""
        elif self.healthy:
            yield "✓ None of the usual faults shows in the history.", f"color:{GOOD}"

    def __repr__(self) -> str:
        return "\n".join(line for line, _ in self._lines())

    def _repr_html_(self) -> str:
        return "".join(text(*line) for line in self._lines())


def diagnose(agent: Agent) -> Diagnosis:
    """What the history shows to be wrong, each with its evidence and what to try."""
    if not isinstance(agent, Agent):
        raise TypeError(f"diagnose takes a trained agent; got {agent!r}.")
    with Run.of(agent).lock:
        updates, episodes = agent.history.updates, agent.history.episodes
        found = [symptom(agent, updates, episodes) for symptom in _SYMPTOMS]
        if any(found) or not _has_improved(episodes):
            found[:0] = _faults_of_the_task(agent, episodes)  # the likelier causes go first
        return Diagnosis(agent.title, tuple(filter(None, found)), len(updates) < _ENOUGH_ROWS)


def _lately(column: pd.Series) -> float:
    return column.tail(max(3, len(column) // 5)).mean()


def _has_improved(episodes: pd.DataFrame) -> bool:
    """Whether the last fifth of the episodes beats the first tenth, by more than chance would."""
    if len(reward := episodes["reward"]) < 20:
        return False
    first, last = reward.head(max(5, len(reward) // 10)), reward.tail(len(reward) // 5)
    chance = 3 * math.sqrt(first.var() / len(first) + last.var() / len(last))
    return last.mean() - first.mean() > max(chance, 0.1 * abs(first.mean()))


def _faults_of_the_task(agent: Agent, episodes: pd.DataFrame) -> Iterator[Finding]:
    """What `check` would say of the environment, where the agent has not made up for it."""
    trial, config, span = Run.of(agent).task.trial, agent.config, agent.history.reward_range
    look = "mend that, and run rlnb.check on the environment."
    if trial.scale and not config.normalize_observations:
        advice = "a new agent with normalize_observations=True."
        yield Finding("unscaled observations", trial.scale, advice)
    scaled = config.clip_rewards or getattr(config, "normalize_rewards", False)
    if span and not scaled and (evidence := far_from_one(max(map(abs, span)))):
        yield Finding("unscaled rewards", evidence, look)
    if trial.pictures:
        yield Finding("unscaled observations", trial.pictures, look)
    if trial.sharing:
        yield Finding("copies share state", trial.sharing, look)
    if (
        episodes.empty
        and not Run.of(agent).task.time_limit
        and agent.steps >= 10_000 * config.n_envs
    ):
        evidence = f"None has ended in {agent.steps:,} steps, and the task has no time limit."
        yield Finding("no episode ends", evidence, "a new agent with max_episode_steps.")


def _diverging_q(agent: Agent, updates: pd.DataFrame, episodes: pd.DataFrame) -> Finding | None:
    if "mean_q" not in updates or (largest := largest_reward(Run.of(agent))) is None:
        return None
    settings, changes = agent.config.at(agent.steps), agent.history.changes
    earlier = [g for g in changes["old"][changes["setting"] == "gamma"] if isinstance(g, float)]
    gamma = max([settings["gamma"], agent.config.at(0)["gamma"], *earlier])
    horizon = 1 / (1 - gamma) if gamma < 1 else episodes["length"].max()
    reward = min(largest, settings["clip_rewards"] or math.inf)
    if "entropy" in updates and "temperature" in updates:  # SAC's values include that reward
        reward += (updates["temperature"] * updates["entropy"].abs()).max()
    # A new network's outputs are no fault, however small the rewards are.
    most, start = reward * horizon, abs(settings.get("initial_value", 1.0))
    if not abs(q := _lately(updates["mean_q"].tail(15))) > 2 * max(most, start):
        return None
    ways = reversed(agent.config.declared_with("steadies").values())  # the algorithm's own first
    return Finding(
        "diverging Q",
        f"Mean Q has reached {q:.3g}. No step paid more than ±{reward:.3g}, so with γ = {gamma:g} "
        f"no true value lies beyond ±{most:.3g}. The targets are feeding on their own errors.",
        f"{', or '.join(ways)}. If you have changed td_target, run rlnb.check on your class.",
    )


def _collapsed_entropy(
    agent: Agent, updates: pd.DataFrame, episodes: pd.DataFrame
) -> Finding | None:
    if "entropy" not in updates or len(updates) < _ENOUGH_ROWS:
        return None
    space: Any = Run.of(agent).task.action_space
    if counts := parts_of_action(space)[0]:
        start = sum(map(math.log, counts))
        floor = 0.03 * start
    elif not (policies := parts_in(agent, Policy)):  # not our Gaussian, so its start is unknown
        return None
    else:  # a twentieth of the first spread
        start = np.sum(policies[0].first_log_std() + 0.5 * math.log(2 * math.pi * math.e))
        floor = start - 3 * math.prod(space.shape)
    entropy = _lately(updates["entropy"])
    if entropy >= floor or _has_improved(episodes) or _is_at_its_best(episodes):
        return None
    return Finding(
        "collapsed entropy",
        f"Entropy has fallen from {start:.2f} to {entropy:.2g}, and the reward is no better than "
        "at the start. The policy is sure of itself, so it no longer tries anything else.",
        "a new agent with a lower learning_rate or a higher ent_coef. A collapsed policy has next "
        "to no gradient, and seldom recovers.",
    )


def _is_at_its_best(episodes: pd.DataFrame) -> bool:
    """Whether it does as well as any episode ever did, and some did worse."""
    reward = episodes["reward"]
    return reward.max() - _lately(reward) < 0.05 * (reward.max() - reward.min())


def _no_reward(agent: Agent, updates: pd.DataFrame, episodes: pd.DataFrame) -> Finding | None:
    if agent.steps < 2000 or not agent.history.reward_range:
        return None
    low, high = agent.history.reward_range
    # A constant cost still teaches something, if some episodes end sooner than others.
    if low != high or high > 0 or episodes["reward"].nunique() > 1:
        return None
    advice = "longer episodes, starts nearer the goal, or a reward for getting closer."
    if names := agent.config.declared_with("explores"):
        advice = f"a higher {' or '.join(names)}, {advice}"
    return Finding(
        "no reward seen",
        f"All {agent.steps:,} steps paid {high + 0:g}, and no episode did better than another. "
        "Nothing tells a good action from a bad one.",
        advice,
    )


def _useless_critic(agent: Agent, updates: pd.DataFrame, episodes: pd.DataFrame) -> Finding | None:
    if (
        not {"explained_variance", "value_loss", "mean_value"} <= set(updates)
        or len(updates) < 2 * _ENOUGH_ROWS
    ):
        return None
    # Once a task is solved its returns may not vary at all, so what counts is the critic's best.
    best = updates["explained_variance"].rolling(max(4, len(updates) // 10)).mean().max()
    evidence = f"At its best, V explained {max(best, 0):.0%} of the variance of the returns."
    # Returns end in V itself, so even a critic that never learns seems to explain some of them.
    late = updates.tail(len(updates) // 2)
    value, error = late["mean_value"].mean(), late.get("mean_advantage", 0 * late["step"])
    biased = abs(np.sign(error).mean()) > 0.9 and abs(value) < 2 * abs(error.mean())
    if biased and best < 0.6:
        evidence += f" It averages {value:.3g}, and the returns {value + error.mean():.3g}."
    elif not best < 0.05 or episodes["length"].max() == 1:
        return None
    return Finding(
        "critic explains nothing",
        f"{evidence} So the advantages are about as noisy as with no critic.",
        "a higher vf_coef or learning_rate, normalize_observations=True or normalize_rewards=True. "
        "If the observation hides what matters, history_sizes or recurrent.",
    )


def _policy_lag(agent: Agent, updates: pd.DataFrame, episodes: pd.DataFrame) -> Finding | None:
    if "policy_lag" not in updates or not (lag := _lately(updates["policy_lag"])) > _MOST_LAG:
        return None
    advice = "fewer n_workers."
    if hasattr(agent.config, "queue_size"):
        advice = "fewer n_workers, a smaller queue_size, or a larger min_batch_size."
    return Finding(
        "high policy lag",
        f"On average the weights had {lag:.0f} updates between choosing an action and learning "
        "from it. The gradient is then that of a policy that no longer exists.",
        advice,
    )


_SYMPTOMS: list[Callable[[Agent, pd.DataFrame, pd.DataFrame], Finding | None]] = [
    _diverging_q,
    _no_reward,
    _collapsed_entropy,
    _useless_critic,
    _policy_lag,
]
