"""A comparison in which all have played the same episodes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rlnb.backend.read_only import read_only
from rlnb.experiments.comparison import Comparison
from rlnb.maths.intervals import Estimate, paired_difference
from rlnb.records.columns import apart_from, table_of
from rlnb.records.runs import Objective, RunRecord

if TYPE_CHECKING:
    from rlnb.training.episodes import Episodes


class PairedComparison(Comparison):
    """Its differences are taken episode by episode, so the luck of the episodes cancels.

    `evaluations` has each run's result, by group.
    """

    def __init__(
        self,
        groups: dict[str, list[RunRecord]],
        objective: Objective,
        evaluations: Mapping[str, Sequence["Episodes"]],
    ) -> None:
        super().__init__(groups, "evaluation", "", objective)
        self.evaluations = evaluations
        self._by_episode = {  # [run, episode]
            label: np.array([result.episodes[objective.name] for result in results], float)
            for label, results in evaluations.items()
        }

    @property
    def episodes(self) -> pd.DataFrame:
        """A row for each episode: its options, and each group's mean score in it."""
        scores = {label: x.mean(0) for label, x in self._by_episode.items()}
        options = table_of(next(iter(self.evaluations.values()))[0].options)
        table = pd.DataFrame(apart_from(scores, options, "options") | scores)
        return read_only(table.rename_axis("episode"))

    def difference(self, a: str, b: str) -> Estimate:
        """Group `a`'s mean score less group `b`'s, with its paired 95% interval."""
        for label in a, b:
            if label not in self._by_episode:
                raise ValueError(f"There is no group {label!r}; there are {[*self._by_episode]}.")
        return paired_difference(self._by_episode[a], self._by_episode[b])

    def warn_if_few(self) -> None:
        """One run is enough, as the intervals are also over episodes."""

    def _marks(self) -> tuple[pd.DataFrame, str]:
        """A bar that reaches the best group's mark is not clearly behind it."""
        means = self.summary["mean"]
        best = str((self.objective.sign * means).idxmax())
        marks = pd.DataFrame({"iqm": means, "low": means, "high": means})
        for label in self.groups.keys() - {best}:
            gap = self.difference(label, best)
            marks.loc[label, ["low", "high"]] = means[best] + gap.low, means[best] + gap.high
        return marks, "Means, and each gap to the best (95%)"

    def _table(self) -> pd.DataFrame:
        table = self.summary[["runs", "mean"]].copy()
        if len(set(self._ways().values()) - {""}) > 1:
            table["evaluated"] = list(self._ways().values())
        if table["mean"].count() > 1:
            sign = self.objective.sign
            best = str((sign * table["mean"]).idxmax())
            scores = sign * self.episodes[list(self.groups)]
            others = [label for label in self.groups if label != best]
            gaps = {label: repr(self.difference(label, best)) for label in others}
            wins = {x: f"{(scores[x] > scores[best]).sum()} of {len(scores)}" for x in others}
            table["difference from the best"] = [gaps.get(x, "") for x in self.groups]
            table["episodes won against it"] = [wins.get(x, "") for x in self.groups]
        return table

    def _heading(self) -> str:
        return f"{super()._heading()}, on the same {len(self.episodes)} episodes"

    def _caution(self) -> str:
        once = [label for label, runs in self.groups.items() if len(runs) == 1 and runs[0].steps]
        if not once:
            return ""
        return (
            f"Trained with one seed only: {'; '.join(once)}. The intervals hold for the policy "
            "that was learned, and another seed may learn a better or a worse one."
        )
