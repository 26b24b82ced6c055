"""Plays episodes without learning. Every score that rlnb gives comes from `evaluate`, here."""

import functools
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from rlnb.adapters.identify import Watch
from rlnb.adapters.task import Task
from rlnb.backend.checks import COUNT, FRACTION, OPTIONAL_COUNT, check_argument
from rlnb.backend.frameworks import Nest
from rlnb.envs.interface import Envs, Outcome, Percept
from rlnb.envs.reward_terms import Weights
from rlnb.parts.settings import Settings
from rlnb.records.tally import Tally, Track
from rlnb.records.task_identity import TaskIdentity

ENDLESS = 10_000  # where an episode is cut if its task has no time limit
Player = Callable[[Percept, Nest], tuple[np.ndarray, Nest]]  # the state starts as None
_SIDE_BY_SIDE = 16  # episodes that are played at once
_TENSORS_SIDE_BY_SIDE = 256
_BYTES_FOR_COPIES = 64e6  # fewer are played at once where their environments would take more


class Plan(NamedTuple):
    """How much to play, and in what way."""

    episodes: int
    steps: int | None  # in place of a number of episodes
    deterministic: bool
    epsilon: float
    per_round: int | None = None  # if only so many of the environments are to count

    @classmethod
    def of(
        cls,
        config: Settings,
        episodes: int | None,
        steps: int | None,
        deterministic: bool | None,
        epsilon: float | None,
        by_a_rule: bool,
    ) -> Self:
        """What is left out is as the settings say. Their way of acting does not bind a rule."""
        if episodes is None:
            episodes = config.eval_episodes
        if deterministic is None:
            deterministic = by_a_rule or config.eval_deterministic
        if epsilon is None:
            epsilon = 0.0 if by_a_rule else config.eval_epsilon
        return cls(
            check_argument("episodes", episodes, COUNT),
            check_argument("steps", steps, OPTIONAL_COUNT),
            deterministic,
            check_argument("epsilon", epsilon, FRACTION),
        )


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """The total reward, unclipped and undiscounted, and the length of each episode played.

    `measures` has the task's own and the tracked ones for each episode. Their means are
    attributes: `.spl`. `task` says what was played, so that `compare` can keep tasks apart.
    """

    rewards: np.ndarray
    lengths: np.ndarray
    deterministic: bool
    epsilon: float
    cut: int  # how many episodes were stopped because they did not end
    measures: dict[str, np.ndarray] = field(default_factory=dict)
    _identify: Callable[[], TaskIdentity] | None = None

    @functools.cached_property
    def task(self) -> TaskIdentity | None:
        return self._identify() if self._identify else None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the task's identity, and not the task."""
        return vars(self) | {"task": self.task, "_identify": None}

    def __getattr__(self, name: str) -> float:
        if name not in (measures := vars(self).get("measures", {})):
            raise AttributeError(
                f"An evaluation has no {name!r}. This task's measures: {[*measures]}."
            )
        return self.means[name]

    @property
    def means(self) -> dict[str, float]:
        """Of each measure, over the episodes that have it. In the others it is NaN."""
        return {name: float(pd.Series(x).mean()) for name, x in self.measures.items()}

    @property
    def mean(self) -> float:
        return float(self.rewards.mean())

    @property
    def std(self) -> float:
        return float(self.rewards.std())

    @property
    def reward_per_step(self) -> float:
        return float(self.rewards.sum() / self.lengths.sum())

    @property
    def how(self) -> str:
        """The way in which the actions were chosen, in words."""
        how = "greedy" if self.deterministic else "sampled"
        return f"{how}, ε = {self.epsilon:g}" if self.epsilon else how

    def __repr__(self) -> str:
        cut = f"; {self.cut} did not end and were cut off" if self.cut else ""
        own = in_words(self.means)
        return (
            f"Reward {self.mean:.5g} ± {self.std:.3g} over {len(self.rewards)} episodes "
            f"({self.how}), mean length {self.lengths.mean():.5g}{own}{cut}"
        )


def in_words(measures: dict[str, float]) -> str:
    """To end a sentence with: ", success rate 1, spl 0.8"."""
    return "".join(f", {name.replace('_', ' ')} {x:.3g}" for name, x in measures.items())


