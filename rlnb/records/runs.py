"""The result of one training run, and a folder that keeps many."""

import dataclasses
import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlnb.records.files import atomic_write

FORMAT, VERSION, HEADER = "rlnb sweep", 1, "sweep.json"
_POINTS = 100  # of a curve, so that a result is small however long the run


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
    curve: tuple[list[float], list[float]] = ([], [])  # steps, and the mean reward around each
    late_reward: float | None = None  # of the training episodes in the last tenth of the steps

    @property
    def key(self) -> str:
        return json.dumps([self.settings, self.seed], sort_keys=True)


def condensed(episodes: pd.DataFrame) -> dict[str, Any]:
    """The fields of a `RunRecord` that sum up its training episodes."""
    if episodes.empty:
        return {}
    step, last = episodes["step"], episodes["step"].max()
    means = episodes[["step", "reward"]].groupby(step * _POINTS // (last + 1)).mean()
    late = float(episodes["reward"][step >= 0.9 * last].mean())
    return {"curve": (means["step"].tolist(), means["reward"].tolist()), "late_reward": late}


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
        self._write(self.path / HEADER, {"format": FORMAT, "version": VERSION, **header})

    def runs(self) -> dict[str, RunRecord]:
        runs = []
        for path in sorted(self.path.glob("runs/*.json")):
            fields = self._read(path)
            try:
                settings = {name: plain_value(x) for name, x in fields["settings"].items()}
                fields.update(settings=settings, curve=tuple(fields["curve"]))
                runs.append(RunRecord(**fields))
            except (KeyError, TypeError, AttributeError) as error:
                raise ValueError(f"{path} is no run: delete it to make that run again.") from error
        return {run.key: run for run in runs}

    def add(self, run: RunRecord) -> None:
        name = hashlib.blake2b(run.key.encode(), digest_size=8).hexdigest()
        self._write(self.path / "runs" / f"{name}.json", dataclasses.asdict(run))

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
