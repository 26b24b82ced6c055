"""Gymnasium environments in a process of their own, which never loads TensorFlow."""

import atexit
import os
import pickle
from typing import Any

import gymnasium as gym

from rlnb.adapters.contract import MASK, Checked
from rlnb.adapters.copying import dumps
from rlnb.adapters.overrides import Overrides
from rlnb.adapters.wrapper_statistics import Numbers, Statistics
from rlnb.backend.global_rng import seed_globally
from rlnb.backend.worker import Worker


class EnvProcess(Worker):
    """Holds `n` `Checked` environments, each made from `recipe`: a spec, function or object.

    Their wrappers start with these `statistics`, and `read` gives the first one's latest.
    Any thread may assign `overrides`, which the environments get before their next step.
    """

    def __init__(
        self,
        recipe: Any,
        n: int,
        time_limit: int | None,
        keys: list[str],
        any_mask: bool,
        statistics: Numbers,
        overrides: Overrides,
    ) -> None:
        self.n, self._statistics = n, statistics
        self.overrides = overrides
        self._overrides_sent: Overrides | None = None
        self._keys = [MASK, *keys]  # of `info`, which may hold anything at all
        try:
            self._recipe: Any = dumps(recipe), n, time_limit, any_mask, statistics
        except Exception as error:
            raise TypeError(
                f"The environment cannot be sent to a worker process ({error}). Give the agent a "
                "function that makes one."
            ) from error
        pools = "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"
        super().__init__("environment", {name: os.getenv(name, "1") for name in pools})

    def reset(self, index: int, seed: int | None) -> Any:
        if self._recipe is not None:
            self.call(_make, *self._recipe)
            self._recipe = None
        self._send_overrides()
        result, self._statistics = self.call(_reset, index, seed, self._keys)
        return result

    def step(self, actions: Any) -> list[Any]:
        """Step them all, in one exchange."""
        self._send_overrides()
        results, self._statistics = self.call(_step, actions, self._keys)
        return results

    def _send_overrides(self) -> None:
        overrides = self.overrides
        if overrides is not self._overrides_sent:
            self.call(_give, dumps(overrides))
            self._overrides_sent = overrides

    def read(self) -> Numbers:
        return self._statistics


class StandIn(gym.Env):
    """One of a process's environments, for all that is done to them singly."""

    def __init__(self, process: EnvProcess, index: int, spaces: tuple[Any, Any]) -> None:
        self._process, self._index = process, index
        self.observation_space, self.action_space = spaces

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._process.reset(self._index, seed)


# ---- In the other process ----

_envs: list[Any] = []
_statistics: list[Statistics] = []


def _make(pickled: bytes, n: int, limit: int | None, any_mask: bool, statistics: Numbers) -> None:
    for _ in range(n):
        env = pickle.loads(pickled)
        if isinstance(env, gym.envs.registration.EnvSpec):
            env = gym.make(env, disable_env_checker=True)
        elif not isinstance(env, gym.Env):
            env = env()
        _statistics.append(Statistics(env))
        _statistics[-1].write(statistics)
        env = Checked(env, any_mask)
        _envs.append(gym.wrappers.TimeLimit(env, limit) if limit else env)
        atexit.register(env.close)


def _give(pickled: bytes) -> None:
    overrides: Overrides = pickle.loads(pickled)
    for env, statistics in zip(_envs, _statistics, strict=True):
        with statistics.not_learning():
            overrides.give_to(env)


def _reset(index: int, seed: int | None, keys: list[str]) -> Any:
    if seed is not None:
        seed_globally(seed)
    return _slim(_envs[index].reset(seed=seed), keys), _statistics[0].read()


def _step(actions: Any, keys: list[str]) -> Any:
    results = [_slim(env.step(a), keys) for env, a in zip(_envs, actions, strict=True)]
    return results, _statistics[0].read()


def _slim(result: Any, keys: list[str]) -> Any:
    *rest, info = result
    return *rest, {key: info[key] for key in keys if key in info}
