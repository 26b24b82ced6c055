"""Holds back Ctrl-C until the agent is whole, and sees that it is never lost."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def deferred_interrupt() -> Iterator[Callable[[], bool]]:
    """Deliver an interrupt when the block ends. Yields a function that says if one is waiting.

    A second interrupt is delivered at once, to get out of an environment that hangs.
    """
    if not (previous := _handler()):
        yield lambda: False
        return

    waiting = False

    def hold(*_: object) -> None:
        nonlocal waiting
        if waiting:
            raise KeyboardInterrupt
        waiting = True

    signal.signal(signal.SIGINT, hold)
    try:
        yield lambda: waiting
    finally:
        signal.signal(signal.SIGINT, previous)
        if waiting:
            previous(signal.SIGINT, None)


@contextlib.contextmanager
def remembered_interrupt() -> Iterator[Callable[[], None]]:
    """Yields a function that raises an interrupt again, in case something has swallowed it.

    Python raises KeyboardInterrupt in whatever code is running. If that is a `__del__` or a weak
    reference's callback, as it often is while Matplotlib's figures are freed, it goes no further.
    """
    if not (previous := _handler()):
        yield lambda: None
        return

    interrupted = False
    report = sys.unraisablehook

    def remember(*arguments: Any) -> None:
        nonlocal interrupted
        try:
            previous(*arguments)
        except KeyboardInterrupt:
            interrupted = True
            raise

    def check() -> None:
        if interrupted:
            raise KeyboardInterrupt

    try:
        signal.signal(signal.SIGINT, remember)
        # Python would print that it has ignored the interrupt.
        sys.unraisablehook = lambda lost: lost.exc_type is KeyboardInterrupt or report(lost)
        yield check
    except KeyboardInterrupt:
        interrupted = False  # it has arrived
        raise
    finally:
        sys.unraisablehook = report
        signal.signal(signal.SIGINT, previous)
        check()


def _handler() -> Any:
    """The function that handles Ctrl-C, if there is one and it runs on this thread."""
    if threading.current_thread() is not threading.main_thread():
        return None
    handler = signal.getsignal(signal.SIGINT)
    return handler if callable(handler) else None
