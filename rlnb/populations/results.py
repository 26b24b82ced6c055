"""What `Population.evaluate` returns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rlnb.maths.intervals import mean_intervals
from rlnb.records.task_identity import first_difference
from rlnb.training.loops.scoring import Evaluation
from rlnb.views.markup import without_maths


class Evaluations(list[Evaluation]):
    """An evaluation for each member of a population. It shows itself as its `summary`."""

    def __init__(self, results: Sequence[Evaluation], labels: list[str]) -> None:
        super().__init__(results)
        self._labels = labels

    @property
    def rewards(self) -> np.ndarray:
        """Each member's mean reward."""
        return np.array([result.mean for result in self])

    @property
    def summary(self) -> pd.DataFrame:
        """For each group of members: their median, and their mean with its 95% interval."""
        groups = pd.Series(self.rewards).groupby([x or "all" for x in self._labels], sort=False)
        rewards = pd.DataFrame(dict(iter(groups)))
        table = mean_intervals(rewards).rename(columns={"subjects": "members"})
        return table.assign(median=rewards.median())[["members", "median", "mean", "low", "high"]]

    def _heading(self) -> str:
        ways = dict.fromkeys(result.how for result in self)
        if len(ways) > 1:
            return f"Reward in episodes that are played in different ways ({'; '.join(ways)})"
        way, _, epsilon = self[0].how.partition(",")
        heading = f"Reward in {way} episodes" + (f",{epsilon}" if epsilon else "")
        examples = dict(zip(self._labels, self, strict=True))
        if first_difference((label, result.task) for label, result in examples.items()):
            return f"{heading}, each group on its own task"
        return heading

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.summary.to_string(float_format='{:.4g}'.format)}"

    def _repr_html_(self) -> str:
        return self._heading() + without_maths(self.summary.to_html(float_format="{:.4g}".format))
