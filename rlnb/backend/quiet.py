"""Silences warnings on one thread. `warnings.catch_warnings` would silence those of every cell."""

import contextlib
import threading
import warnings
from collections.abc import Iterator


class _FromThisThread:
    """Stands in a filter for the pattern that a warning's message must match."""

    def __init__(self) -> None:
        self.thread: threading.Thread | None = threading.current_thread()

    def match(self, message: str) -> bool:
        return threading.current_thread() is self.thread


@contextlib.contextmanager
def no_warnings() -> Iterator[None]:
    """Ignore whatever this thread warns of in the block."""
    pattern = _FromThisThread()
    entry = "ignore", pattern, Warning, None, 0
    filters: list[object] = warnings.filters  # type: ignore[assignment]
    filters.insert(0, entry)
    try:
        yield
    finally:
        pattern.thread = None  # as another thread may have copied the filters meanwhile
        with contextlib.suppress(ValueError):  # or reset them
            filters.remove(entry)
