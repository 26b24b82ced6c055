"""Who works on the dashboard's agents: a background thread, or the kernel, one at a time."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator


class Turns:
    """A background thread that calls `work` while `has_work`, and gives way to other threads.

    The thread exists only while there is work, so an idle dashboard costs nothing.
    """

    def __init__(self, work: Callable[[], None], has_work: Callable[[], bool]) -> None:
        self._work = work
        self._has_work = has_work
        self._turn = threading.RLock()
        self._guard = threading.Lock()  # for the two below
        self._waiting = 0
        self.thread: threading.Thread | None = None

    @contextlib.contextmanager
    def mine(self) -> Iterator[None]:
        """Wait for the thread's moment to end, and keep it waiting for the length of the block."""
        with self._guard:
            self._waiting += 1
        try:
            with self._turn:
                yield
        finally:
            with self._guard:
                self._waiting -= 1

    def wake(self) -> None:
        with self._guard:
            if self.thread is None and self._has_work():
                self.thread = threading.Thread(target=self._run, name="rlnb dashboard", daemon=True)
                self.thread.start()

    def join(self) -> None:
        thread = self.thread  # which sets this to None as it ends
        if thread is not None and thread is not threading.current_thread():
            thread.join()

    def _run(self) -> None:
        while True:
            while self._waiting:  # locks are not fair
                time.sleep(0.002)
            with self._turn:
                self._work()
            with self._guard:
                if not self._has_work():
                    self.thread = None
                    return
