"""Keeps named tensors from the code being traced, for `agent.step()` to show."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from optree import tree_map

from rlnb.backend.frameworks import Nest, Tensor, tf

# By name: the value, and whether the code that noted it ran. Where it did not, both are zero.
Notes = dict[str, tuple[Nest, Tensor]]


class Notebook(NamedTuple):
    graph: Any
    notes: Notes
    look_at: Callable[..., Nest]  # what to compare before and after a gradient step on a batch


_open: ContextVar[Notebook | None] = ContextVar("notes", default=None)


def _graph() -> Any:
    return None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()


@contextlib.contextmanager
def taking_notes(look_at: Callable[..., Nest]) -> Iterator[Notes]:
    notes: Notes = {}
    token = _open.set(Notebook(_graph(), notes, look_at))
    try:
        yield notes
    finally:
        _open.reset(token)


def open_notebook() -> Notebook | None:
    """The notebook that is open for the present graph, if there is one.

    A tensor cannot leave the graph that made it: only `repeat` and `when` carry notes out.
    """
    book = _open.get()
    return book if book and book.graph is _graph() else None


def note(**values: Nest) -> None:
    if book := open_notebook():
        for name, value in values.items():
            book.notes[name] = tree_map(tf.convert_to_tensor, (value, True))


def taken(notes: Notes) -> dict[str, Any]:
    """After the program has run: the values of the notes that were reached."""
    return {name: value for name, (value, reached) in notes.items() if reached}
