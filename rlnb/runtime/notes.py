"""Keeps named tensors from the code being traced, for `agent.step()` to show."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from rlnb.runtime.backend import Nest, tf

FIRST = "_first"  # a figure of this name is not averaged by `repeat`: the first pass's is kept
_open: ContextVar[tuple[Any, dict[str, Nest]] | None] = ContextVar("notes", default=None)


def _graph() -> Any:
    return None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()


@contextlib.contextmanager
def taking_notes() -> Iterator[dict[str, Nest]]:
    notes: dict[str, Nest] = {}
    token = _open.set((_graph(), notes))
    try:
        yield notes
    finally:
        _open.reset(token)


def notes_are_wanted() -> bool:
    return _open.get() is not None


def note(**values: Nest) -> None:
    # A tensor cannot leave the loop or branch that made it, so notes from inside one are dropped.
    if (current := _open.get()) and current[0] is _graph():
        current[1].update(values)
