"""The result of one training run, and a folder that keeps many."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from rlnb.records.files import atomic_write
from rlnb.records.task_identity import TaskIdentity

FORMAT, VERSION, HEADER = "rlnb sweep", 3, "sweep.json"
_POINTS = 100  # of a curve, so that a result is small however long the run
Curve = tuple[list[float], list[float]]  # steps, and a value at each


class Objective(NamedTuple):
    """The number by which evaluations and runs are judged."""

    name: str = "reward"
    sign: int = 1  # −1 if lower is better

    @classmethod
    def of(cls, maximize: Any, minimize: Any) -> Self:
        if maximize and minimize:
            raise ValueError("Give maximize or minimize, and set the other to None.")
        if not isinstance(name := minimize or maximize or "reward", str):
            raise TypeError(f"maximize and minimize take the name of a number; got {name!r}.")
        return cls(name, -1 if minimize else 1)


class Tasks(NamedTuple):
    """What a run's numbers were earned on. None is unknown."""

    training: TaskIdentity | None = None
    evaluation: TaskIdentity | None = None  # the evaluations in training
    final: TaskIdentity | None = None  # the final evaluation

    @classmethod
    def of_sweep(cls, header: Mapping[str, Any]) -> Self:
        """Before version 3, a header has only the name of the task that was trained on."""
        if "tasks" in header:
            evaluation = TaskIdentity.from_data(header["tasks"]["evaluation"])
            return cls(TaskIdentity.from_data(header["tasks"]["training"]), evaluation, evaluation)
        training = TaskIdentity(header["env"])
        held_out = header.get("fixed", {}).get("eval_env") or "eval_env" in header["varied"]
        return cls(training) if held_out else cls(training, training, training)


@dataclass(frozen=True)
class RunRecord:
    settings: dict[str, Any]  # those that vary, as plain values
    seed: int | None
    status: str = "done"  # or "diverged", "failed" (its code raised), "lost" (its worker died)
    error: str | None = None
    reward: float | None = None  # of the final evaluation
    measures: dict[str, float] = field(default_factory=dict)
    steps: int = 0
    seconds: float = 0.0
    curve: Curve = ([], [])  # steps, and the mean reward around each
    late_reward: float | None = None  # of the training episodes in the last tenth of the steps
    length: float | None = None  # of the final evaluation's episodes
    # The same as `curve` and `late_reward`, for the history's other columns.
    curves: dict[str, Curve] = field(default_factory=dict)
    late: dict[str, float] = field(default_factory=dict)
    how: str | None = None  # the final evaluation chose its actions, such as "greedy"
    tasks: Tasks = field(default_factory=Tasks)  # a folder has them once, in its header

    @property
    def key(self) -> str:
        return json.dumps([self.settings, self.seed], sort_keys=True)

    def value(self, name: str, score: str = "evaluation") -> float | None:
        """From the final evaluation or from training. An algorithm's figures are the latter's."""
        found = self.late | {"reward": self.late_reward}
        if score == "evaluation":
            found |= self.measures | {"reward": self.reward, "length": self.length}
        value = None if self.error else found.get(name)
        return None if value is None or np.isnan(value) else value

    def curve_of(self, name: str) -> Curve:
        return self.curve if name == "reward" else self.curves.get(name, ([], []))

    def evaluated(self, result: Any) -> Self:
        """With this as its final evaluation."""
        return dataclasses.replace(
            self,
            reward=result.mean,
            measures=result.means,
            length=float(result.lengths.mean()),
            how=result.how,
            tasks=self.tasks._replace(final=result.task),
        )


def condensed(
    episodes: pd.DataFrame,
    updates: pd.DataFrame | None = None,
    evaluations: pd.DataFrame | None = None,
    span: int = 0,
) -> dict[str, Any]:
    """The fields of a `RunRecord` that sum up the tables of a history.

    A curve's points are means over equal shares of `span` steps, or of the table's own if that is
    more. Runs with one `span` have the same points wherever their histories are the same.
    """
    curves: dict[str, Curve] = {}
    late = {}
    for prefix, table in ("", updates), ("", episodes), ("evaluation/", evaluations):
        if table is None or table.empty:
            continue
        step = table["step"]
        last = step.max()
        # What ends at exactly nine tenths lies wholly before the last tenth. `last` may be 0.
        in_last_tenth = (10 * step > 9 * last) | (step == last)
        means = table.groupby(step * _POINTS // (max(last, span) + 1)).mean()
        for name in table.columns.difference(["step", "worker", "episodes", "std"], sort=False):
            known = means[np.isfinite(means[name])]
            curves[prefix + name] = known["step"].tolist(), known[name].tolist()
            if not prefix:
                late[name] = float(table[name][in_last_tenth].mean())
    own = {"curve": curves.pop("reward", ([], [])), "late_reward": late.pop("reward", None)}
    return own | {"curves": curves, "late": late}


def plain_value(value: Any) -> Any:
    """A setting's value as a number, text, None or a tuple of those."""
    if isinstance(value, list | tuple):
        return tuple(map(plain_value, value))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, float | int | str | None):
        return value
    name = getattr(value, "__name__", None) or getattr(value, "name", None)
    return name or (type(value).__name__ if " at 0x" in repr(value) else repr(value))


def label_of(settings: Mapping[str, Any]) -> str:
    values = {name: f"{x:.12g}" if isinstance(x, float) else x for name, x in settings.items()}
    return ", ".join(f"{name}={value}" for name, value in values.items())


class RunFolder:
    """A header that says what the runs have in common, and a file for each."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        if self.path.is_file():
            raise NotADirectoryError(f"{self.path} is a file, and a sweep is kept in a folder.")

    def header(self) -> dict[str, Any] | None:
        if not (self.path / HEADER).exists():
            return None
        header = self._read(self.path / HEADER)
        if header.get("format") != FORMAT or not isinstance(header.get("version"), int):
            raise ValueError(f"{self.path / HEADER} is not the header of an rlnb sweep.")
        if header["version"] > VERSION:
            raise ValueError(f"The sweep in {self.path} is from a newer rlnb: upgrade to open it.")
        return header

    def write_header(self, header: dict[str, Any]) -> None:
        self._write(self.path / HEADER, header | {"format": FORMAT, "version": VERSION})

    def runs(self) -> dict[str, RunRecord]:
        runs = []
        for path in sorted(self.path.glob("runs/*.json")):
            fields = self._read(path)
            try:
                settings = {name: plain_value(x) for name, x in fields["settings"].items()}
                curves = {name: tuple(x) for name, x in fields.get("curves", {}).items()}
                fields.update(settings=settings, curve=tuple(fields["curve"]), curves=curves)
                runs.append(RunRecord(**fields))
            except (KeyError, TypeError, AttributeError) as error:
                raise ValueError(f"{path} is no run: delete it to make that run again.") from error
        return {run.key: run for run in runs}

    def add(self, run: RunRecord) -> None:
        name = hashlib.blake2b(run.key.encode(), digest_size=8).hexdigest()
        fields = {key: value for key, value in vars(run).items() if key != "tasks"}
        self._write(self.path / "runs" / f"{name}.json", fields)

    @staticmethod
    def _read(path: Path) -> dict[str, Any]:
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"{path} is damaged ({error}). Without it, the rest can open."
            ) from None

    @staticmethod
    def _write(path: Path, data: dict[str, Any]) -> None:
        with atomic_write(path) as file:
            file.write(json.dumps(data).encode() + b"\n")
