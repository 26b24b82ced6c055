"""A Gymnasium environment in a process of its own, which never loads TensorFlow."""

import atexit
import pickle
from typing import Any

import gymnasium as gym

from rlnb.envs.contract import MASK, Checked
from rlnb.envs.copying import dumps
from rlnb.envs.tracking import Numbers, Statistics
from rlnb.runtime.chance import seed_globally
from rlnb.runtime.worker import Worker


class EnvProcess(gym.Env, Worker):
    """Stands in for the `Checked` environment made from `recipe`: a spec, function or object.

    Its wrappers start with these `statistics`, and `read` gives their latest.
    """

    def __init__(
        self,
        recipe: Any,
        spaces: tuple[gym.Space, gym.Space],
        keys: list[str],
        any_mask: bool,
        statistics: Numbers,
    ) -> None:
        self.observation_space, self.action_space = spaces
        self._keys = [MASK, *keys]  # of `info`, which may hold anything at all
        self._statistics = statistics
        try:
            self._recipe: Any = dumps(recipe), any_mask, statistics
        except Exception as error:
            raise TypeError(
                f"The environment cannot be sent to a worker process ({error}). Give the agent a "
                "function that makes one."
            ) from error
        Worker.__init__(self, "environment", {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"})

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if self._recipe is not None:
            self.call(_make, *self._recipe)
            self._recipe = None
        result, self._statistics = self.call(_reset, seed, self._keys)
        return result

    def step(self, action: Any) -> Any:
        result, self._statistics = self.call(_step, action, self._keys)
        return result

    def read(self) -> Numbers:
        return self._statistics


# ---- In the other process ----

_env: Any = None
_statistics: Any = None


def _make(pickled: bytes, any_mask: bool, statistics: Numbers) -> None:
    global _env, _statistics
    env = pickle.loads(pickled)
    if isinstance(env, gym.envs.registration.EnvSpec):
        env = gym.make(env, disable_env_checker=True)
    elif not isinstance(env, gym.Env):
        env = env()
    _env, _statistics = Checked(env, any_mask), Statistics(env)
    _statistics.write(statistics)
    atexit.register(_env.close)


def _reset(seed: int | None, keys: list[str]) -> Any:
    if seed is not None:
        seed_globally(seed)
    return _slim(_env.reset(seed=seed), keys)


def _step(action: Any, keys: list[str]) -> Any:
    return _slim(_env.step(action), keys)


def _slim(result: Any, keys: list[str]) -> Any:
    *rest, info = result
    return (*rest, {key: info[key] for key in keys if key in info}), _statistics.read()
