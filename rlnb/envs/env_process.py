"""A Gymnasium environment in a process of its own. This file is also that process's program.

The process is started afresh, since TensorFlow does not survive a fork, and not through
`multiprocessing`, which would run the user's script again. It never loads TensorFlow. The two
sides exchange pickles over its standard input and output.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Iterable
from typing import Any

import cloudpickle
import gymnasium as gym
import psutil

_GRACE_SECONDS = 0.3  # for an environment to close itself


class EnvProcess(gym.Env):
    """Stands in for the environment made from `recipe`: a spec, a function or an object."""

    def __init__(
        self, recipe: Any, observation_space: gym.Space, action_space: gym.Space, keys: list[str]
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self._keys = ["action_mask", *keys]  # of `info`, which may hold anything at all
        try:
            self._recipe: bytes | None = cloudpickle.dumps(recipe)  # works for a cell's classes
        except Exception as error:
            raise TypeError(
                f"The environment cannot be sent to a worker process ({error}). Give the agent a "
                "function that makes one."
            ) from error
        path = f"import sys; sys.path[:] = {list(map(str, sys.path))!r}"
        self.process = subprocess.Popen(
            [sys.executable, "-c", f"{path}; import {__name__} as m; m.serve({os.getpid()})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", **os.environ},
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if self._recipe is not None:
            self._ask("make", (self._recipe, self._keys))
            self._recipe = None
        return self._ask("reset", seed)

    def step(self, action: Any) -> Any:
        return self._ask("step", action)

    def _ask(self, *request: Any) -> Any:
        process: Any = self.process
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            failed, answer = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise ChildProcessError(
                f"The environment's process was killed or crashed (exit code {process.wait()})."
            ) from None
        if failed:
            raise ChildProcessError(answer)
        return answer


def end_processes(envs: Iterable[EnvProcess]) -> None:
    """Ask them all to end, and kill those that take too long."""
    processes: list[Any] = [env.process for env in envs]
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


def serve(parent: int) -> None:
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the environment prints must not mix with the answers
    threading.Thread(target=_end_with, args=[psutil.Process(parent)], daemon=True).start()
    env: Any = None
    result: Any
    while True:
        try:
            command, argument = pickle.load(incoming)
        except (EOFError, OSError, pickle.UnpicklingError):
            break
        try:
            if command == "make":
                env, keys, result = _make(pickle.loads(argument[0])), argument[1], None
            else:
                *rest, info = env.reset(seed=argument) if command == "reset" else env.step(argument)
                result = *rest, {key: info[key] for key in keys if key in info}
            answer = pickle.dumps((False, result))
        except Exception as error:
            answer = pickle.dumps(
                (True, f"{type(error).__name__}: {error}\n\n{traceback.format_exc()}")
            )
        with contextlib.suppress(OSError):
            outgoing.write(answer)
            outgoing.flush()
    if env is not None:
        env.close()
    os._exit(0)


def _end_with(parent: psutil.Process) -> None:
    """End this process when its parent is gone, even if the environment is stuck."""
    with contextlib.suppress(psutil.NoSuchProcess):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_GRACE_SECONDS)
    time.sleep(_GRACE_SECONDS)
    os._exit(0)


def _make(recipe: Any) -> gym.Env:
    if isinstance(recipe, gym.envs.registration.EnvSpec):
        return gym.make(recipe, disable_env_checker=True)
    return recipe if isinstance(recipe, gym.Env) else recipe()
