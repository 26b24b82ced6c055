"""Keeps code that is being traced away from what only Python can use."""

from __future__ import annotations

import threading
from contextvars import ContextVar

is_tracing = ContextVar("is_tracing", default=False)


class LockOutsideTracing:
    """An attribute that holds a lock, and raises this message if traced code asks for it.

    Tracing has a thread of its own, for which the caller waits with the lock in hand. So taking
    the lock would never end, and whatever it guards would be read only once.
    """

    def __init__(self, message: str) -> None:
        self._message = message

    def __get__(self, owner: object, cls: type | None = None) -> threading.RLock:
        if is_tracing.get():
            raise RuntimeError(self._message)
        return self if owner is None else vars(owner)["_lock"]  # type: ignore[return-value]

    def __set__(self, owner: object, lock: threading.RLock) -> None:
        vars(owner)["_lock"] = lock
