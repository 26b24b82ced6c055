"""The usual causes of poor learning, as they show in a run's figures and its networks' health."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from rlnb.core.agent import Agent
from rlnb.debug.findings import Finding, LastingFault
from rlnb.debug.standing import ENOUGH_EPISODES, Standing
from rlnb.envs.actions import parts_of_action
from rlnb.envs.spaces import action_scale
from rlnb.parts.part import parts_in
from rlnb.parts.policy import Policy
from rlnb.training.breakpoints import largest_reward
from rlnb.training.run import Run

ENOUGH_ROWS = 8  # of history.updates, to judge a trend by
_MOST_LAG = 30  # updates
_NORMAL_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)  # of a Gaussian whose spread is 1

# Of an agent, its updates and its episodes.
Symptom = Callable[[Agent, pd.DataFrame, pd.DataFrame], Finding | None]


def _lately(column: pd.Series) -> float:
    return column.tail(max(3, len(column) // 5)).mean()


def has_improved(episodes: pd.DataFrame) -> bool:
    """Whether the last fifth of the episodes beats the first tenth, by more than chance would."""
    if len(reward := episodes["reward"]) < 20:
        return False
    first, last = reward.head(max(5, len(reward) // 10)), reward.tail(len(reward) // 5)
    chance = 3 * math.sqrt(first.var() / len(first) + last.var() / len(last))
    return last.mean() - first.mean() > max(chance, 0.1 * abs(first.mean()))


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
    return Finding(
        "diverging Q",
        f"Mean Q has reached {q:.3g}. No step paid more than ±{reward:.3g}, so with γ = {gamma:g} "
        f"no true value lies beyond ±{most:.3g}. The targets are feeding on their own errors.",
        f"{_ways_to_steady(agent)}. If you have changed td_target, run rlnb.check on your class.",
    )


def _collapsed_entropy(
    agent: Agent, updates: pd.DataFrame, episodes: pd.DataFrame
) -> Finding | None:
    if "entropy" not in updates or len(updates) < ENOUGH_ROWS:
        return None
    space: Any = Run.of(agent).task.action_space
    if counts := parts_of_action(space)[0]:
        start = sum(map(math.log, counts))
        floor = 0.03 * start
    elif not (policies := parts_in(agent, Policy)):  # not our Gaussian, so its start is unknown
        return None
    else:  # a twentieth of the first spread
        start = np.sum(policies[0].first_log_std() + _NORMAL_ENTROPY)
        floor = start - 3 * math.prod(space.shape)
    entropy = _lately(updates["entropy"])
    if entropy >= floor or has_improved(episodes) or _is_at_its_best(episodes):
        return None
    return LastingFault(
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
        or len(updates) < 2 * ENOUGH_ROWS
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
        "a higher vf_coef, normalize_observations=True or normalize_rewards=True. "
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


def _dead_units(agent: Agent, updates: pd.DataFrame, episodes: pd.DataFrame) -> Finding | None:
    health = agent.history.health
    share = _latest(health, "dead_units")
    # One huge update may kill a whole layer, which is fatal though the other layer lives.
    died_at_once = share > 0.5 and health["dead_units"].diff().max() > 0.4
    if not (share > 0.75 or died_at_once):
        return None
    return LastingFault(
        "dead units",
        f"{share:.0%} of the hidden units give the same output for every observation, so they "
        f"tell the network nothing. {_weights_in_words(health)}",
        "a new agent with a lower learning_rate, or with activation='elu'. A dead unit has no "
        "gradient, and seldom recovers.",
    )


def _saturated_units(agent: Agent, updates: pd.DataFrame, episodes: pd.DataFrame) -> Finding | None:
    health = agent.history.health
    if not (share := _latest(health, "saturated_units")) > 0.5:
        return None
    return LastingFault(
        "saturated units",
        f"{share:.0%} of the hidden units are nearly always at a limit of their activation, where "
        f"they have next to no gradient. {_weights_in_words(health)}",
        "a new agent with a lower learning_rate, or with normalize_observations=True.",
    )


def _latest(health: pd.DataFrame, name: str) -> float:
    """The median of the last few measurements, as each is of only a few steps. Or else NaN."""
    if name not in health:
        return math.nan
    recent = health[health["step"] > health["step"].max() / 2]
    return recent[name].dropna().tail(3).median()


def _weights_in_words(health: pd.DataFrame) -> str:
    if "weight_size" not in health or len(health) < 2:
        return ""
    first, last = health.iloc[0], health.iloc[-1]
    return (
        f"Since step {first['step']:,.0f}, the weights' size has gone from "
        f"{first['weight_size']:.3g} to {last['weight_size']:.3g}."
    )


def _growing_weights(agent: Agent, updates: pd.DataFrame, episodes: pd.DataFrame) -> Finding | None:
    health = agent.history.health
    if not {"weight_size", "td_error"} <= set(health):
        return None
    first, last = health.iloc[0], health.iloc[-1]
    if not all(last[name] > 5 * first[name] for name in ("weight_size", "td_error")):
        return None
    return Finding(
        "growing weights",
        f"{_weights_in_words(health)} The TD error has gone from {first['td_error']:.3g} to "
        f"{last['td_error']:.3g}.",
        f"{_ways_to_steady(agent)}.",
    )


def _ways_to_steady(agent: Agent) -> str:
    ways = reversed(agent.config.declared_with("steadies").values())  # the algorithm's own first
    return ", or ".join(ways)


def short_horizon(agent: Agent, episodes: pd.DataFrame) -> Finding | None:
    """It suits some tasks, so it is only a likely cause where the reward is at fault."""
    gamma, length = agent.config.at(agent.steps)["gamma"], _lately(episodes["length"])
    if gamma >= 0.9 or not length > 5 / (1 - gamma):
        return None
    in_use = agent.config.declared_with("in_use").get("gamma")
    if in_use and not in_use(agent.config):
        return None
    return Finding(
        "short horizon",
        f"With γ = {gamma:g} it looks about {1 / (1 - gamma):.2g} steps ahead, and an episode "
        f"lasts {length:.0f}. It cannot learn from what an action leads to later than that.",
        f"a higher gamma, such as {1 - 1 / min(length, 100):.2g}.",
    )


def random_policy(agent: Agent, updates: pd.DataFrame, standing: Standing) -> Finding | None:
    """Whether the policy is still so random that training earns little of what it could."""
    if "entropy" not in updates or len(updates) < ENOUGH_ROWS or standing.is_solved:
        return None
    space: Any = Run.of(agent).task.action_space
    if counts := parts_of_action(space)[0]:
        widest = sum(map(math.log, counts))
        floor = 0.95 * widest
    elif parts_in(agent, Policy):  # a Gaussian whose spread is half the range of the actions
        widest = np.sum(np.log(action_scale(space)[1]) + _NORMAL_ENTROPY)
        floor = widest - 0.1 * math.prod(space.shape)
    else:
        return None
    entropy, lately = _lately(updates["entropy"]), standing.training(0.8, 1)
    halfway = (standing.random.mean + standing.now.mean) / 2
    is_behind = lately.mean < halfway or not lately.beats(standing.random)
    if not (entropy > floor and is_behind and len(standing.episodes) >= ENOUGH_EPISODES):
        return None
    advice = "a higher learning_rate"
    if names := agent.config.declared_with("explores"):
        advice += f", or a lower {' or '.join(names)}"
    return Finding(
        "policy stays random",
        f"Its entropy is still {entropy:.3g}, where {widest:.3g} is about as random as can be. In "
        f"training it earns {lately.mean:.4g}, and random actions earn {standing.random.mean:.4g}.",
        f"{advice}, or loosening whatever limits the size of an update.",
    )


# Faults, however well the agent plays.
FAULTS: list[Symptom] = [
    _diverging_q,
    _no_reward,
    _collapsed_entropy,
    _useless_critic,
    _policy_lag,
]
# An agent may play well in spite of these, so they count only if it could do better.
HANDICAPS: list[Symptom] = [
    _dead_units,
    _saturated_units,
    _growing_weights,
]
