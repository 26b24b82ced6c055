"""The record of a run: episodes, updates, evaluations and changes of settings."""

import contextlib
import json
import os
import threading
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlnb.loops.base import Progress
from rlnb.records.files import as_cell, atomic_write
from rlnb.records.table import Table, to_frame
from rlnb.runtime.read_only import read_only

Columns = dict[str, np.ndarray]
CSV_VERSION = 1
RECENT = 20  # episodes in a rolling mean of the reward
_COLUMNS = {  # those that a table has even when it is empty
    "episodes": ["step", "reward", "length"],
    "updates": ["step", "loss"],
    "evaluations": ["step", "reward", "std", "length", "episodes"],
    "workers": ["step", "worker"],
    "throughput": ["step", "seconds"],
}


class History:
    """Each frame is a read-only copy. `step` is the number of environment steps trained by then."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # another thread may read while training writes
        self._tables = {name: Table(columns) for name, columns in _COLUMNS.items()}
        self._changes: list[dict[str, Any]] = []
        self._weights: dict[int, list[np.ndarray]] = {}
        self._window = Table(["step"])  # the iterations not yet averaged into a row of updates
        self._reward_range: list[float] = []  # the lowest and highest of any one step
        self._running = np.zeros((2, 0))  # reward and length so far, for each environment

    @property
    def episodes(self) -> pd.DataFrame:
        """A row for each finished training episode, with its unclipped total reward."""
        return self._frame("episodes")

    @property
    def updates(self) -> pd.DataFrame:
        """The loss and its companions, averaged over each `log_every` steps."""
        return self._frame("updates")

    @property
    def evaluations(self) -> pd.DataFrame:
        """A row for each evaluation made by `eval_every`."""
        return self._frame("evaluations")

    @property
    def workers(self) -> pd.DataFrame:
        """For A3C: the same as `updates`, for each worker."""
        return self._frame("workers")

    @property
    def throughput(self) -> pd.DataFrame:
        """For A3C and GA3C: how fast the workers ran, about twice a second."""
        return self._frame("throughput")

    @property
    def changes(self) -> pd.DataFrame:
        """A row for each setting changed by `set` or `fork`."""
        with self._lock:
            frame = pd.DataFrame(
                self._changes, columns=["step", "setting", "old", "new"], dtype=object
            )
            return read_only(frame.astype({"step": "int64"}))

    @property
    def weights(self) -> dict[int, list[np.ndarray]]:
        """By step, what `model.get_weights()` gave each time that `weights_every` came round."""
        with self._lock:
            return {step: [*map(read_only, weights)] for step, weights in self._weights.items()}

    def to_csv(self, folder: str | os.PathLike[str]) -> None:
        """Write episodes.csv, updates.csv, evaluations.csv and changes.csv into a folder."""
        changes = self.changes.copy()
        changes[["old", "new"]] = changes[["old", "new"]].map(as_cell)
        frames = {
            "episodes": self.episodes,
            "updates": self.updates.rename(columns=as_cell),
            "evaluations": self.evaluations.rename(columns=as_cell),
            "changes": changes,
        }
        for name in "workers", "throughput":
            if len(self._tables[name]):
                frames[name] = self._frame(name).rename(columns=as_cell)
        texts = {f"{name}.csv": frame.to_csv(index=False) for name, frame in frames.items()}
        texts["format.json"] = json.dumps({"format": "rlnb history", "version": CSV_VERSION})
        with contextlib.ExitStack() as files:  # none is replaced until all are written
            for name, text in texts.items():
                file = files.enter_context(atomic_write(Path(folder, name)))
                file.write(text.encode())
                file.flush()

    def __repr__(self) -> str:
        names = "episodes", "updates", "evaluations", "changes"
        return f"History({', '.join(f'{name}: {len(getattr(self, name))} rows' for name in names)})"

    def _frame(self, name: str) -> pd.DataFrame:
        with self._lock:
            return read_only(to_frame(self._with_open_rows(name, self._tables[name].arrays())))

    def _outline(self, name: str, points: int, **window: int) -> Columns:
        """`Table.outline`, for drawing."""
        with self._lock:
            return self._with_open_rows(name, self._tables[name].outline(points, **window))

    def _with_open_rows(self, name: str, columns: Columns) -> Columns:
        """The columns, followed by the rows that are still being averaged."""
        window = self._window.arrays()
        if rows := _means(window, np.zeros(len(self._window))).get(name):
            old, new = (np.full(len(part["step"]), np.nan) for part in (columns, rows))
            return {k: np.r_[columns.get(k, old), rows.get(k, new)] for k in columns | rows}
        return columns

    def _figure_names(self) -> list[str]:
        return list(self._outline("updates", 1))[1:]

    def _count_episodes(self) -> int:
        return len(self._tables["episodes"])

    def _recent_reward(self) -> float:
        """The mean of the last `RECENT` episodes."""
        with self._lock:
            rewards = self._tables["episodes"].arrays(first=-RECENT)["reward"]
        return rewards.mean() if len(rewards) else np.nan

    # ---- Written by the agent ----

    def _record(self, progress: Progress, log_every: int) -> None:
        # The step count after each row of the rollouts: [iteration, time].
        steps = progress.first_step + progress.valid.sum(2).cumsum().reshape(
            progress.valid.shape[:2]
        )
        with self._lock:
            if progress.valid.any():
                rewards = progress.reward[progress.valid]
                seen = [*self._reward_range, rewards.min(), rewards.max()]
                self._reward_range = [float(min(seen)), float(max(seen))]
            if steps.size:
                self._record_episodes(progress, steps.ravel())
                self._record_updates(progress, steps[:, -1], log_every)
            if row := progress.throughput:
                table = self._tables["throughput"]
                seconds = row["seconds"] + table.arrays(first=-1)["seconds"].sum()
                step = steps.max(initial=progress.first_step)
                table.extend(
                    row | {"step": step, "seconds": seconds, "score": self._recent_reward()}
                )

    def _record_episodes(self, progress: Progress, steps: np.ndarray) -> None:
        n = progress.reward.shape[-1]
        reward, ended, valid = (
            x.reshape(-1, n) for x in (progress.reward, progress.ended, progress.valid)
        )
        missing = max(0, n - self._running.shape[1])  # asynchronous workers join one by one
        self._running = np.pad(self._running, [(0, 0), (0, missing)])
        running = self._running[:, :n]
        # Number the episodes: environment e has e, e + n, e + 2n... `bincount` then adds in order,
        # so a total never depends on how the steps were split between calls.
        finished = ended.cumsum(0)
        number = (finished - ended) * n + np.arange(n)
        current = finished[-1] * n + np.arange(n)
        totals = np.array([
            np.bincount(
                np.r_[np.arange(n), number[valid]], np.r_[so_far, new], minlength=current.max() + 1
            )
            for so_far, new in zip(running, (reward[valid], np.ones(valid.sum())), strict=True)
        ])  # fmt: skip
        rewards, lengths = totals[:, number[ended]]
        times, envs = ended.nonzero()
        rows = {"step": steps[times], "reward": rewards, "length": lengths}
        if progress.envs_per_worker:
            rows["worker"] = envs // progress.envs_per_worker
        self._tables["episodes"].extend(rows)
        running[:] = totals[:, current]

    def _record_updates(self, progress: Progress, steps: np.ndarray, log_every: int) -> None:
        figures = dict(progress.figures)
        learned = figures.pop("updates") > 0
        learned &= np.isfinite(figures.get("loss", 0))  # a refused step is no update
        closes = np.diff(np.r_[progress.first_step, steps] // log_every) > 0
        period = np.r_[np.zeros(len(self._window)), (closes.cumsum() - closes)[learned]]
        if learned.any():
            self._window.extend({k: v[learned] for k, v in ({"step": steps} | figures).items()})
        if (closed := period < closes.sum()).any():
            window, self._window = self._window.arrays(), Table(["step"])
            for name, rows in _means(_taken(window, closed), period[closed]).items():
                self._tables[name].extend(rows)
            if not closed.all():
                self._window.extend(_taken(window, ~closed))

    def _record_evaluation(self, **row: float) -> None:
        with self._lock:
            self._tables["evaluations"].extend(row)

    def _record_weights(self, step: int, weights: list[np.ndarray]) -> None:
        with self._lock:
            self._weights[step] = weights

    def _record_change(self, step: int, setting: str, old: Any, new: Any) -> None:
        # Schedules and optimisers are kept as text, so that the table holds only plain data.
        old, new = (v if isinstance(v, float | int | str | None) else repr(v) for v in (old, new))
        with self._lock:
            self._changes.append({"step": step, "setting": setting, "old": old, "new": new})

    def _abandon_episodes(self) -> None:
        self._running = np.zeros((2, 0))

    # ---- Checkpoints ----

    def _export(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Plain data and arrays that `_restore` turns back into an equal history."""
        with self._lock:
            tables = {k: v.arrays() for k, v in (self._tables | {"window": self._window}).items()}
            arrays = {name: np.array(list(table.values())) for name, table in tables.items()}
            columns = {name: list(table) for name, table in tables.items()}
            data: dict[str, Any] = {"columns": columns, "changes": list(self._changes)}
            data["reward_range"] = self._reward_range
            data["weights_at"] = list(self._weights)
            for i, copies in enumerate(zip(*self._weights.values(), strict=True)):
                arrays[f"weights/{i}"] = np.array(copies)
            return data, arrays | {"running": self._running.copy()}

    def _restore(self, data: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        tables = self._tables | {"window": self._window}
        for name, columns in data["columns"].items():
            tables[name].extend(dict(zip(columns, arrays[name], strict=True)))
        self._changes, self._running = list(data["changes"]), arrays["running"].copy()
        self._reward_range = data.get("reward_range", [])
        kept = [
            arrays[f"weights/{i}"] for i in range(sum(k.startswith("weights/") for k in arrays))
        ]
        for row, step in enumerate(data.get("weights_at", ())):
            self._weights[step] = [copies[row] for copies in kept]


def _taken(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def _means(window: Columns, period: np.ndarray) -> dict[str, Columns]:
    """Rows for the tables of updates and of workers, from iterations and their periods' numbers."""

    def averaged(columns: Columns, group: np.ndarray) -> Columns:
        starts = np.flatnonzero(np.diff(group, prepend=-1))
        counts = np.diff(starts, append=len(group))
        means = {name: np.add.reduceat(x, starts) / counts for name, x in columns.items()}
        return means | {"step": columns["step"][starts + counts - 1]}

    if not len(period):
        return {}
    tables = {"updates": averaged({k: x for k, x in window.items() if k != "worker"}, period)}
    if "worker" in window:
        group = period * (window["worker"].max() + 1) + window["worker"]
        order = np.argsort(group, kind="stable")
        tables["workers"] = averaged(_taken(window, order), group[order])
    return tables
