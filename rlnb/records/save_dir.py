"""Shares a `save_dir` between runs, so that none of them writes over another's files.

The folder itself holds the run that began to write there last. That run moves the files that it
finds into `earlier-1`, `earlier-2` and so on. A hidden, empty file with a run's id in its name
moves with them, so a run that is still alive finds its files again, and goes on writing there.
"""

import contextlib
import hashlib
import os
import re
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import filelock

from rlnb.backend.atomic_write import earlier_name, first_free

BEST, CURVES = "best.rlnb", "curves.png"
_ID_PREFIX = ".run-"
_MOVING = "earlier-unfinished"  # the name of such a folder until all its files are in it
_PERIODIC = re.compile(r"step_(\d{9,})\.rlnb")
_NEW = r"( \(new \d\))?"  # written beside a file that another program held open
_RUN_FILE = re.compile(
    rf"(step_\d{{9,}}|best|best-earlier-\d+){_NEW}\.rlnb"
    rf"|(episodes|updates|evaluations|changes|health|workers|throughput){_NEW}\.csv"
    rf"|format{_NEW}\.json|curves{_NEW}\.png"
)


class _Origin(NamedTuple):
    """The checkpoint that a run was loaded from."""

    folder: Path
    ids: list[str]  # of the run that the folder held at the time
    step: int


class RunFiles:
    """What one run knows of its own files."""

    def __init__(self) -> None:
        self._id = _ID_PREFIX + secrets.token_hex(8)
        self._origin: _Origin | None = None
        self.with_replay: set[str] = set()  # the names of its checkpoints that hold the replay
        self.saved_at: int | None = None  # the step of its newest numbered checkpoint
        self.missing_replay = ""  # of a loaded agent: what to say if it is trained without one

    def loaded_from(self, checkpoint: Path, step: int) -> None:
        """Note that the periodic checkpoints up to this one are this run's past as well."""
        if checkpoint.name == BEST or _PERIODIC.fullmatch(checkpoint.name):
            folder = checkpoint.expanduser().resolve().parent
            self._origin = _Origin(folder, _ids_in(folder), step)

    @contextlib.contextmanager
    def folder(self, save_dir: str | os.PathLike[str]) -> Iterator[Path]:
        """Yields the folder for this run's files. No other run moves them meanwhile."""
        top = Path(save_dir).expanduser().resolve()
        top.mkdir(parents=True, exist_ok=True)
        with _lock(top):
            if (top / _MOVING).exists():  # a process was killed while it moved them
                self._set_aside(top)
            own = self._find(top) or self._claim(top)
            try:
                yield own
            finally:
                if not files_of_a_run(own):  # its first write has failed
                    (own / self._id).unlink()

    def _find(self, top: Path) -> Path | None:
        for folder in top, *top.glob("earlier-*"):
            if (folder / self._id).exists():
                return folder
        return None

    def _claim(self, top: Path) -> Path:
        if files_of_a_run(top):
            self._set_aside(top)
        for name in _ids_in(top):  # of a run whose files the user has deleted
            (top / name).unlink()
        (top / self._id).touch()
        return top

    def _set_aside(self, top: Path) -> None:
        """Move the files of the run in `top` to a new folder. It is safe to stop at any point."""
        leaving = [file for file in files_of_a_run(top) if not self._is_shared(file)]
        leaving += [top / name for name in _ids_in(top)]
        moving = top / _MOVING
        moving.mkdir(exist_ok=True)
        try:
            for file in leaving:
                # The user may have written this name again since a move was cut short.
                taken = (moving / file.name).exists()
                file.rename(earlier_name(moving / file.name) if taken else moving / file.name)
            moving.rename(first_free(top, "earlier-"))
        except OSError as error:
            error.add_note(
                f"{top} holds an earlier run's files, which have to be moved aside. Close any "
                "program that has one open and call learn again, or set another save_dir."
            )
            raise

    def _is_shared(self, file: Path) -> bool:
        """Whether it is a checkpoint from before this run and the folder's own parted."""
        periodic, origin = _PERIODIC.fullmatch(file.name), self._origin
        if not periodic or not origin or int(periodic[1]) > origin.step:
            return False
        return file.parent == origin.folder and _ids_in(file.parent) == origin.ids


def periodic_name(step: int) -> str:
    return f"step_{step:09d}.rlnb"


def newest_checkpoint(folder: Path) -> Path:
    """The numbered one with the highest step."""
    steps = [int(name[1]) for x in folder.iterdir() if (name := _PERIODIC.fullmatch(x.name))]
    if not steps:
        raise FileNotFoundError(
            f"{folder} is a folder with no checkpoint named like {periodic_name(1000)}. Give the "
            "path of a file."
        )
    return folder / periodic_name(max(steps))


def files_of_a_run(folder: Path) -> list[Path]:
    """Those with the names that training writes. All others are the user's, and stay put."""
    return sorted(x for x in folder.glob("*") if _RUN_FILE.fullmatch(x.name) and x.is_file())


def _ids_in(folder: Path) -> list[str]:
    return sorted(x.name for x in folder.glob(_ID_PREFIX + "[0-9a-f]" * 16))


def _lock(folder: Path) -> filelock.BaseFileLock:
    """It is kept on this machine, as a mounted drive may have no locks."""
    name = hashlib.sha256(os.fsencode(Path.home()) + os.fsencode(folder)).hexdigest()[:16]
    return filelock.FileLock(Path(tempfile.gettempdir(), f"rlnb-{name}.lock"))
