"""`source`: an algorithm's file, to read or to paste into a cell."""

import inspect
from typing import Any

from IPython import get_ipython
from IPython.display import Code, display


class Source(str):
    """Text that shows as highlighted code."""

    def to_cell(self) -> None:
        """In a notebook: put it in a new cell below, ready to edit and run."""
        if (shell := get_ipython()) is None:
            raise RuntimeError("There is no notebook here. Use print(), or write it to a file.")
        shell.set_next_input(str(self))

    def __repr__(self) -> str:
        return str(self)

    def _ipython_display_(self) -> None:
        display(Code(str(self), language="python"))


def source(algorithm: Any) -> Source:
    """The whole file that defines one of rlnb's algorithms, given its class or an agent."""
    cls = algorithm if isinstance(algorithm, type) else type(algorithm)
    if not cls.__module__.startswith("rlnb.algorithms."):
        raise TypeError(
            f"source takes one of rlnb's algorithms, such as rlnb.PPO; got {algorithm!r}."
        )
    return Source(inspect.getsource(inspect.getmodule(cls)))  # type: ignore[arg-type]
