"""The adapter for Gymnasium: a list of environments, or a vector one in any autoreset mode."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from rlnb.adapters.contract import (
    LATE_MASK,
    MASK,
    UnusableMask,
    called,
    checked_mask,
    mask_in,
    require_a_choice,
)
from rlnb.adapters.copying import autoreset_mode
from rlnb.adapters.places import shadowed
from rlnb.adapters.tap import Tap
from rlnb.backend.frameworks import Nest
from rlnb.backend.global_rng import OwnChance
from rlnb.backend.read_only import read_only
from rlnb.envs.actions import Actions, mask_width
from rlnb.envs.errors import BrokenContract
from rlnb.envs.interface import Envs, Outcome, Percept
from rlnb.envs.spaces import Stray, as_arrays, map_space, stack

NUMERIC = int, float, np.number, np.bool_, np.ndarray  # what may be a number in `info`
MEASURE_KEYS = "measures", "is_success"  # the entries of `info` that `measures_in` reads
WAITING = "_rlnb_waiting"  # in a vector environment's `info`: the rows that are in no episode


def _percept(observation: Nest, start: np.ndarray, reward: np.ndarray, *rest: Any) -> Percept:
    return Percept(observation, start, np.where(start, np.float32(0), reward), *rest)


class IfGiven(dict[str, np.ndarray]):
    """Wanted entries of `info` that a step may leave out."""


def adds_nothing() -> np.ndarray:
    """The blank for a number that counts as 0 where a step leaves it out. Its sign marks it."""
    return np.array(-0.0, np.float32)


def _may_be_left_out(blank: np.ndarray) -> bool:
    return bool((np.isnan(blank) | ((blank == 0) & np.signbit(blank))).any())


def _picked(wanted: Nest, infos: Sequence[dict[str, Any]], needed: bool = False) -> Nest:
    """The wanted entries as a batch. Where one is missing and not `needed`, it is blank.

    An entry whose blank is NaN is only counted, and so is never needed. Nor is `adds_nothing`.
    """
    if not wanted:
        return None
    needed, picked = needed and not isinstance(wanted, IfGiven), {}
    for key, blank in wanted.items():
        if needed and not all(key in info for info in infos) and not _may_be_left_out(blank):
            raise ValueError(f"The agent learns from info[{key!r}], and step() gave none.")
        values = [info.get(key, blank) for info in infos]
        try:
            picked[key] = np.array(
                [np.asarray(x).reshape(blank.shape) for x in values], blank.dtype
            )
        except (TypeError, ValueError):
            kind = f"numbers of shape {blank.shape}" if blank.shape else "one number"
            raise BrokenContract(f"info[{key!r}] must be {kind}; got {values!r:.100}.") from None
    return picked


def measures_in(info: dict[str, Any]) -> dict[str, float]:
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


def _keeping_fractions(envs: VectorEnv) -> contextlib.AbstractContextManager[None]:
    """Gymnasium gathers an entry of `info` in an array of the first environment's type.

    After a 0 it would cut the next one's 0.5 to 0, so the array is widened first.
    """
    gather = envs.unwrapped._add_info  # noqa: SLF001

    def widening(gathered: dict[str, Any], info: dict[str, Any], i: int) -> dict[str, Any]:
        for key, value in info.items():
            array = gathered.get(key)
            if isinstance(array, np.ndarray) and isinstance(value, NUMERIC) and key != "final_obs":
                gathered[key] = array.astype(np.result_type(array, np.asarray(value)), copy=False)
        return gather(gathered, info, i)

    return shadowed(envs.unwrapped, "_add_info", widening)


@contextlib.contextmanager
def _naming(when: str) -> Iterator[None]:
    try:
        yield
    except Stray as stray:
        raise stray.at(when) from None


class GymEnvs:
    """Steps `Checked` environments in turn. SyncVectorEnv would take longer than a small task.

    If they are `independent`, what one gives does not depend on whether the others are stepped.
    """

    def __init__(
        self,
        envs: Sequence[gym.Env],
        actions: Actions,
        wanted: Nest = None,
        *,
        owned: bool = True,
        tap: Tap | None = None,
        independent: bool = False,
    ) -> None:
        self._tap = tap or Tap()
        self._may_rest = independent and self._tap.one_episode
        self.n, self._actions = len(envs), actions
        self._envs, self._wanted, self._owned = envs, wanted, owned
        self._space, self._action_space = envs[0].observation_space, envs[0].action_space
        self._discrete = isinstance(self._action_space, gym.spaces.Discrete)
        self._all, self._none = read_only(np.ones(self.n, bool)), read_only(np.zeros(self.n, bool))

    def reset(self, seed: int, group_size: int = 1) -> Percept:
        results = [
            env.reset(seed=seed + i // group_size, **self._tap.next_reset())
            for i, env in enumerate(self._envs)
        ]
        observations, infos = zip(*results, strict=True)
        self._has_mask = MASK in infos[0] and bool(mask_width(self._action_space))
        self._anything = np.ones_like(infos[0][MASK]) if self._has_mask else None
        self._steps, self._starts = 0, [0] * self.n
        self._resting: dict[int, Any] = {}  # for each that is done: what stands in for its steps
        reward = np.zeros(self.n, np.float32)
        return self._percept(observations, self._all, reward, infos)

    def step(self, action: np.ndarray) -> tuple[Outcome, Percept]:
        actions = action.tolist() if self._discrete else action.astype(self._action_space.dtype)
        due = dict(enumerate(actions))
        for i in self._resting:
            del due[i]
        results = self._step_each(due)
        for i in sorted(self._resting):
            results.insert(i, self._resting[i])
        self._steps += 1
        observations, rewards, ends, cuts, infos = zip(*results, strict=True)
        reward, none = np.array(rewards, np.float32), self._none
        observation, mask = self._stacked(observations), self._masks(infos)
        if self._tap.listener:
            self._tap.listener(infos)
        self._last_infos, info = infos, _picked(self._wanted, infos, needed=True)
        if True not in ends and True not in cuts:
            outcome = Outcome(reward, none, none, observation, mask, self._all, info)
            return outcome, Percept(observation, none, reward, mask, info)

        terminated, truncated = np.array([ends, cuts], bool)
        outcome = Outcome(reward, terminated, truncated, observation, mask, self._all, info)
        ended, firsts, first_infos = terminated | truncated, [*observations], [*infos]
        for i in np.flatnonzero(ended).tolist():
            firsts[i], first_infos[i] = self._start_again(i)
            self._starts[i] = self._steps
            if self._may_rest:
                self._resting[i] = firsts[i], 0.0, False, False, infos[i] | first_infos[i]
        return outcome, self._percept(firsts, ended, reward, first_infos)

    def measures(self, i: int) -> dict[str, float]:
        return measures_in(self._last_infos[i])

    def _step_each(self, actions: dict[int, Any]) -> list[Any]:
        """Step those that are given an action, by their places."""
        envs = self._envs
        return [envs[i].step(action) for i, action in actions.items()]

    def _start_again(self, i: int) -> Any:
        return self._envs[i].reset()

    def _percept(self, observations: Any, start: Any, reward: Any, infos: Any) -> Percept:
        observation, info = self._stacked(observations), _picked(self._wanted, infos)
        return _percept(observation, start, reward, self._masks(infos), info)

    def _stacked(self, observations: Sequence[Nest]) -> Nest:
        try:
            return stack(self._space, observations)
        except Stray:
            for observation, start in zip(observations, self._starts, strict=True):
                with _naming(f"at step {self._steps - start} of an episode"):
                    stack(self._space, [observation])
            raise

    def _masks(self, infos: Sequence[dict[str, Any]]) -> np.ndarray | None:
        if not self._has_mask:
            return None
        masks = np.array([info.get(MASK, self._anything) for info in infos], bool)
        return self._actions.viewed_mask(masks)

    def render(self) -> Any:
        env = self._envs[self._tap.shown]
        return env.render() if env.render_mode == "rgb_array" else None

    def close(self) -> None:
        for env in self._envs[0 if self._owned else 1 :]:  # only the first can be the user's own
            env.close()


class GymVectorEnvs:
    """Finds each episode's real last observation, and marks the steps that are only resets."""

    def __init__(
        self,
        envs: VectorEnv,
        actions: Actions,
        wanted: Nest = None,
        *,
        owned: bool = True,
        any_mask: bool = True,
        tap: Tap | None = None,
    ) -> None:
        self._tap = tap or Tap()
        self.n, self._actions = envs.num_envs, actions
        self._envs, self._wanted, self._owned = envs, wanted, owned
        self._space, self._mode = envs.single_observation_space, autoreset_mode(envs)
        self._any_mask = any_mask and bool(mask_width(actions.space))
        self._call: Any = getattr(envs.unwrapped, "call", lambda *_: [False])
        self._asks = self._any_mask and all(self._call("has_wrapper_attr", "action_masks"))

    def reset(self, seed: int, group_size: int = 1) -> Percept:
        seeds = [seed + i // group_size for i in range(self.n)] if group_size > 1 else seed
        observation, info = called("reset", self._envs.reset, seed=seeds, **self._tap.next_reset())
        self._resetting = np.zeros(self.n, bool) | info.get(WAITING, False)
        self._steps = 0
        info = self._told(observation, info)
        self._has_mask = MASK in info and bool(mask_width(self._actions.space))
        if self._has_mask:
            self._width = len(checked_mask(info[MASK][0], self._actions.space))
        start, reward = np.ones(self.n, bool), np.zeros(self.n, np.float32)
        facts = self._wanted and _picked(self._wanted, [_row(info, i) for i in range(self.n)])
        with _naming("at step 0"):
            observation = as_arrays(self._space, observation)
        return Percept(observation, start, reward, self._masks(info), facts)

    def step(self, action: np.ndarray) -> tuple[Outcome, Percept]:
        self._steps += 1
        with _naming(f"at step {self._steps} of the vector environment"):
            return self._step(action.astype(self._actions.space.dtype))

    def _step(self, action: np.ndarray) -> tuple[Outcome, Percept]:
        with _keeping_fractions(self._envs):
            observation, reward, *ends, info = called("step", self._envs.step, action)
        reward, info = np.array(reward, np.float32).reshape(self.n), self._told(observation, info)
        terminated, truncated = (np.array(x, bool).reshape(self.n) for x in ends)
        if self._any_mask and MASK in info and not self._has_mask:
            raise UnusableMask(LATE_MASK)
        last = current = as_arrays(self._space, observation)
        last_mask = mask = self._masks(info)
        start = ended = terminated | truncated
        idle = ended | info.get(WAITING, False)
        valid, self._last_info = ~self._resetting, info
        if self._tap.listener:
            self._tap.listener([self._last_row(i) for i in range(self.n)])
        if self._any_mask and self._has_mask:
            given = info.get(f"_{MASK}", [MASK in info] * self.n)
            for i in np.flatnonzero(~idle):
                require_a_choice(mask[i] if given[i] and MASK in info else None)

        if self._mode == AutoresetMode.NEXT_STEP:  # the step after an end is the reset
            start, self._resetting = self._resetting, idle
        elif ended.any() and self._mode == AutoresetMode.SAME_STEP:  # the last one is in `info`
            last = as_arrays(self._space, observation)
            finals = stack(self._space, [info["final_obs"][i] for i in np.flatnonzero(ended)])
            map_space(lambda _, rows, new: rows.__setitem__(ended, new), self._space, last, finals)
            last_mask = self._masks(info.get("final_info", {}), ended, mask)
        elif ended.any():  # resetting is left to us
            observation, info = self._envs.reset(options={"reset_mask": ended.copy()})
            info = self._told(observation, info)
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
        return measures_in(self._last_row(i))

    def _told(self, observation: Nest, info: dict[str, Any]) -> dict[str, Any]:
        """The `info`, with any masks as its "action_mask"."""
        if not self._any_mask or MASK in info:
            return info
        masks = self._call("action_masks") if self._asks else mask_in(observation, info)
        given = {} if masks is None else {MASK: masks}
        return info | given | {f"_{MASK}": info.get("_action_masks", np.ones(self.n, bool))}

    def _last_row(self, i: int) -> dict[str, Any]:
        row = _row(self._last_info, i)
        return row.get("final_info", row)

    def _masks(self, info: dict[str, Any], rows: Any = None, others: Any = None) -> Any:
        """The action masks in `info`; with `rows`, only those, and `others` for the rest."""
        if not self._has_mask:
            return None
        mask = np.ones((self.n, self._width), bool)
        for i in np.flatnonzero(info.get(f"_{MASK}", [True] * self.n)) if MASK in info else ():
            mask[i] = checked_mask(info[MASK][i], self._actions.space)
        mask = self._actions.viewed_mask(mask)
        return mask if rows is None else np.where(rows[:, None], mask, others)

    def render(self) -> Any:
        frames: Any = self._envs.render() if self._envs.render_mode == "rgb_array" else None
        return None if frames is None else frames[self._tap.shown]

    def close(self) -> None:
        if self._owned:
            self._envs.close()


class WithOwnChance:
    """For environments that draw from `random` or `np.random`: a seeded stream of their own."""

    def __init__(self, envs: Envs) -> None:
        self._envs, self.n = envs, envs.n
        self.measures, self.render, self.close = envs.measures, envs.render, envs.close

    def reset(self, seed: int, group_size: int = 1) -> Percept:
        if group_size > 1:
            raise ValueError(
                "A group's episodes cannot start alike, because the environment draws from a "
                "global generator. Have it draw from self.np_random."
            )
        self._chance = OwnChance(seed)
        with self._chance:
            return self._envs.reset(seed)

    def step(self, action: np.ndarray) -> tuple[Outcome, Percept]:
        with self._chance:
            return self._envs.step(action)
