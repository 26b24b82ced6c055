"""The adapter for Gymnasium: a list of environments, or a vector one in any autoreset mode."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from rlnb.envs.interface import Outcome, Percept
from rlnb.envs.spaces import as_arrays, map_space, stack
from rlnb.runtime.backend import Nest

OLD_GYM = (
    "This looks like an environment for the old Gym. Subclass gymnasium.Env, make "
    "reset(*, seed=None, options=None) return (observation, info), and make step(action) return "
    "(observation, reward, terminated, truncated, info)."
)


def checked_reset(env: gym.Env | VectorEnv, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if "unexpected keyword" in str(error):
            raise TypeError(f"{error}. {OLD_GYM}") from error
        raise
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise TypeError(f"reset() did not return (observation, info). {OLD_GYM}")
    return result


def _checked_step(env: gym.Env, action: Any) -> tuple[Any, ...]:
    try:
        result = env.step(action)
    except ValueError as error:  # from a wrapper between here and the old environment
        if "expected 5, got 4" in str(error):
            raise TypeError(f"step() returned 4 values. {OLD_GYM}") from error
        raise
    if len(result) != 5:
        raise TypeError(f"step() returned {len(result)} values. {OLD_GYM}")
    return result


def _percept(observation: Nest, start: np.ndarray, reward: np.ndarray, *rest: Any) -> Percept:
    return Percept(observation, start, np.where(start, np.float32(0), reward), *rest)


class IfGiven(dict[str, np.ndarray]):
    """Wanted entries of `info` that a step may leave out."""


def _picked(wanted: Nest, infos: Sequence[dict[str, Any]], needed: bool = False) -> Nest:
    """The wanted entries as a batch. Where one is missing and not `needed`, it is blank."""
    if not wanted:
        return None
    needed = needed and not isinstance(wanted, IfGiven)
    if needed and (missing := [key for key in wanted for info in infos if key not in info]):
        raise ValueError(f"The agent learns from info[{missing[0]!r}], and step() gave none.")
    return {
        key: np.array([np.reshape(info.get(key, x), x.shape) for info in infos], x.dtype)
        for key, x in wanted.items()
    }


def _measures(info: dict[str, Any]) -> dict[str, float]:
    """Ours, or else the flag that goal-reaching tasks customarily give."""
    success = {"success_rate": float(info["is_success"])} if "is_success" in info else {}
    return info["measures"] if isinstance(info.get("measures"), dict) else success


def _row(info: dict[str, Any], i: int) -> dict[str, Any]:
    """One environment's part of a vector environment's `info`."""
    return {
        key: _row(x, i) if isinstance(x, dict) else x[i]
        for key, x in info.items()
        if isinstance(x, dict | np.ndarray) and not key.startswith("_")
        if info.get(f"_{key}") is None or info[f"_{key}"][i]
    }


class GymEnvs:
    """Steps environments one by one. SyncVectorEnv would take longer than a small task does."""

    def __init__(self, envs: Sequence[gym.Env], wanted: Nest = None, *, owned: bool = True) -> None:
        self.n = len(envs)
        self._envs, self._wanted, self._owned = envs, wanted, owned
        self._space, self._action_space = envs[0].observation_space, envs[0].action_space
        self._all = np.ones(self.n, bool)

    def reset(self, seed: int) -> Percept:
        results = [checked_reset(env, seed + i) for i, env in enumerate(self._envs)]
        observations, infos = zip(*results, strict=True)
        self._has_mask = "action_mask" in infos[0] and isinstance(
            self._action_space, gym.spaces.Discrete
        )
        reward = np.zeros(self.n, np.float32)
        return self._percept(observations, self._all, reward, infos)

    def step(self, action: np.ndarray) -> tuple[Outcome, Percept]:
        discrete = isinstance(self._action_space, gym.spaces.Discrete)
        actions = action.tolist() if discrete else action.astype(self._action_space.dtype)
        results = map(_checked_step, self._envs, actions)
        observations, rewards, ends, cuts, infos = map(list, zip(*results, strict=True))
        reward = np.array(rewards, np.float32).reshape(self.n)
        terminated, truncated = np.array([ends, cuts], bool).reshape(2, self.n)
        observation, mask = stack(self._space, observations), self._masks(infos)
        self._last_infos, info = tuple(infos), _picked(self._wanted, infos, needed=True)
        outcome = Outcome(reward, terminated, truncated, observation, mask, self._all, info)

        ended = terminated | truncated
        if not (any(ends) or any(cuts)):
            return outcome, Percept(observation, ended, reward, mask, info)
        for i in np.flatnonzero(ended).tolist():
            observations[i], infos[i] = self._envs[i].reset()
        return outcome, self._percept(observations, ended, reward, infos)

    def measures(self, i: int) -> dict[str, float]:
        return _measures(self._last_infos[i])

    def _percept(self, observations: Any, start: Any, reward: Any, infos: Any) -> Percept:
        observation, info = stack(self._space, observations), _picked(self._wanted, infos)
        return _percept(observation, start, reward, self._masks(infos), info)

    def _masks(self, infos: Sequence[dict[str, Any]]) -> np.ndarray | None:
        if not self._has_mask:
            return None
        anything = [True] * self._action_space.n  # type: ignore[attr-defined]
        return np.array([info.get("action_mask", anything) for info in infos], bool)

    def render(self) -> Any:
        return self._envs[0].render() if self._envs[0].render_mode == "rgb_array" else None

    def close(self) -> None:
        for env in self._envs[0 if self._owned else 1 :]:  # only the first can be the user's own
            env.close()


def autoreset_mode(envs: VectorEnv) -> AutoresetMode:
    # Some Gymnasium versions share one metadata dict between all vector environments of a task.
    declared = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(envs.unwrapped, "autoreset_mode", declared))


class GymVectorEnvs:
    """Finds each episode's real last observation, and marks the steps that are only resets."""

    def __init__(self, envs: VectorEnv, wanted: Nest = None, *, owned: bool = True) -> None:
        self.n = envs.num_envs
        self._envs, self._wanted, self._owned = envs, wanted, owned
        self._space, self._mode = envs.single_observation_space, autoreset_mode(envs)

    def reset(self, seed: int) -> Percept:
        observation, info = self._envs.reset(seed=seed)
        self._resetting = np.zeros(self.n, bool)
        discrete = isinstance(self._envs.single_action_space, gym.spaces.Discrete)
        self._has_mask = discrete and "action_mask" in info
        start, reward = np.ones(self.n, bool), np.zeros(self.n, np.float32)
        facts = self._wanted and _picked(self._wanted, [_row(info, i) for i in range(self.n)])
        return Percept(as_arrays(self._space, observation), start, reward, self._masks(info), facts)

    def step(self, action: np.ndarray) -> tuple[Outcome, Percept]:
        action = action.astype(self._envs.single_action_space.dtype)
        observation, reward, terminated, truncated, info = self._envs.step(action)
        reward = np.array(reward, np.float32)
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        last = current = as_arrays(self._space, observation)
        last_mask = mask = self._masks(info)
        start = ended = terminated | truncated
        valid, self._last_info = ~self._resetting, info

        if self._mode == AutoresetMode.NEXT_STEP:  # the step after an end is the reset
            start, self._resetting = self._resetting, ended
        elif ended.any() and self._mode == AutoresetMode.SAME_STEP:  # the last one is in `info`
            last = as_arrays(self._space, observation)
            finals = stack(self._space, [info["final_obs"][i] for i in np.flatnonzero(ended)])
            map_space(lambda _, rows, new: rows.__setitem__(ended, new), self._space, last, finals)
            last_mask = self._masks(info.get("final_info", {}), ended, mask)
        elif ended.any():  # resetting is left to us
            observation, info = self._envs.reset(options={"reset_mask": ended.copy()})
            current, mask = as_arrays(self._space, observation), self._masks(info, ended, mask)

        last_facts = facts = None
        if self._wanted:
            rows = [self._last_row(i) for i in range(self.n)]
            last_facts = _picked(self._wanted, rows, needed=bool(valid.all()))
            facts = _picked(
                self._wanted, [_row(info, i) if start[i] else x for i, x in enumerate(rows)]
            )
        outcome = Outcome(reward, terminated, truncated, last, last_mask, valid, last_facts)
        return outcome, _percept(current, start, reward, mask, facts)

    def measures(self, i: int) -> dict[str, float]:
        return _measures(self._last_row(i))

    def _last_row(self, i: int) -> dict[str, Any]:
        row = _row(self._last_info, i)
        return row.get("final_info", row)

    def _masks(self, info: dict[str, Any], rows: Any = None, others: Any = None) -> Any:
        """The action masks in `info`; with `rows`, only those, and `others` for the rest."""
        if not self._has_mask:
            return None
        n_actions = self._envs.single_action_space.n  # type: ignore[attr-defined]
        mask = np.ones((self.n, n_actions), bool)
        for i in np.flatnonzero(info.get("_action_mask", ["action_mask" in info] * self.n)):
            mask[i] = info["action_mask"][i]
        return mask if rows is None else np.where(rows[:, None], mask, others)

    def render(self) -> Any:
        frames: Any = self._envs.render() if self._envs.render_mode == "rgb_array" else [None]
        return frames[0]

    def close(self) -> None:
        if self._owned:
            self._envs.close()