def evaluate(
    task: Task,
    trained: Task,
    plan: Plan,
    opened: Callable[[int], AbstractContextManager[Envs]],
    player: Player,
    seeds: np.random.Generator,
    track: Track = (),
    weights: Weights | None = None,
) -> Evaluation:
    """Play a task by the plan. `opened(n)` gives up to n of its environments.

    The episodes' starts come from `seeds`. If the player drew from those too, the later starts
    would depend on how it had played. The `weights` of its reward's terms are part of the task.
    """
    watch = Watch(task)
    limit = task.time_limit or min(ENDLESS, plan.steps or ENDLESS)
    wanted = math.ceil(plan.steps / limit) if plan.steps else plan.episodes
    most = _TENSORS_SIDE_BY_SIDE if task.only_tensors else _SIDE_BY_SIDE
    full_width = _even_width(wanted, most)
    if watch.copy_bytes * most > _BYTES_FOR_COPIES:
        most = max(1, int(_BYTES_FOR_COPIES // watch.copy_bytes))
    width = _even_width(wanted, plan.per_round or most)

    episodes = math.inf if plan.steps else plan.episodes
    steps = plan.steps or math.inf
    with opened(width) as envs:
        starts = _round_seeds(seeds, full_width, plan.per_round or envs.n)
        results = _play_episodes(
            envs, player, starts, episodes, steps, limit, track, plan.per_round
        )
    rewards, lengths, cut, measures = results
    if cut.any() and limit == ENDLESS:
        warn_of_cut(cut.sum(), stacklevel=5)
    how = plan.deterministic, plan.epsilon
    played = watch.stop(trained)
    return Evaluation(
        rewards, lengths, *how, int(cut.sum()), measures, lambda: played().paying(weights or {})
    )


def _even_width(episodes: int, most: int) -> int:
    """How many to play side by side, so that all rounds are as wide."""
    return math.ceil(episodes / math.ceil(episodes / most))


def _round_seeds(seeds: np.random.Generator, full_width: int, width: int) -> Iterator[int]:
    """Environment i of a round starts from its seed + i.

    Where only a few can be played at once, several rounds stand for one of the full width. So one
    object meets the same episodes as its copies would.
    """
    while True:
        first = int(seeds.integers(2**31))
        yield from range(first, first + full_width, width)


def play(
    envs: Envs, player: Player, seed: int, limit: int
) -> Iterator[tuple[Outcome | None, np.ndarray]]:
    """Play one episode in each environment, for at most `limit` steps.

    Yields once at the start and after each step: the outcome, and which episodes it belongs to.
    """
    percept, state = envs.reset(seed), None
    playing = np.ones(envs.n, bool)
    yield None, playing
    for _ in range(limit):
        action, state = player(percept, state)
        outcome, percept = envs.step(action)
        yield outcome, playing & outcome.valid  # a team's agent may not have joined yet
        playing = playing & ~(outcome.terminated | outcome.truncated)
        if not playing.any():
            return


def _play_episodes(
    envs: Envs,
    player: Player,
    seeds: Iterator[int],
    episodes: float,
    steps: float,
    limit: int,
    track: Track = (),
    per_round: int | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Each episode's reward, length, cut and measures, until there are enough episodes or steps.

    Episodes count in the order they started. Taking the first to finish would favour short ones.
    """
    results: list[tuple[Any, ...]] = []
    while len(results) < episodes and steps > 0:
        rewards, lengths = np.zeros(envs.n), np.zeros(envs.n, np.int64)
        last: dict[int, dict[str, float]] = {}  # the measures of the episodes that have ended
        tally = Tally()
        for outcome, playing in play(envs, player, next(seeds), limit):
            if outcome is not None:
                rewards += np.where(playing, outcome.reward, 0)
                lengths += playing
                ending = playing & (outcome.terminated | outcome.truncated)
                tracked = (
                    tally.add(track, outcome.next_info, ending[None], playing[None])
                    if track
                    else {}
                )
                for k, i in enumerate(np.flatnonzero(ending).tolist()):
                    last[i] = envs.measures(i) | {name: x[k] for name, x in tracked.items()}
        if not lengths[: per_round or envs.n].any():
            raise ValueError("The first of possible_agents is recorded, and it took no part.")
        for i in range(per_round or envs.n):
            if lengths[i] and len(results) < episodes and steps > 0:  # or else it never joined
                results.append((rewards[i], lengths[i], i not in last, last.get(i, {})))
                steps -= lengths[i]
    rewards, lengths, cut, rows = map(np.array, zip(*results, strict=True))
    names = dict.fromkeys(name for row in (*rows, dict(track)) for name in row)
    absent = {name: 0.0 if name == "success_rate" else np.nan for name in names}
    return rewards, lengths, cut, {k: np.array([(absent | r)[k] for r in rows]) for k in names}


def warn_of_cut(count: int, stacklevel: int = 4) -> None:
    warnings.warn(
        f"{count} episode(s) had not ended after {ENDLESS:,} steps and were cut off there. "
        "To give the task a time limit, set max_episode_steps.",
        stacklevel=stacklevel,
    )
