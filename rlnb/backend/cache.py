"""A folder of the user's own, in which compiled programs outlast the process.

Nothing that goes wrong with it is an error: an entry that cannot be read or written is made again.
Nothing here loads TensorFlow.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import pickle
import sys
import zlib
from pathlib import Path
from typing import Any

import platformdirs

from rlnb.backend.atomic_write import replacing

LIMIT = 500_000_000  # bytes; beyond it, the entries that were used longest ago are dropped
_SUFFIX = ".program"
_CHECKSUM_BYTES = 64  # at the start of each entry


def folder() -> Path | None:
    """None if the cache is off, or if others could put machine code of their own into it."""
    named = os.getenv("RLNB_CACHE", "").strip()
    if named.lower() == "off":
        return None
    with contextlib.suppress(OSError, RuntimeError):
        # A relative path must not lead to wherever a notebook happens to lie.
        place = Path.home() / Path(named).expanduser() if named else None
        path = (place or platformdirs.user_cache_path("rlnb", appauthor=False)) / "programs"
        path.mkdir(0o700, parents=True, exist_ok=True)
        status = path.stat()
        if os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
            return path
    return None


def digest(value: object) -> str:
    """A key for plain values."""
    return hashlib.blake2b(repr(value).encode(), digest_size=20).hexdigest()


@functools.cache
def releases() -> list[str]:
    """The versions of all code that tracing runs. rlnb's own counts as it stands on disk."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    own = digest([hashlib.blake2b(path.read_bytes()).digest() for path in sources])
    names = "rlnb", "keras", "numpy", "gymnasium", "optree"
    return [sys.version, own, *map(importlib.metadata.version, names)]


def read(key: str) -> Any:
    """What was written under this key, or None."""
    if (place := folder()) is None:
        return None
    path = place / f"{key}{_SUFFIX}"
    try:
        content = path.read_bytes()
        checksum, packed = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _checksum(key, packed):
            return None
        value = pickle.loads(zlib.decompress(packed))
    except Exception:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return value


def write(key: str, value: Any) -> None:
    if (place := folder()) is None:
        return
    # Pickling fails for a class that has no name to be found by.
    with contextlib.suppress(OSError, pickle.PicklingError, AttributeError):
        content = zlib.compress(pickle.dumps(value), 1)
        with replacing(place / f"{key}{_SUFFIX}") as partial:
            partial.write_bytes(_checksum(key, content) + content)
        _make_room(place)


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.blake2b(key.encode() + content).digest()


def _make_room(place: Path) -> None:
    entries = []
    for path in place.glob(f"*{_SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):  # another process has just dropped it
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > LIMIT:
            path.unlink(missing_ok=True)
