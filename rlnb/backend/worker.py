"""A process that runs functions for its parent. This file is also that process's program.

It is started afresh, since TensorFlow does not survive a fork, and not through `multiprocessing`,
which would run the user's script again. It imports only what its functions need. The two sides
exchange pickles over its standard input and output.
"""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from typing import Any

import psutil

from rlnb.backend.cores import THREAD_POOLS, one_of_many

_GRACE_SECONDS = 0.3  # for a process to clean up after itself


class Worker:
    def __init__(
        self, name: str, variables: dict[str, str] | None = None, one_thread: bool = False
    ) -> None:
        self._name = name
        same_path = f"import sys; sys.path[:] = {list(map(str, sys.path))!r}"
        program = f"{same_path}; import {__name__} as m; m.serve({os.getpid()})"
        limits = dict.fromkeys(THREAD_POOLS, "1") if one_thread else {}
        self.process = subprocess.Popen(
            [sys.executable, "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **(variables or {}), **limits},
            # Ctrl-C is for the parent to handle. Windows has its own way to say so.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self.send(function, *arguments)
        return self.receive()

    def send(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Start a call, without waiting for it. `receive` must come next."""
        process: Any = self.process
        message = pickle.dumps((function, arguments))
        with contextlib.suppress(OSError, ValueError):  # it has gone, as `receive` will say
            process.stdin.write(message)
            process.stdin.flush()

    def receive(self) -> Any:
        process: Any = self.process
        try:
            failed, answer = pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise ChildProcessError(
                f"The {self._name}'s process was killed or crashed (exit code {process.wait()})."
            ) from None
        if failed:
            raise ChildProcessError(answer)
        return answer


def end_workers(workers: Iterable[Worker]) -> None:
    """Ask them all to end, and kill those that take too long."""
    processes: list[Any] = [worker.process for worker in workers]
    for process in processes:
        with contextlib.suppress(OSError):
            process.stdin.raw.close()  # `raw`, as a stuck writer may hold the buffer's lock
    deadline = time.perf_counter() + _GRACE_SECONDS
    for process in processes:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.perf_counter()))
    for process in processes:
        process.kill()
    for process in processes:
        process.wait()
        process.stdout.raw.close()


@one_of_many()
def serve(parent: int) -> None:
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a function prints must not mix with the answers
    threading.Thread(target=_end_with, args=[psutil.Process(parent)], daemon=True).start()
    while True:
        try:
            function, arguments = pickle.load(incoming)
        except (EOFError, OSError, pickle.UnpicklingError):
            break
        try:
            answer = pickle.dumps((False, function(*arguments)))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}\n\n{traceback.format_exc()}"
            answer = pickle.dumps((True, cause))
        with contextlib.suppress(OSError):
            outgoing.write(answer)
            outgoing.flush()
    atexit._run_exitfuncs()  # noqa: SLF001
    os._exit(0)  # without waiting for any thread that a function has left running


def _end_with(parent: psutil.Process) -> None:
    """End this process when its parent is gone, even if a function is stuck."""
    with contextlib.suppress(psutil.NoSuchProcess):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_GRACE_SECONDS)
    time.sleep(_GRACE_SECONDS)
    os._exit(0)
