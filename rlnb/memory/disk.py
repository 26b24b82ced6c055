"""A replay memory's columns in an HDF5 file.

HDF5 only lays the file out, once. From then on the columns are read and written in place, at their
offsets, and HDF5's own structures never change. That is why a killed process cannot damage them.
"""

import contextlib
import gc
import hashlib
import itertools
import json
import math
import os
import secrets
import shutil
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import h5py
import numpy as np

from rlnb.backend.atomic_write import earlier_name, replacing
from rlnb.envs.spaces import space_from_data, space_to_data
from rlnb.memory.extras import as_declared, declared_extras
from rlnb.memory.layout import Column, Layout
from rlnb.memory.tables.columns import Columns
from rlnb.memory.window import Window

FORMAT, VERSION = "rlnb replay", 2
_MAPPED = 2**25  # bytes. Larger columns of rows are not mapped, or they would swell the process.


class InUse(OSError):
    """Another memory has the file open."""


class FileColumn:
    """Rows in a file, indexed like an array."""

    def __init__(self, file: BinaryIO, offset: int, column: Column) -> None:
        self._file: Any = file
        self._offset, self.shape, self.dtype = offset, column.shape, column.dtype
        self._row_bytes = column.nbytes // column.shape[0]

    def __getitem__(self, index: np.ndarray) -> np.ndarray:
        rows = np.empty((index.size, self._row_bytes), np.uint8)
        for run in self._runs(index.ravel(), rows):
            self._file.readinto(run)
        return rows.view(self.dtype).reshape(*index.shape, *self.shape[1:])

    def __setitem__(self, index: np.ndarray, values: np.ndarray) -> None:
        last = np.diff(index, append=-1) != 0  # of repeated writes to a row, only the last counts
        for run in self._runs(index[last], np.asarray(values, self.dtype)[last]):
            if self._file.write(run.tobytes()) != run.nbytes:
                raise OSError(f"The disk that holds {self._file.name} is full.")

    def _runs(self, index: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The rows in stretches that are consecutive in the file, which is positioned for each."""
        starts = np.flatnonzero(np.diff(index, prepend=-2) != 1).tolist()
        for start, end in itertools.pairwise([*starts, len(index)]):
            self._file.seek(self._offset + int(index[start]) * self._row_bytes)
            yield rows[start:end]

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return np.memmap(self._file, self.dtype, "r", self._offset, self.shape)


class ReplayFile:
    """Opens the file, or with a `layout` makes it if there is none. One user at a time."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        layout: Layout | None = None,
        table_columns: Columns | None = None,
    ) -> None:
        self.path = path = Path(path).expanduser().resolve()
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder: give the name of a file.")
        if layout is None and not path.exists():
            raise FileNotFoundError(f"There is no replay file {path}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            stack.callback(_locked(path).release)
            if layout is not None and not (path.exists() and path.stat().st_size):
                _create(path, layout, table_columns)
            self.layout, self.table_columns, offsets = _read_layout(path)
            file = stack.enter_context(path.open("r+b", buffering=0))

            def column(name: str, column: Column) -> Any:
                if _is_mapped(column):
                    flat = np.memmap(
                        file, column.dtype, "r+", offsets[name], math.prod(column.shape)
                    )
                    return np.asarray(flat).reshape(column.shape)
                return FileColumn(file, offsets[name], column)

            self.columns = self.layout.build(column)
            self.close = weakref.finalize(self, stack.pop_all().close)


def spare_path(path: str | os.PathLike[str]) -> Path:
    """A new name beside this one, for a copy."""
    return Path(path).with_stem(f"{Path(path).stem}-{secrets.token_hex(3)}")


def copy(path: Path, target: Path) -> None:
    with replacing(target) as partial:
        shutil.copyfile(path, partial)


def remove(path: Path) -> None:
    """Delete a file that has been closed, and its lock."""
    path.unlink(missing_ok=True)
    _lock_path(path).unlink(missing_ok=True)


def keep_as_earlier(path: Path) -> None:
    """Copy the file to a name beside it, before another run writes over the steps in it."""
    copy(path, earlier_name(path))


def digest(path: Path) -> str | None:
    """A hash that changes with each step added, or None if there is no such replay file.

    The file may be in use. The observations are left out, for speed.
    """
    hashed = hashlib.blake2b(digest_size=16)
    try:
        with h5py.File(path, "r", locking=False) as file:
            for name in "newest", "action", "reward", "terminated":
                hashed.update(np.asarray(file[name]).tobytes())
            if "terms" in file:
                hashed.update(np.asarray(file["terms"]).tobytes())
    except (OSError, KeyError):
        return None
    return hashed.hexdigest()


def is_free(path: Path) -> bool:
    try:
        _locked(path).release()
    except InUse:
        return False
    return True


def _lock_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.lock")


def _locked(path: Path) -> filelock.BaseFileLock:
    lock = filelock.FileLock(_lock_path(path), thread_local=False)
    for attempt in range(2):
        if attempt:
            gc.collect()  # its holder may be an agent that nothing refers to any more
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(blocking=False)
            return lock
    raise InUse(f"{path} is in use by another agent or memory: close() that, or use another path.")


def _is_mapped(column: Column) -> bool:
    return len(column.shape) < 2 or column.nbytes <= _MAPPED


def _create(path: Path, layout: Layout, table_columns: Columns | None) -> None:
    if layout.nbytes > (free := shutil.disk_usage(path.parent).free):
        raise OSError(
            f"Replay of {layout.wanted:,} steps needs {layout.nbytes / 1e9:,.1f} GB, and the disk "
            f"that holds {path} has {free / 1e9:,.1f} GB free. Lower buffer_size."
        )
    header = {
        "format": FORMAT,
        "version": VERSION,
        "observation_space": space_to_data(layout.window.observation_space),
        "action_space": space_to_data(layout.window.action_space),
        "history_sizes": layout.window.sizes,
        "capacity": layout.wanted,
        "n_envs": layout.n_envs,
        "action_masks": layout.masks,
        "prioritized": layout.prioritized,
        "reward_terms": layout.terms,
        "extras": as_declared(layout.extras),
        "index_episodes": layout.index_episodes,
        "ends": layout.ends,
        "columns": table_columns and table_columns.to_data(),
    }
    with replacing(path) as partial, h5py.File(partial, "w", alignment_interval=8) as file:
        file.attrs["header"] = json.dumps(header)

        def allocate(name: str, column: Column) -> None:
            plan = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            plan.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            # Mapped columns take their room now: a full disk would crash a write to a map.
            mapped = _is_mapped(column)
            plan.set_fill_time(h5py.h5d.FILL_TIME_ALLOC if mapped else h5py.h5d.FILL_TIME_NEVER)
            kind, space = h5py.h5t.py_create(column.dtype), h5py.h5s.create_simple(column.shape)
            file[name] = h5py.Dataset(h5py.h5d.create(file.id, None, kind, space, dcpl=plan))

        layout.build(allocate)


def _read_layout(path: Path) -> tuple[Layout, Columns | None, dict[str, int]]:
    """The layout, the columns of any table that it came from, and where each dataset starts."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            header, offsets = json.loads(file.attrs["header"]), {}
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")

            def locate(name: str, column: Column) -> None:
                data = file[name]
                offsets[name] = data.id.get_offset()
                if Column(data.shape, data.dtype) != column or offsets[name] is None:
                    raise ValueError(f"its column {name} has been changed")

            if header["version"] <= VERSION:
                spaces = (space_from_data(header[f"{k}_space"]) for k in ("observation", "action"))
                window = Window(next(spaces), next(spaces), tuple(header["history_sizes"]))
                names = "capacity", "n_envs", "action_masks", "prioritized"
                terms = header["reward_terms"] if header["version"] > 1 else ()
                layout = Layout(window, *(header[name] for name in names))
                layout = layout._replace(
                    terms=tuple(terms),
                    extras=declared_extras(header.get("extras")),
                    index_episodes=header.get("index_episodes", False),
                    ends=header.get("ends", 0),
                )
                layout.build(locate)
                table = header.get("columns")
                return layout, table and Columns.from_data(table), offsets
    except PermissionError:
        raise
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is not an rlnb replay file, or it is damaged or incomplete ({error}). It has "
            "been left as it is."
        ) from error
    raise ValueError(
        f"{path} has format version {header['version']}, from a newer rlnb. This one reads up to "
        f"version {VERSION}: upgrade rlnb to open it."
    )
