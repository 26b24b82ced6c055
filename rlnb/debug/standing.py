"""How well an agent plays, beside what it can fairly be compared with."""

import contextlib
import math
import warnings
from dataclasses import dataclass
from typing import NamedTuple, Self

import gymnasium as gym
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from rlnb.core.agent import Agent
from rlnb.envs.no_task import Data
from rlnb.maths.schedules import Linear
from rlnb.training import forking
from rlnb.training.run import Run

ENOUGH_EPISODES = 20  # of training, to judge a trend by
_STEPS_TO_PLAY = 5000  # about, for each policy
_EPISODES = 10, 30, 100  # only a few counts, as each is compiled


class Score(NamedTuple):
    """The rewards of some episodes, summed up."""

    mean: float
    std: float
    count_of_episodes: int

    @classmethod
    def of(cls, rewards: ArrayLike) -> Self:
        series = pd.Series(np.asarray(rewards, float))
        return cls(series.mean(), series.std(), len(series))

    @property
    def error(self) -> float:
        """The standard error of the mean. With under two episodes it is NaN."""
        return self.std / math.sqrt(max(self.count_of_episodes, 1))

    def beats(self, other: "Score", errors: float = 2.5) -> bool:
        """Whether its mean is the higher by this many standard errors, and not by rounding."""
        chance = errors * math.hypot(self.error, other.error)
        return self.mean - other.mean > chance + 1e-6 * abs(other.mean)

    def __str__(self) -> str:
        return f"{self.mean:.4g} ± {self.error:.2g}"


class Target(NamedTuple):
    """A mean reward that there is reason to think can be reached."""

    reward: float
    reason: str


@dataclass(frozen=True)
class Standing:
    """Every score here is on one task: the one that the agent is evaluated on."""

    now: Score  # as `evaluate` plays
    random: Score
    untrained: Score | None  # played only if the training episodes show no learning
    episodes: pd.DataFrame  # those of training, since the task was last changed
    evaluations: pd.DataFrame  # likewise
    threshold: float | None  # the reward at which the task's makers count it as solved

    @classmethod
    def of(cls, agent: Agent) -> Self:
        """Play some episodes, on a separate environment, with the agent and with random actions."""
        run, history = Run.of(agent), agent.history
        of_the_task = run.settings.with_role("task")
        last_change = history.last_change_of_task(of_the_task)
        moving = [x for x in of_the_task.values() if isinstance(x, Linear)]
        settled = max([last_change, *(schedule.steps for schedule in moving)])
        episodes, evaluations = (
            table[table["step"] > settled] for table in (history.episodes, history.evaluations)
        )
        length = episodes["length"].tail(20).mean() if len(episodes) else run.task.time_limit
        wanted = _STEPS_TO_PLAY / (length or _STEPS_TO_PLAY)
        count = next((n for n in _EPISODES if n >= wanted), _EPISODES[-1])
        if run.eval_task:
            episodes = episodes[:0]

        now, random = _play(agent, count), _play(agent, count, epsilon=1.0)
        untrained = None
        if now.beats(random) and not _part_of(episodes, 0.8, 1).beats(random):
            untrained = _play_untrained(run, count)  # a new network's greedy policy may be lucky
        threshold = None if last_change >= 0 else _threshold(run)
        return cls(now, random, untrained, episodes, evaluations, threshold)

    @property
    def is_solved(self) -> bool:
        return self.threshold is not None and self.now.mean >= self.threshold

    def training(self, start: float, end: float) -> Score:
        """Of the training episodes that ended between these shares of the run."""
        return _part_of(self.episodes, start, end)

    def earlier_best(self) -> tuple[Score, int] | None:
        """The tenth of training, or the evaluation, that was most surely good, and its step."""
        found = []
        for tenth in range(10):
            rows = _rows_of(self.episodes, tenth / 10, (tenth + 1) / 10)
            if len(rows) >= 5:
                found.append((Score.of(rows["reward"]), int(rows["step"].max())))
        for row in self.evaluations[self.evaluations["episodes"] >= 5].to_dict("records"):
            found.append((Score(row["reward"], row["std"], row["episodes"]), row["step"]))
        return max(found, key=lambda x: x[0].mean - 2 * x[0].error, default=None)

    def best_episodes(self) -> Score:
        """The best hundredth of the training episodes, and at least three."""
        return Score.of(self.episodes["reward"].nlargest(max(3, len(self.episodes) // 100)))

    def target(self) -> Target | None:
        """The task's own threshold, or else what the best episodes earned, less their luck."""
        if self.threshold is not None:
            return Target(self.threshold, f"the task counts as solved at {self.threshold:.4g}")
        if len(self.episodes) < ENOUGH_EPISODES:
            return None
        best = self.best_episodes()
        # Even if nothing but chance varied, the best of many would lie this far above the mean.
        share = best.count_of_episodes / len(self.episodes)
        deviations = stats.norm.pdf(stats.norm.ppf(share)) / share
        luck = deviations * (self.now.std + self.now.error)  # the spread is itself an estimate
        reason = f"the best {best.count_of_episodes} episodes of training earned {best.mean:.4g}"
        return Target(best.mean - luck, reason)

    def falls_short_of(self, reward: float) -> bool:
        """Whether the agent is below this by a margin that matters."""
        span = reward - self.random.mean
        # Where random play is very costly, a small part of the span is still a large loss.
        margin = np.clip(0.5 * max(abs(reward), abs(self.now.mean)), 0.05 * span, 0.2 * span)
        return span > 0 and reward - self.now.mean > max(margin, 2 * self.now.error)

    def may_do_better(self) -> bool:
        """Whether it is short of any threshold, or else of its best episodes, lucky or not."""
        hoped_for = self.best_episodes().mean if self.threshold is None else self.threshold
        return self.falls_short_of(hoped_for)


def why_not_played(agent: Agent) -> str:
    """Why the agent's reward cannot show whether it learns. If it can, this is empty."""
    run = Run.of(agent)
    if isinstance((run.eval_task or run.task).tensor_env, Data):
        return "it has no task to play in. Give it an eval_env"
    judged_by = agent.config.maximize or agent.config.minimize or agent.panels[0]
    if judged_by not in ("reward", "evaluation"):
        return f"it is judged by {judged_by}, and not by its reward"
    return ""


def _play(agent: Agent, episodes: int, epsilon: float | None = None) -> Score:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* had not ended after")  # as a poor policy may not
        return Score.of(agent.evaluate(episodes, epsilon=epsilon).rewards)


def _play_untrained(run: Run, episodes: int) -> Score:
    silent = run.settings.replace(**dict.fromkeys(run.settings.with_role("output")))
    with contextlib.closing(forking.untrained(run, silent)) as new:
        return _play(new.agent, episodes)  # type: ignore[arg-type]


def _threshold(run: Run) -> float | None:
    """Gymnasium's `reward_threshold`, if the task is just as it was registered."""
    if run.eval_task or run.settings.max_episode_steps or run.task.id not in gym.registry:
        return None
    if run.settings.reward_terms or run.task.overrides.values:
        return None
    return gym.registry[run.task.id].reward_threshold


def _rows_of(episodes: pd.DataFrame, start: float, end: float) -> pd.DataFrame:
    step = episodes["step"]
    share = (step - step.min() + 1) / (step.max() - step.min() + 1)
    return episodes[(share > start) & (share <= end)]


def _part_of(episodes: pd.DataFrame, start: float, end: float) -> Score:
    return Score.of(_rows_of(episodes, start, end)["reward"])
