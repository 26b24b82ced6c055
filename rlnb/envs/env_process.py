"""A Gymnasium environment in a process of its own, which never loads TensorFlow."""

import atexit
import pickle
from typing import Any

import cloudpickle
import gymnasium as gym

from rlnb.runtime.worker import Worker


class EnvProcess(gym.Env, Worker):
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
        Worker.__init__(self, "environment", {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"})

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if self._recipe is not None:
            self.call(_make, self._recipe)
            self._recipe = None
        return self.call(_reset, seed, self._keys)

    def step(self, action: Any) -> Any:
        return self.call(_step, action, self._keys)


# ---- In the other process ----

_env: Any = None


def _make(pickled: bytes) -> None:
    global _env
    _env = pickle.loads(pickled)
    if isinstance(_env, gym.envs.registration.EnvSpec):
        _env = gym.make(_env, disable_env_checker=True)
    elif not isinstance(_env, gym.Env):
        _env = _env()
    atexit.register(_env.close)


def _reset(seed: int | None, keys: list[str]) -> Any:
    return _slim(_env.reset(seed=seed), keys)


def _step(action: Any, keys: list[str]) -> Any:
    return _slim(_env.step(action), keys)


def _slim(result: Any, keys: list[str]) -> Any:
    *rest, info = result
    return *rest, {key: info[key] for key in keys if key in info}
