"""The result of a sweep, and `load_sweep`. Nothing here needs TensorFlow."""

import dataclasses
import os
from typing import Any

import pandas as pd

from rlnb.backend.read_only import read_only
from rlnb.experiments.browser import Browser
from rlnb.experiments.comparison import Comparison
from rlnb.maths.intervals import Estimate
from rlnb.records.families import WEIGHT
from rlnb.records.runs import Objective, RunFolder, RunRecord, Tasks, label_of
from rlnb.records.task_identity import DifferentTasks
from rlnb.views import markup


class Sweep(Comparison):
    """A comparison with a group of runs for each combination of the settings that vary."""

    def __init__(self, header: dict[str, Any], runs: list[RunRecord]) -> None:
        self._varied = header["varied"]
        self.records = runs
        groups: dict[str, list[RunRecord]] = {}
        tasks = Tasks.of_sweep(header)
        for run in runs:
            label = label_of(run.settings) or header["agent"]
            groups.setdefault(label, []).append(dataclasses.replace(run, tasks=tasks))
        title = f"{header['agent']} on {header['env']}"
        if header.get("each_on_its_own_task"):
            title += ", each group on its own variant of the task"
        super().__init__(groups, "evaluation", title, Objective(*header.get("objective", ())))

    def probability_of_improvement(self, a: str, b: str) -> Estimate:
        if not self._can_be_ranked():
            raise DifferentTasks(
                "The groups are paid different rewards, which cannot be ranked. Sweep with a "
                "number that no weight changes, as in maximize='sales'."
            )
        return super().probability_of_improvement(a, b)

    def _can_be_ranked(self) -> bool:
        reward_varies = any(name.startswith((WEIGHT, "reward_terms")) for name in self._varied)
        return not (reward_varies and self.objective.name == "reward")

    @property
    def results(self) -> pd.DataFrame:
        """A row for each run: its settings, `seed`, and the `reward` of its final evaluation."""
        fields = "steps", "seconds", "status", "error"
        score = self.objective.name
        rows = [
            {
                score: run.value(score),
                **run.measures,
                **run.settings,
                "seed": run.seed,
                "reward": run.reward,
            }
            | {name: getattr(run, name) for name in fields}
            for run in self.records
        ]
        measures = (name for run in self.records for name in run.measures)
        columns = list(dict.fromkeys([*self._varied, "seed", "reward", score, *measures, *fields]))
        return read_only(pd.DataFrame(rows, columns=columns).astype({"reward": float}))

    def browse(self) -> Browser:
        """A slider for each setting, over a picture of that combination's runs."""
        return Browser(self, self._varied)

    def _repr_html_(self) -> str:
        errors = self.results["error"].value_counts().head(3)
        causes = "".join(markup.remark(f"{count} × {error}") for error, count in errors.items())
        return super()._repr_html_() + causes


def load_sweep(path: str | os.PathLike[str]) -> Sweep:
    """All the runs in a folder that `sweep` or `tune` has written. It trains nothing."""
    folder = RunFolder(path)
    header = folder.header()
    if header is None:
        raise FileNotFoundError(f"There is no sweep in {folder.path}.")

    def order(run: RunRecord) -> list[Any]:
        values = [*map(run.settings.get, header["varied"]), run.seed]
        return [(0, x) if isinstance(x, float | int) else (1, str(x)) for x in values]

    return Sweep(header, sorted(folder.runs().values(), key=order))
