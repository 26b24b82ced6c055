"""The record of a run: episodes, updates, evaluations and changes of settings."""

import contextlib
import csv
import json
import os
import threading
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlnb.backend.read_only import read_only
from rlnb.records.files import as_cell, atomic_write
from rlnb.records.progress import Progress
from rlnb.records.table import Table
from rlnb.records.tally import Tally, Track, numbered

Columns = dict[str, np.ndarray]
CSV_FORMAT, CSV_VERSION = "rlnb history", 1
RECENT = 20  # episodes in a rolling mean of the reward
_COLUMNS = {  # those that a table has even when it is empty
    "episodes": ["step", "reward", "length"],
    "updates": ["step", "loss"],
    "evaluations": ["step", "reward", "std", "length", "episodes"],
    "workers": ["step", "worker"],
    "throughput": ["step", "seconds"],
}
_WHOLE = {  # the columns of whole numbers. In another table, such a name may be the user's own.
    "episodes": ["step", "length", "worker"],
    "updates": ["step"],
    "evaluations": ["step", "episodes"],
    "workers": ["step", "worker"],
    "throughput": ["step", "n_workers", "n_predictors", "n_trainers"],
}


class History:
    """Each frame is a read-only copy. `step` is the number of environment steps trained by then."""

    def __init__(self, in_ram: bool = False) -> None:
        self.lock = threading.RLock()  # another thread may read while training writes
        self.tables = {name: Table(columns, in_ram) for name, columns in _COLUMNS.items()}
        self.change_rows: list[dict[str, Any]] = []
        self._weights: dict[int, list[np.ndarray]] = {}
        self._window = Table(["step"])  # the iterations not yet averaged into a row of updates
        self.reward_range: list[float] = []  # the lowest and highest of any one step
        self._running = np.zeros((2, 0))  # reward and length so far, for each environment
        self._tally, self.info_seen = Tally(), set[str]()  # the tracked names that a step has given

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
        with self.lock:
            frame = pd.DataFrame(
                self.change_rows, columns=["step", "setting", "old", "new"], dtype=object
            )
            return read_only(frame.astype({"step": "int64"}))

    @property
    def weights(self) -> dict[int, list[np.ndarray]]:
        """By step, what `model.get_weights()` gave each time that `weights_every` came round."""
        with self.lock:
            return {step: [*map(read_only, weights)] for step, weights in self._weights.items()}

    def to_csv(self, folder: str | os.PathLike[str]) -> None:
        """Write episodes.csv, updates.csv, evaluations.csv and changes.csv into a folder."""
        changes = self.changes.copy()
        changes[["old", "new"]] = changes[["old", "new"]].map(as_cell)
        frames = {
            "episodes": self.episodes.rename(columns=as_cell),
            "updates": self.updates.rename(columns=as_cell),
            "evaluations": self.evaluations.rename(columns=as_cell),
            "changes": changes,
        }
        for name in "workers", "throughput":
            if len(self.tables[name]):
                frames[name] = self._frame(name).rename(columns=as_cell)
        texts = {f"{name}.csv": _as_csv(frame) for name, frame in frames.items()}
        texts["format.json"] = json.dumps({"format": CSV_FORMAT, "version": CSV_VERSION})
        with contextlib.ExitStack() as files:  # none is replaced until all are written
            for name, text in texts.items():
                file = files.enter_context(atomic_write(Path(folder, name)))
                file.write(text.encode())
                file.flush()

    def __repr__(self) -> str:
        names = "episodes", "updates", "evaluations", "changes"
        return f"History({', '.join(f'{name}: {len(getattr(self, name))} rows' for name in names)})"

    def _frame(self, name: str) -> pd.DataFrame:
        with self.lock:
            columns = self._with_open_rows(name, self.tables[name].arrays())
        frame = pd.DataFrame(_reported(columns))
        return read_only(frame.astype({k: "int64" for k in _WHOLE[name] if k in frame}))

    def outline(self, name: str, points: int, **window: int) -> Columns:
        """`Table.outline`, for drawing."""
        with self.lock:
            return self._with_open_rows(name, self.tables[name].outline(points, **window))

    def _with_open_rows(self, name: str, columns: Columns) -> Columns:
        """The columns, followed by the rows that are still being averaged."""
        window = self._window.arrays()
        if rows := _means(window, np.zeros(len(self._window))).get(name):
            old, new = (np.full(len(part["step"]), np.nan) for part in (columns, rows))
            return {k: np.r_[columns.get(k, old), rows.get(k, new)] for k in columns | rows}
        return columns

    def figure_names(self) -> list[str]:
        return list(_reported(self.outline("updates", 1)))[1:]

    def tracked_names(self) -> list[str]:
        """The columns of the episodes that came from `info`."""
        own = *_COLUMNS["episodes"], "worker"
        return [name for name in self.tables["episodes"].names if name not in own]

    def count_episodes(self) -> int:
        return len(self.tables["episodes"])

    def recent_reward(self, by_step: float = np.inf) -> float:
        """The mean of the last `RECENT` episodes that had ended by that step."""
        table, count, rewards = self.tables["episodes"], 0, np.empty(0)
        with self.lock:
            while len(rewards) < RECENT and count < len(table):
                rows = table.arrays(first=-(count := 8 * count or RECENT))
                rewards = rows["reward"][rows["step"] <= by_step][-RECENT:]
        return rewards.mean() if len(rewards) else np.nan

    # ---- Written by the agent ----

    def record(self, progress: Progress, log_every: int, track: Track = ()) -> None:
        # The step count after each row of the rollouts: [iteration, time].
        counts = progress.valid.sum(2) + progress.untaken
        steps = progress.first_step + counts.cumsum().reshape(counts.shape)
        with self.lock:
            if progress.valid.any():
                rewards = progress.reward[progress.valid]
                seen = [*self.reward_range, rewards.min(), rewards.max()]
                self.reward_range = [float(min(seen)), float(max(seen))]
            if steps.size:
                if progress.valid.any():
                    self._record_episodes(progress, steps.ravel(), track)
                self._record_updates(progress, steps[:, -1], log_every)
            if row := progress.throughput:
                table = self.tables["throughput"]
                seconds = row["seconds"] + table.arrays(first=-1)["seconds"].sum()
                step = steps.max(initial=progress.first_step)
                table.extend(
                    row | {"step": step, "seconds": seconds, "score": self.recent_reward()}
                )

    def _record_episodes(self, progress: Progress, steps: np.ndarray, track: Track) -> None:
        n = progress.reward.shape[-1]
        reward, ended, valid = (
            x.reshape(-1, n) for x in (progress.reward, progress.ended, progress.valid)
        )
        missing = max(0, n - self._running.shape[1])  # asynchronous workers join one by one
        self._running = np.pad(self._running, [(0, 0), (0, missing)])
        running = self._running[:, :n]
        # `bincount` adds in order, so a total never depends on how steps were split between calls.
        number, current = numbered(ended)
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
        rows |= self._tally.add(track, numbers := progress.numbers, ended, valid, running[1] > 0)
        self.info_seen |= {k for k, _ in track if not np.isnan(numbers[k][progress.valid]).all()}
        self.tables["episodes"].extend(rows)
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
                self.tables[name].extend(rows)
            if not closed.all():
                self._window.extend(_taken(window, ~closed))

    def record_evaluation(self, **row: float) -> None:
        with self.lock:
            self.tables["evaluations"].extend(row)

    def record_weights(self, step: int, weights: list[np.ndarray]) -> None:
        with self.lock:
            self._weights[step] = weights

    def record_change(self, step: int, setting: str, old: Any, new: Any) -> None:
        # Schedules and optimisers are kept as text, so that the table holds only plain data.
        row = {"step": step, "setting": setting, "old": old, "new": new}
        reprs = [k for k in ("old", "new") if not isinstance(row[k], float | int | str | None)]
        if reprs:
            row |= {k: repr(row[k]) for k in reprs} | {"reprs": reprs}
        with self.lock:
            self.change_rows.append(row)

    def abandon_episodes(self) -> None:
        self._running, self._tally = np.zeros((2, 0)), Tally()

    # ---- Checkpoints ----

    def export(self, rows: bool = True) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Plain data and arrays that `restore` turns back into an equal history.

        Without `rows`, it has only the number of those that are final.
        """
        with self.lock:
            tables = self.tables | {"window": self._window}
            whole = tables if rows else {"window": self._window}
            arrays = {name: np.array([*x.arrays().values()]) for name, x in whole.items()}
            columns = {name: list(table.names) for name, table in tables.items()}
            data: dict[str, Any] = {"columns": columns, "changes": list(self.change_rows)}
            data |= {} if rows else {"lengths": {k: len(x) for k, x in self.tables.items()}}
            data["reward_range"] = self.reward_range
            data["weights_at"] = list(self._weights)
            data["tally"], data["info_seen"] = list(self._tally.running), sorted(self.info_seen)
            arrays |= {f"tally/{i}": x.copy() for i, x in enumerate(self._tally.running.values())}
            for i, copies in enumerate(zip(*self._weights.values(), strict=True) if rows else ()):
                arrays[f"weights/{i}"] = np.array(copies)
            return data, arrays | {"running": self._running.copy()}

    def restore(
        self, data: dict[str, Any], arrays: dict[str, np.ndarray], rows: "History | None" = None
    ) -> None:
        """`rows` is a later state of the same history, for what was exported without them."""
        tables = self.tables | {"window": self._window}
        for name, columns in data["columns"].items():
            if rows and name in rows.tables:
                later = rows.tables[name].arrays(end=data["lengths"][name])
                tables[name].extend({column: later[column] for column in columns})
            else:
                tables[name].extend(dict(zip(columns, arrays[name], strict=True)))
        self.change_rows, self._running = list(data["changes"]), arrays["running"].copy()
        self.reward_range = data.get("reward_range", [])
        self.info_seen = set(data.get("info_seen", ()))
        for i, (name, way) in enumerate(data.get("tally", ())):
            self._tally.running[name, way] = arrays[f"tally/{i}"].copy()
        kept = [
            arrays[f"weights/{i}"] for i in range(sum(k.startswith("weights/") for k in arrays))
        ]
        for row, step in enumerate(data.get("weights_at", ())):
            self._weights[step] = rows._weights[step] if rows else [x[row] for x in kept]  # noqa: SLF001

    def copy(self) -> "History":
        new = History(self.tables["episodes"].in_ram)
        new.restore(*self.export())
        return new

    def agrees_with(self, later: "History") -> bool:
        """Whether that has the same episodes and updates, as far as this goes."""
        for name in "episodes", "updates":
            ours = self.tables[name].arrays()
            theirs = later.tables[name].arrays(end=len(self.tables[name]))
            if not all(
                np.array_equal(x, theirs.get(k, ()), equal_nan=True) for k, x in ours.items()
            ):
                return False
        return True


def _as_csv(frame: pd.DataFrame) -> str:
    # Python quotes a cell with a line break only if that is of the kind that ends its own lines.
    if any("\r" in name for name in frame.columns):
        return frame.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
    return frame.to_csv(index=False)


def _reported(columns: Columns) -> Columns:
    """Without `loss`, which an empty table has, if the algorithm turns out to report none."""
    unused = len(loss := columns.get("loss", ())) and np.isnan(loss).all()
    return {name: x for name, x in columns.items() if not (unused and name == "loss")}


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
