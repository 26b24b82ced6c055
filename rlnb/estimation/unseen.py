"""Keeps an agent from being judged on the episodes that it learned from."""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from rlnb.core.agent import Agent
from rlnb.estimation.logs import FOLDS
from rlnb.estimation.refusals import FEWEST_EPISODES
from rlnb.memory.episodes import LoggedEpisodes
from rlnb.memory.replay import ReplayMemory
from rlnb.training import forking
from rlnb.training.learned_episodes import learned_digests
from rlnb.training.run import Run

_ENOUGH = 200  # effective episodes, for which the margin is a seventh of the returns' spread
_RETRAINED = (
    f"So that it cannot flatter itself, the agent was trained afresh {FOLDS} times, and each copy "
    "was judged on the episodes that it had not seen. The estimate is of those copies, which had "
    "less data. The agent itself may be better or worse."
)


class Fairness(NamedTuple):
    """How a policy is judged."""

    counted: np.ndarray  # by episode
    retrain: bool  # whether copies are trained afresh, each without one fold
    note: str
    may_retrain: bool = False  # if the episodes that count prove too few


def judge_fairly(run: Run, episodes: LoggedEpisodes, retrain: bool | None) -> Fairness:
    """By the episodes that it has not learned from, or else by training it afresh."""
    total = int(episodes.from_start.sum())
    afresh = Fairness(np.ones(total, bool), True, _RETRAINED)
    if retrain and not run.agent.learns_offline:
        raise ValueError(f"{run.name} learns in an environment, so it cannot be retrained on logs.")
    if retrain:
        return afresh
    if not (digests := learned_digests(run)):
        raise ValueError(
            "This agent was saved with no record of the episodes that it learned from, so it may "
            "know these by heart. To judge copies that are trained afresh, give retrain=True."
        )

    learned = digests["episodes"]
    seen = were_learned(episodes.digests(), learned)
    if "steps" in digests:
        seen |= _share_a_step(episodes, ~seen, digests["steps"])
    unseen = ~seen[episodes.from_start]
    if unseen.all():
        return Fairness(unseen, False, "The agent has no record of learning from these episodes.")
    cause = f"{run.name} has learned from {total - unseen.sum():,} of the {total:,} episodes"
    # With far less data than the agent had, copies would be unlike it.
    has_enough = len(digests.get("steps", ())) <= 1.1 * len(episodes.number)
    has_enough &= len(learned) <= 1.1 * total
    may_retrain = run.agent.learns_offline and retrain is None and has_enough
    if unseen.sum() >= FEWEST_EPISODES or total < FEWEST_EPISODES:
        hint = " To use them all, by training it afresh, give retrain=True."
        note = f"{cause}, so those do not count.{hint if run.agent.learns_offline else ''}"
        would_gain = total >= max(2 * unseen.sum(), FEWEST_EPISODES)
        return Fairness(unseen, False, note, bool(may_retrain and would_gain))

    cause += ", and would flatter itself on them. Give logs that it has not learned from"
    if not run.agent.learns_offline:
        raise ValueError(f"{cause}, or play it with evaluate().")
    if not may_retrain:
        raise ValueError(
            f"{cause}, train it with held_out=0.2, or give retrain=True to judge copies that are "
            "trained afresh on these."
        )
    return afresh


def second_try(first: Fairness, effective_episodes: float) -> Fairness | None:
    """Cross-fitting, if the unseen episodes have proved too few. Their returns play no part."""
    if not first.may_retrain or effective_episodes >= _ENOUGH:
        return None
    note = (
        f"The {first.counted.sum():,} episodes that the agent has not learned from tell only as "
        f"much as {effective_episodes:,.0f} of its own, so all were used. {_RETRAINED} To judge it "
        "on those few instead, give retrain=False."
    )
    return Fairness(np.ones_like(first.counted), True, note)


def were_learned(digests: np.ndarray, learned: np.ndarray) -> np.ndarray:
    """For each episode, whether it is one of those learned from. Both are given as digests.

    In a small task, episodes are often alike by chance. To leave those out would bias the rest.
    """
    counts = pd.Series(learned).value_counts()
    earlier_copies = pd.Series(digests).groupby(digests).cumcount().to_numpy()
    matched = earlier_copies < counts.reindex(digests, fill_value=0).to_numpy()
    if matched.sum() == len(learned) or _repeat_beyond_chance(digests, counts):
        return matched
    return np.zeros(len(digests), bool)


def _share_a_step(episodes: LoggedEpisodes, among: np.ndarray, learned: np.ndarray) -> np.ndarray:
    """Which of some episodes hold a step that was learned from, as when a table is cut anew."""
    rows = among[episodes.number]
    digests, counts = episodes.row_digests[rows], pd.Series(learned).value_counts()
    shares = np.zeros(len(episodes), bool)
    if len(learned) and _repeat_beyond_chance(digests, counts):
        shares[episodes.number[rows][np.isin(digests, counts.index[counts == 1])]] = True
    return shares


def _repeat_beyond_chance(digests: np.ndarray, counts: "pd.Series[int]") -> bool:
    """Whether more of those that were learned once recur than would in new logs.

    The number that chance would repeat follows from those that were learned twice (Good 1953).
    """
    scale, twice = 2 * len(digests) / counts.sum(), (counts == 2).sum()
    by_chance, noise = scale * twice, np.sqrt((scale + scale**2) * twice)
    recurring = np.isin(counts.index[counts == 1], digests).sum()
    if recurring <= len(digests) / 1000:
        # With few pairs to go by, chance may repeat several more, and so few can flatter nobody.
        noise = np.sqrt((scale + scale**2) * (twice + 1))
    return bool(recurring > by_chance + 3 * noise)


def retrained(
    run: Run, data: ReplayMemory, episodes: LoggedEpisodes, fold: np.ndarray
) -> Iterator[Run]:
    """For each fold, a new agent like this one that has learned from the other episodes."""
    quiet = dict.fromkeys(run.settings.with_role("output")) | {"eval_every": None}
    for k in range(FOLDS):
        others = data.select_episodes(np.flatnonzero(episodes.from_start)[fold != k])
        with run.lock:
            fresh = forking.untrained(run, run.settings.replace(**quiet, data=others, held_out=0.0))
        try:
            if run.steps:
                cast(Agent, fresh.agent).learn(run.steps, display=False)
            yield fresh
        finally:
            fresh.close()
