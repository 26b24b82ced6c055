"""The record of a run: episodes, updates, evaluations and changes of settings."""

import contextlib
import csv
import json
import math
import os
import threading
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlnb.backend.read_only import read_only
from rlnb.records.families import FAMILY, HELD_OUT, WEIGHT
from rlnb.records.files import as_cell, atomic_write
from rlnb.records.progress import Progress
from rlnb.records.table import Columns, Table
from rlnb.records.tally import Tally, Track, numbered

CSV_FORMAT = "rlnb history"
CSV_VERSION = 1
CLEARED = "clear_memory"  # in `changes`, in place of a setting's name
RECENT = 20  # episodes in a rolling mean of the reward
RECENT_LOSSES = 100  # iterations whose losses are kept one by one
HEALTH_CURVES = "weight_size", "dead_units", "saturated_units", "td_error"
_COLUMNS = {  # those that a table has even when it is empty
    "episodes": ["step", "reward", "length"],
    "updates": ["step", "loss"],
    "evaluations": ["step", "reward", "std", "length", "episodes"],
    "workers": ["step", "worker"],
    "throughput": ["step", "seconds"],
    "health": ["step"],
}
_WHOLE = {  # the columns of whole numbers. In another table, such a name may be the user's own.
    "episodes": ["step", "length", "worker"],
    "updates": ["step"],
    "evaluations": ["step", "episodes"],
    "workers": ["step", "worker"],
    "throughput": ["step", "n_workers", "n_predictors", "n_trainers"],
    "health": ["step"],
}


