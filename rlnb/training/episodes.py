"""What `evaluate` returns: its scores, and its episodes as tables, pictures and playbacks."""

import dataclasses
import functools
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rlnb.adapters.contents import digest
from rlnb.adapters.tap import Options
from rlnb.backend.checks import COUNT, Number, check_argument
from rlnb.records.columns import apart_from, table_of
from rlnb.records.runs import Objective
from rlnb.records.steps import Steps
from rlnb.records.task_identity import DIGEST_MARK, TaskIdentity
from rlnb.training.loops.scoring import Evaluation
from rlnb.training.recorder import Recorder
from rlnb.training.replaying import Reopen, Replayer
from rlnb.views.figure import OwnAxes
from rlnb.views.playback import Playback
from rlnb.views.traces import plot_traces


@dataclass(frozen=True, repr=False, eq=False)
class Episodes(Evaluation):
    """An evaluation's scores, and the episodes behind them.

    `episodes` has a row for each. After `evaluate(record=True)`, `steps` has one for each step.
    """

    options: list[Options] = field(default_factory=list)
    _term_sums: dict[str, np.ndarray] = field(default_factory=dict)
    _steps: Steps | None = None
    _gamma: float = 1.0
    _objective: Objective = field(default_factory=Objective)
    _replayer: Replayer | None = None

    @classmethod
    def of(
        cls,
        scores: Evaluation,
        recorder: Recorder,
        reopen: Reopen,
        gamma: float = 1.0,
        objective: Objective | None = None,
    ) -> Self:
        """The scores with what the recorder wrote down. `reopen` lets `watch` draw the task."""
        recorder.finish()
        count = len(scores.rewards)
        return cls(
            **{x.name: getattr(scores, x.name) for x in dataclasses.fields(scores)},
            options=list(recorder.options),
            _term_sums=recorder.term_sums(count),
            _steps=recorder.steps(count) if recorder.keeps_steps else None,
            _gamma=gamma,
            _objective=objective or Objective(),
            _replayer=Replayer(recorder, reopen) if recorder.keeps_steps else None,
        )

    @functools.cached_property
    def task(self) -> TaskIdentity | None:
        """What was played. With other options it is another task, whose scores are kept apart."""
        task = super().task
        if task is None or not any(self.options):
            return task
        options = {"the list of options": f"{DIGEST_MARK}{digest(self.options).hex()}"}
        return dataclasses.replace(task, parts={**task.parts, **options})

    @functools.cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each episode: its options, reward and reward terms, length and measures."""
        number = {"episode": np.arange(len(self.rewards))}
        totals = {"reward": self.rewards, **self._term_sums, "length": self.lengths}
        measures = {name: x for name, x in self.measures.items() if name not in self._term_sums}
        totals |= apart_from({*number, *totals}, measures, "measures")
        options = apart_from({*number, *totals}, table_of(self.options), "options")
        return pd.DataFrame(number | options | totals)

    @property
    def steps(self) -> pd.DataFrame:
        """A row for each step: what the agent saw, thought and did, and what came of it."""
        return self._recorded().table

    def worst(self, n: int = 5) -> pd.DataFrame:
        """The rows of `episodes` with the lowest reward, or the worst in the agent's objective."""
        name, sign = self._objective if self._objective.name in self.episodes else Objective()
        ranked = self.episodes.sort_values(name, ascending=sign > 0, kind="stable")
        return ranked.head(check_argument("n", n, COUNT))

    def value_drops(self, n: int = 5) -> pd.DataFrame:
        """The rows of `steps` at which the value fell furthest, beyond the reward collected.

        `drop` is value − (reward + γ × next_value).
        """
        return self._recorded().value_drops(self._gamma).head(check_argument("n", n, COUNT))

    def plot(self, episode: int | None = None, *columns: str, ax: OwnAxes = None) -> Figure:
        """One episode along time, by default the worst. Name columns of `steps` to choose them."""
        number = self._number(episode)
        title = f"Episode {number}: reward {self.rewards[number]:.5g}"
        title += f" in {self.lengths[number]:,} steps"
        return plot_traces(self._recorded().of_episode(number), columns, title, ax)

    def watch(self, episode: int | None = None) -> Playback:
        """That very episode, by default the worst. Its recorded actions are played again."""
        number = self._number(episode)
        steps = self._recorded().of_episode(number)
        assert self._replayer is not None
        return self._replayer.playback(number, steps)

    def _recorded(self) -> Steps:
        if self._steps is None:
            raise ValueError(
                "The steps were not recorded. To keep them, use evaluate(record=True)."
            )
        return self._steps

    def _number(self, episode: float | None) -> int:
        if episode is None:
            return int(self.worst(1).index[0])
        if isinstance(episode, float) and episode.is_integer():  # as a row of a frame gives it
            episode = int(episode)
        return check_argument("episode", episode, Number(0, len(self.rewards) - 1, whole=True))
