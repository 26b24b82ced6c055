"""Finds out by random play whether a task's `info` has the terms of a reward."""

import contextlib
import itertools
from collections.abc import Collection, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

from rlnb.adapters.contract import MASK
from rlnb.adapters.copying import CannotCopy, all_layers, layers
from rlnb.adapters.env_checker import random_steps
from rlnb.adapters.gym_adapter import NUMERIC, GymEnvs, GymVectorEnvs
from rlnb.adapters.identify import ONLOOKERS
from rlnb.adapters.reward_wrappers import RewardWatch
from rlnb.adapters.task import Task
from rlnb.backend.global_rng import seeded
from rlnb.envs.interface import Envs
from rlnb.envs.no_task import Data
from rlnb.envs.reward_terms import TASK_REWARD

_FEWEST_STEPS, _MOST_STEPS = 2000, 20_000  # that are played before a term counts as missing
_STEPS_FOR_WRAPPERS = 200  # in which one that changes the reward must show it


def require_terms(task: Task, terms: Collection[str]) -> None:
    """Refuse a term that the task's `info` does not give, with the names that it does give."""
    if not terms or isinstance(task.tensor_env, Data):
        return
    wanted = set(terms) - {TASK_REWARD}
    if task.tensor_env is not None:
        given = {name for name, shape in task.info_shapes.items() if shape == ()}
        how = "as one number for each copy"
    else:
        steps = min(max(_FEWEST_STEPS, 2 * (task.time_limit or 0)), _MOST_STEPS)
        given = _keys_in_play(task, wanted, steps)
        how = f"as a number in {steps:,} random steps"

    if TASK_REWARD in terms and TASK_REWARD in given:
        raise ValueError(
            f"In reward_terms, {TASK_REWARD!r} is the reward that step() returns, but {task.name} "
            "has such a key in its info too. Rename that key."
        )
    if missing := sorted(wanted - given):
        rare = "" if task.tensor_env else " If a term is just rare, have reset() give it as 0."
        raise ValueError(
            f"reward_terms names {missing[0]!r}, which the info of {task.name} did not give {how}. "
            f"It gave {sorted(given) or 'nothing'}, and {TASK_REWARD!r} names the task's own "
            f"reward.{rare}"
        )
    replaces_reward = task.tensor_env is None and TASK_REWARD not in terms
    if replaces_reward and (name := _idle_wrapper(task, terms)):
        raise ValueError(
            f"{name} changes the reward that step() returns. reward_terms replaces that reward, so "
            f"the wrapper would have no effect. Take it off, or add the term {TASK_REWARD!r}. To "
            "clip or scale the weighted sum, set clip_rewards or normalize_rewards."
        )


def _idle_wrapper(task: Task, terms: Collection[str]) -> str | None:
    """The name of a wrapper that changes the reward, and none of these terms."""
    with seeded(0), spare(task) as env:
        inside = layers(env)[-1]
        if isinstance(inside, AsyncVectorEnv):  # whose own environments are out of reach
            with contextlib.closing(SyncVectorEnv(inside.env_fns[:1])) as here:
                if name := _idle_wrapper_in(here, task, terms):
                    return name
        return _idle_wrapper_in(env, task, terms)


def _idle_wrapper_in(env: Any, task: Task, terms: Collection[str]) -> str | None:
    wrappers = [x for x in all_layers(env) if isinstance(x, gym.Wrapper | VectorWrapper)]
    if all(type(x) in ONLOOKERS for x in wrappers):
        return None
    watches = [RewardWatch(env, terms)]
    if isinstance(inside := layers(env)[-1], SyncVectorEnv):
        watches.append(RewardWatch(inside.envs[0], terms))
    with contextlib.ExitStack() as afterwards:
        for watch in watches:
            afterwards.enter_context(watch.watching())
        steps = random_steps(_batch(env, task), task.actions, 0)
        list(itertools.islice(steps, _STEPS_FOR_WRAPPERS))
    return next(filter(None, (watch.idle_wrapper() for watch in watches)), None)


def _batch(env: Any, task: Task) -> Envs:
    if isinstance(env, VectorEnv):
        return GymVectorEnvs(env, task.actions, any_mask=task.has_mask)
    return GymEnvs([env], task.actions)


def _keys_in_play(task: Task, wanted: set[str], steps: int) -> set[str]:
    """The keys that `info` has had, by the time that all those `wanted` are among them."""
    keys: set[str] = set()
    with seeded(0), spare(task) as env:
        noting = _NotingVector(env, keys) if isinstance(env, VectorEnv) else _Noting(env, keys)
        for _ in itertools.islice(random_steps(_batch(noting, task), task.actions, 0), steps):
            if wanted <= keys:
                break
    return keys - {MASK}


@contextlib.contextmanager
def spare(task: Task) -> Iterator[Any]:
    """A copy of the environment. Only if there can be none is the user's own played."""
    with contextlib.ExitStack() as afterwards:
        env: Any
        try:
            env = afterwards.enter_context(task.spare_env())
        except CannotCopy:
            env = task.given
            afterwards.enter_context(task.training.in_use())
        yield env if task.is_vector else task.checked(env)


def _numbers_in(info: dict[str, Any]) -> list[str]:
    """The keys that hold one number."""
    arrays = {key: np.asarray(x) for key, x in info.items() if isinstance(x, NUMERIC)}
    return [str(key) for key, x in arrays.items() if x.size == 1 and x.dtype.kind in "biuf"]


class _Noting(gym.Wrapper):
    """Adds the keys of each `info` to a set."""

    def __init__(self, env: gym.Env, keys: set[str]) -> None:
        super().__init__(env)
        self._keys = keys

    def reset(self, **keywords: Any) -> Any:
        result = self.env.reset(**keywords)
        self._keys.update(_numbers_in(result[-1]))
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._keys.update(_numbers_in(result[-1]))
        return result


class _NotingVector(VectorWrapper):
    """The same for a vector environment, whose `info` has entries of Gymnasium's own."""

    def __init__(self, env: VectorEnv, keys: set[str]) -> None:
        super().__init__(env)
        self._keys = keys

    def reset(self, **keywords: Any) -> Any:
        result = self.env.reset(**keywords)
        self._note(result[-1])
        return result

    def step(self, actions: Any) -> Any:
        result = self.env.step(actions)
        self._note(result[-1])
        self._note(result[-1].get("final_info", {}))
        return result

    def _note(self, info: dict[str, Any]) -> None:
        for key, value in info.items():
            if isinstance(value, np.ndarray) and not key.startswith("_") and key != "final_obs":
                self._keys.add(key)
