"""Replaces a file in one move, so that a kill or a full disk never damages the earlier version."""

import contextlib
import glob
import itertools
import os
import re
import secrets
import socket
import time
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path

import psutil

# A partial file's name says which machine and process is writing it.
_PARTIAL = re.compile(r"\..+\.(?P<machine>[0-9a-f]{8})-(?P<pid>\d+)-[0-9a-f]{8}\.partial")
_MACHINE = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_DAY = 24 * 60 * 60


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], or_beside: bool = False) -> Iterator[Path]:
    """Yields a new name beside `path`. The file written there is moved into place at the end.

    Windows cannot replace a file that is open. With `or_beside`, the new one then takes a new name.
    """
    path = Path(path).expanduser().resolve()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder: give the name of a file.")
    if path.exists() and not path.is_file():
        raise OSError(f"{path} is a device or a pipe: give the name of a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    for leftover in path.parent.glob(".*.partial"):
        with contextlib.suppress(OSError):  # it has gone, or is someone else's
            if _is_abandoned(leftover):
                leftover.unlink()
    partial = path.with_name(
        f".{path.name}.{_MACHINE}-{os.getpid()}-{secrets.token_hex(4)}.partial"
    )
    try:
        yield partial
        if or_beside:
            _move(partial, path)
        else:
            partial.replace(path)
    except OSError as error:
        error.add_note(f"{path} was not written. Any earlier file of that name is unchanged.")
        raise
    finally:
        partial.unlink(missing_ok=True)


def earlier_name(path: Path) -> Path:
    """A free name under which to keep what is there now: best-earlier-1.rlnb for best.rlnb."""
    return first_free(path.parent, f"{path.stem}-earlier-", path.suffix)


def earlier_versions(path: Path) -> list[Path]:
    """The files that have been kept under an `earlier_name` of this one."""
    pattern = f"{glob.escape(path.stem)}-earlier-*{glob.escape(path.suffix)}"
    return sorted(path.parent.glob(pattern))


def first_free(folder: Path, prefix: str, suffix: str = "") -> Path:
    """The path with the lowest number between `prefix` and `suffix` that nothing has yet."""
    paths = (folder / f"{prefix}{number}{suffix}" for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _move(partial: Path, path: Path) -> None:
    for place in path, *(path.with_stem(f"{path.stem} (new {n})") for n in range(1, 10)):
        with contextlib.suppress(PermissionError):
            partial.replace(place)
            break
    else:
        raise PermissionError(f"{path} cannot be replaced. Close any program that has it open.")
    if place != path:
        warnings.warn(
            f"{path} cannot be replaced, probably because a program such as Excel has it open. "
            f"It is unchanged, and the new data is in {place.name!r} beside it.",
            stacklevel=2,
        )


def _is_abandoned(partial: Path) -> bool:
    if not (name := _PARTIAL.fullmatch(partial.name)):
        return False
    if name["machine"] == _MACHINE and not psutil.pid_exists(int(name["pid"])):
        return True
    # Another machine's processes cannot be seen, and a dead one's number may be in use again.
    return time.time() - partial.stat().st_mtime > _DAY