class History:
    """What happened in a run, as data frames. Each is a read-only copy.

    In every frame, `step` is the number of environment steps trained by then.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()  # another thread may read while training writes
        self.tables = {name: Table(columns) for name, columns in _COLUMNS.items()}
        self.change_rows: list[dict[str, Any]] = []
        self._weights: dict[int, list[np.ndarray]] = {}
        self._window = Table(["step"])  # the iterations not yet averaged into a row of updates
        # By name, those of the last iterations that made an update. It is replaced, never changed.
        self.recent_losses: dict[str, list[float]] = {}
        self.reward_range: list[float] = []  # the lowest and highest of any one step
        self._running = np.zeros((2, 0))  # reward and length so far, for each environment
        self._tally = Tally()
        self.info_seen: set[str] = set()  # the tracked names that a step has given
        self.offline_steps = 0  # those that were counted, though no environment took them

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
    def health(self) -> pd.DataFrame:
        """The networks' weight size, dead or saturated units and TD error, by `health_every`."""
        return self._frame("health")

    @property
    def workers(self) -> pd.DataFrame:
        """For A3C: each worker's loss and its companions, averaged over each `log_every` steps."""
        return self._frame("workers")

    @property
    def throughput(self) -> pd.DataFrame:
        """For A3C and GA3C: how fast the workers ran, about twice a second."""
        return self._frame("throughput")

    @property
    def changes(self) -> pd.DataFrame:
        """A row for each setting changed by `set` or `fork`, and for each `clear_memory`."""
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
        for name in "health", "workers", "throughput":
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
        """About `points` evenly spaced rows of a table, to draw. `Table.outline` takes `window`."""
        with self.lock:
            return self._with_open_rows(name, self.tables[name].outline(points, **window))

    def _with_open_rows(self, name: str, columns: Columns) -> Columns:
        """A table's columns, followed by the rows that are still being averaged for it."""
        open_rows = _means(self._window.arrays(), np.zeros(len(self._window))).get(name)
        if not open_rows:
            return columns
        unknown_before = np.full(len(columns["step"]), np.nan)
        unknown_after = np.full(len(open_rows["step"]), np.nan)
        return {
            column: np.r_[columns.get(column, unknown_before), open_rows.get(column, unknown_after)]
            for column in columns | open_rows
        }

    def figure_names(self) -> list[str]:
        """The names of the numbers that the updates have reported."""
        return list(_reported(self.outline("updates", 1)))[1:]

    def tracked_names(self) -> list[str]:
        """The columns of the episodes that came from `info`."""
        own = *_COLUMNS["episodes"], "worker"
        return [name for name in self.tables["episodes"].names if name not in own]

    def count_episodes(self) -> int:
        return len(self.tables["episodes"])

    def recent_reward(self, by_step: float = np.inf) -> float:
        """The mean reward of the last `RECENT` episodes that had ended by `by_step`, or NaN."""
        table = self.tables["episodes"]
        rewards = np.empty(0)
        count = 0  # of the newest rows to search, so that a long table is seldom read whole
        with self.lock:
            while len(rewards) < RECENT and count < len(table):
                count = max(RECENT, 8 * count)
                rows = table.arrays(first=-count)
                rewards = rows["reward"][rows["step"] <= by_step][-RECENT:]
        return rewards.mean() if len(rewards) else np.nan

    # ---- Written by the agent ----

    def record(self, progress: Progress, log_every: int, track: Track = ()) -> None:
        """Add the episodes that some iterations ended, and the figures that they reported."""
        # The step count after each row of the rollouts: [iteration, time].
        counts = progress.valid.sum(2) + progress.untaken
        steps = progress.first_step + counts.cumsum().reshape(counts.shape)
        with self.lock:
            self.offline_steps += progress.untaken * counts.size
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
        reward = progress.reward.reshape(-1, n)
        ended = progress.ended.reshape(-1, n)
        valid = progress.valid.reshape(-1, n)
        missing = max(0, n - self._running.shape[1])  # asynchronous workers join one by one
        self._running = np.pad(self._running, [(0, 0), (0, missing)])
        running = self._running[:, :n]
        # `bincount` adds in order, so a total never depends on how steps were split between calls.
        number, current = numbered(ended)
        episode = np.r_[np.arange(n), number[valid]]
        size = current.max() + 1
        totals = np.array(
            [
                np.bincount(episode, np.r_[running[0], reward[valid]], minlength=size),
                np.bincount(episode, np.r_[running[1], np.ones(valid.sum())], minlength=size),
            ]
        )
        rewards, lengths = totals[:, number[ended]]
        times, envs = ended.nonzero()
        rows = {"step": steps[times], "reward": rewards, "length": lengths}
        if progress.envs_per_worker:
            rows["worker"] = envs // progress.envs_per_worker
        rows |= self._tally.add(track, progress.numbers, ended, valid, begun=running[1] > 0)
        for name, _ in track:
            if not np.isnan(progress.numbers[name][progress.valid]).all():
                self.info_seen.add(name)
        self.tables["episodes"].extend(rows)
        running[:] = totals[:, current]

    def _record_updates(self, progress: Progress, steps: np.ndarray, log_every: int) -> None:
        figures = dict(progress.figures)
        learned = figures.pop("updates") > 0
        learned &= np.isfinite(figures.get("loss", 0))  # a refused step is no update
        # A period is `log_every` steps. Those that have ended are averaged, and the rest must wait.
        closes = np.diff(np.r_[progress.first_step, steps] // log_every) > 0
        period = np.r_[np.zeros(len(self._window)), (closes.cumsum() - closes)[learned]]
        if learned.any():
            rows = _taken({"step": steps} | figures, learned)
            self._window.extend(rows)
            self._keep_losses(rows)
        closed = period < closes.sum()
        if closed.any():
            window = self._window.arrays()
            self._window = Table(["step"])
            for name, means in _means(_taken(window, closed), period[closed]).items():
                self.tables[name].extend(means)
            if not closed.all():
                self._window.extend(_taken(window, ~closed))

    def _keep_losses(self, iterations: Columns) -> None:
        kept = dict(self.recent_losses)
        for name in loss_names(iterations):
            losses = iterations[name]
            newest = losses[np.isfinite(losses)][-RECENT_LOSSES:].tolist()
            kept[name] = [*kept.get(name, ()), *newest][-RECENT_LOSSES:]
        self.recent_losses = kept

    def record_evaluation(self, **row: float) -> None:
        with self.lock:
            self.tables["evaluations"].extend(row)

    def record_health(self, **row: float) -> None:
        with self.lock:
            self.tables["health"].extend(row)

    def record_weights(self, step: int, weights: list[np.ndarray]) -> None:
        with self.lock:
            self._weights[step] = weights

    def record_change(self, step: int, setting: str, old: object, new: object) -> None:
        # Schedules and optimisers are kept as text, so that the table holds only plain data.
        row = {"step": step, "setting": setting, "old": old, "new": new}
        reprs = [k for k in ("old", "new") if not isinstance(row[k], float | int | str | None)]
        if reprs:
            row |= {k: repr(row[k]) for k in reprs} | {"reprs": reprs}
        with self.lock:
            self.change_rows.append(row)

    def last_change(self, settings: Collection[str]) -> int:
        """The last step at which one of these changed, or -1. A `set_env` is one of "env"."""
        steps = (row["step"] for row in self.change_rows if row["setting"] in settings)
        return max(steps, default=-1)

    def last_change_of_task(self, also: Collection[str], edits_before: float = math.inf) -> int:
        """The step since which the task, its reward and `also` these settings have been the same.

        That is -1 if they always have. A parameter that is not among those settings has been edited
        by hand, which counts only before the step `edits_before`.
        """
        rows = [row for row in self.change_rows if row["setting"].startswith((FAMILY, WEIGHT))]
        edits = [row["step"] for row in rows if row["step"] < edits_before]
        return max([self.last_change({"env", "max_episode_steps", *also}), *edits])

    def was_cleared_at(self, step: int) -> bool:
        """Whether `clear_memory` was called at this step."""
        return any(row["setting"] == CLEARED and row["step"] == step for row in self.change_rows)

    def abandon_episodes(self) -> None:
        """Forget the episodes that are under way, as the environments start new ones."""
        self._running = np.zeros((2, 0))
        self._tally = Tally()

    # ---- Checkpoints ----

    def export(self, rows: bool = True) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Plain data and arrays that `restore` turns back into an equal history.

        With `rows=False` the tables' lengths stand in for their rows, and the weights are left out.
        """
        with self.lock:
            tables = self.tables | {"window": self._window}
            data: dict[str, Any] = {
                "columns": {name: list(table.names) for name, table in tables.items()},
                "changes": list(self.change_rows),
            }
            if not rows:
                data["lengths"] = {name: len(table) for name, table in self.tables.items()}
            data["reward_range"] = self.reward_range
            data["recent_losses"] = self.recent_losses
            data["weights_at"] = list(self._weights)
            data["tally"] = list(self._tally.running)
            data["info_seen"] = sorted(self.info_seen)
            data["offline_steps"] = self.offline_steps

            whole = tables if rows else {"window": self._window}
            arrays = {name: np.array([*table.arrays().values()]) for name, table in whole.items()}
            for i, running in enumerate(self._tally.running.values()):
                arrays[f"tally/{i}"] = running.copy()
            if rows:
                for i, copies in enumerate(zip(*self._weights.values(), strict=True)):
                    arrays[f"weights/{i}"] = np.array(copies)
            arrays["running"] = self._running.copy()
            return data, arrays

    def restore(
        self, data: dict[str, Any], arrays: dict[str, np.ndarray], rows: "History | None" = None
    ) -> None:
        """Fill an empty history from what `export` gave.

        If that was without rows, they are taken from `rows`, a later state of the same history.
        """
        tables = self.tables | {"window": self._window}
        for name, columns in data["columns"].items():
            if rows and name in rows.tables:
                later = rows.tables[name].arrays(end=data["lengths"][name])
                tables[name].extend({column: later[column] for column in columns})
            else:
                tables[name].extend(dict(zip(columns, arrays[name], strict=True)))
        self.change_rows = list(data["changes"])
        self._running = arrays["running"].copy()
        self.reward_range = data.get("reward_range", [])
        if "recent_losses" in data:
            self.recent_losses = data["recent_losses"]
        else:  # an earlier checkpoint has single losses only for the iterations not yet averaged
            self._keep_losses(self._window.arrays())
        self.info_seen = set(data.get("info_seen", ()))
        self.offline_steps = data.get("offline_steps", 0)
        for i, (name, way) in enumerate(data.get("tally", ())):
            self._tally.running[name, way] = arrays[f"tally/{i}"].copy()
        n_weights = sum(name.startswith("weights/") for name in arrays)
        kept = [arrays[f"weights/{i}"] for i in range(n_weights)]
        for row, step in enumerate(data.get("weights_at", ())):
            self._weights[step] = rows._weights[step] if rows else [x[row] for x in kept]  # noqa: SLF001

    def copy(self) -> "History":
        new = History()
        new.restore(*self.export())
        return new

    def agrees_with(self, later: "History") -> bool:
        """Whether `later` begins with the episodes and the updates of this history."""
        for name in "episodes", "updates":
            ours = self.tables[name].arrays()
            theirs = later.tables[name].arrays(end=len(self.tables[name]))
            if not all(
                np.array_equal(x, theirs.get(k, ()), equal_nan=True) for k, x in ours.items()
            ):
                return False
        return True


def loss_names(figures: Collection[str]) -> list[str]:
    """Among the names of an update's figures: "loss", or else all such as "critic_loss"."""
    trained = [name for name in figures if name.endswith("loss") and not name.startswith(HELD_OUT)]
    return ["loss"] if "loss" in trained else trained


def _as_csv(frame: pd.DataFrame) -> str:
    # Python quotes a cell with a line break only if that is of the kind that ends its own lines.
    if any("\r" in name for name in frame.columns):
        return frame.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
    return frame.to_csv(index=False)


def _reported(columns: Columns) -> Columns:
    """The columns, but for `loss` if no row has one. Every table of updates starts with it."""
    loss = columns.get("loss", ())
    if len(loss) and np.isnan(loss).all():
        return {name: values for name, values in columns.items() if name != "loss"}
    return columns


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
