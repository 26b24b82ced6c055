"""Accuracy and switch costs, from the trials of networks or of animals."""

import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rlnb.backend.checks import COUNT, check_argument
from rlnb.maths.intervals import mean_intervals
from rlnb.studies.rat.reading import read_trials
from rlnb.views import switching

ACCURACIES = "pro_block", "pro_switch", "anti_block", "anti_switch"


class Trials:
    """A row for each trial: subject, session, rule, side and hit. Give a table or a CSV file.

    Results are in percent. Each subject counts once, and intervals are 95% across subjects.
    """

    def __init__(
        self, source: pd.DataFrame | str | os.PathLike[str], *, encoding: str = "utf-8-sig"
    ) -> None:
        self.frame = read_trials(source, encoding)

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """From a table that is in the standard form already."""
        trials = cls.__new__(cls)
        trials.frame = frame
        return trials

    def by_subject(self) -> pd.DataFrame:
        """For each rule: the accuracy within blocks, that on a switch to it, and the difference.

        A session's first trial counts as neither. A missing hit is left out, but keeps its place.
        """
        frame, (starts, switches) = self.frame, self._changes()
        subject, subjects = pd.factorize(frame["subject"])
        hit, anti = frame["hit"].to_numpy(float), (frame["rule"] == "anti").to_numpy()
        kept = ~starts & ~np.isnan(hit)
        cell = (4 * subject + 2 * anti + switches)[kept]
        hits, counts = (np.bincount(cell, x, 4 * len(subjects)) for x in (hit[kept], None))
        means = (100 * hits / np.where(counts, counts, np.nan)).reshape(-1, 4)
        costs = means[:, ::2] - means[:, 1::2]
        columns = [*ACCURACIES, "pro_cost", "anti_cost"]
        return pd.DataFrame(np.hstack([means, costs]), pd.Index(subjects, name="subject"), columns)

    def summary(self) -> pd.DataFrame:
        """The mean of each of those, its interval's `low` and `high`, and how many subjects."""
        return mean_intervals(self.by_subject())

    def around_switch(self, reach: int = 3) -> pd.DataFrame:
        """Accuracy by the rule switched `to`, and the `trial`, of which 0 is the first under it.

        It looks `reach` trials each way, within the two blocks that meet there.
        """
        reach = check_argument("reach", reach, COUNT)
        frame, (starts, switches) = self.frame, self._changes()
        block, rows, parts = np.cumsum(starts | switches), np.flatnonzero(switches), []
        for offset in range(-reach, reach + 1):
            at = rows[(rows + offset >= 0) & (rows + offset < len(frame))]
            at = at[block[at + offset] == block[at] - (offset < 0)]
            found = frame.iloc[at + offset][["subject", "hit"]]
            parts.append(found.assign(to=frame["rule"].to_numpy()[at], trial=offset))
        means = pd.concat(parts).groupby(["subject", "to", "trial"])["hit"].mean()
        everything = pd.MultiIndex.from_product(
            [["pro", "anti"], range(-reach, reach + 1)], names=["to", "trial"]
        )
        table = pd.DataFrame({s: x.droplevel(0) for s, x in means.groupby("subject")}, everything)
        return mean_intervals(100 * table.T)

    def plot(self, reach: int = 3, *, ax: Any = None) -> Figure:
        """Accuracy around a switch, and each subject's switch costs."""
        tables = self.around_switch(reach), self.by_subject(), self.summary()
        return switching.plot_switches(*tables, repr(self), ax)

    def _changes(self) -> tuple[np.ndarray, np.ndarray]:
        """Which trials start a session, and which follow one with the other rule."""
        labels = self.frame[["subject", "session", "rule"]].to_numpy()
        changed = np.vstack([[True] * 3, labels[1:] != labels[:-1]])
        starts = changed[:, 0] | changed[:, 1]
        return starts, changed[:, 2] & ~starts

    def __repr__(self) -> str:
        missing = self.frame["hit"].isna().sum()
        unscored = f", {missing:,} of them with no hit recorded" if missing else ""
        return (
            f"{len(self.frame):,} trials of {self.frame['subject'].nunique()} subject(s){unscored}"
        )

    def _repr_html_(self) -> str:
        return f"{self!r}{self.summary().round(1).to_html()}"


def plot_costs(groups: Mapping[Any, Trials], xlabel: str = "", *, ax: Any = None) -> Figure:
    """Each rule's switch cost in each group. Keys that are all numbers become the x axis."""
    if (
        not groups
        or not isinstance(groups, Mapping)
        or not all(isinstance(x, Trials) for x in groups.values())
    ):
        raise TypeError(
            "plot_costs takes a dict of Trials, such as {'rats': ..., 'networks': ...}."
        )
    return switching.plot_costs({k: trials.summary() for k, trials in groups.items()}, xlabel, ax)
