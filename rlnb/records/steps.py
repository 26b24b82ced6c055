"""The steps of some played episodes, as a table that knows what its columns are."""

from typing import NamedTuple, Self

import pandas as pd


class Steps(NamedTuple):
    """`table` has a row for each step. The lists name its columns of each kind."""

    table: pd.DataFrame
    observations: list[str]
    actions: list[str]
    terms: list[str]  # of the reward
    q: list[str]
    probabilities: list[str]

    def of_episode(self, episode: int) -> Self:
        return self._replace(table=self.table[self.table["episode"] == episode])

    def value_drops(self, gamma: float) -> pd.DataFrame:
        """The steps that went worse than the agent expected, the worst first.

        `drop` is value − (reward + γ × next value), which is the TD error with its sign turned.
        """
        table = self.table
        if "value" not in table:
            raise ValueError("These steps have no values: whatever played them learns none.")
        # After a time limit there is a value, but it is unknown, and so is that step's drop.
        next_value = table.groupby("episode")["value"].shift(-1).mask(table["terminated"], 0)
        drop = table["value"] - (table["reward"] + gamma * next_value)
        table = table.assign(next_value=next_value, drop=drop)
        first = ["episode", "step", "drop", "value", "reward", "next_value"]
        table = table[[*first, *table.columns.drop(first)]]
        return table[drop > 0].sort_values("drop", ascending=False, kind="stable")
