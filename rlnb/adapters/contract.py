"""Holds a user's environment to Gymnasium's contract. Nothing here loads TensorFlow."""

import math
import random
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.adapters.copying import layers
from rlnb.envs.actions import parts_of_action
from rlnb.envs.errors import BrokenContract

OLD_GYM = (
    "This looks like an environment for the old Gym. Subclass gymnasium.Env, make "
    "reset(*, seed=None, options=None) return (observation, info), and make step(action) return "
    "(observation, reward, terminated, truncated, info)."
)
_PARTS = {"reset": "observation, info", "step": "observation, reward, terminated, truncated, info"}
MASK = "action_mask"
LATE_MASK = (
    f"step() gives info[{MASK!r}] and reset() does not, so the mask cannot be used: an episode's "
    "first action might be forbidden. Return it from reset() too, or give the environment an "
    "action_masks() method."
)
LOST_MASK = (
    f"reset() gives info[{MASK!r}] and step() has left it out, so a forbidden action might be "
    "taken: return it from both, at every step."
)
EMPTY_MASK = (
    "The action mask allows nothing though the episode goes on, so any action would be forbidden. "
    "True must mean allowed; end the episode when nothing is."
)


class UnusableMask(BrokenContract):
    """With the action mask that the environment gave, a forbidden action might be taken."""


def called(name: str, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """The result of `reset` or `step`, if it has the right parts."""
    try:
        result = method(*arguments, **keywords)
    except (TypeError, ValueError) as error:
        _blame_the_result(name, error)
        raise
    _check_parts(name, result)
    return result


def _blame_the_result(name: str, error: Exception) -> None:
    """A wrapper between here and the environment may stumble over a wrong result first."""
    said, place = str(error), error.__traceback__
    while place and place.tb_next:
        place = place.tb_next
    ours = place and place.tb_frame.f_globals["__name__"].startswith(("gymnasium.", __name__))
    if ours and ("unpack" in said or "unexpected keyword" in said):
        raise BrokenContract(f"{name}() must return ({_PARTS[name]}): {said}. {OLD_GYM}") from error


def _check_parts(name: str, result: Any) -> None:
    parts = _PARTS[name]
    if not isinstance(result, tuple | list) or len(result) != parts.count(",") + 1:
        raise BrokenContract(
            f"{name}() must return ({parts}) every time; got {result!r:.100}. {OLD_GYM}"
        )
    if not isinstance(result[-1], dict):
        raise BrokenContract(
            f"{name}() must return ({parts}), where info is a dict, if only an empty one; got "
            f"{result[-1]!r:.100} in its place."
        )


def _single(name: str, value: Any, kind: type) -> Any:
    if (array := np.asarray(value)).size != 1 or array.dtype.kind not in "biuf":
        wanted = "one number" if kind is float else "True or False"
        raise BrokenContract(f"step() must give {wanted} as {name}; got {value!r:.100}.")
    return kind(array.item())


def mask_in(observation: Any, info: dict[str, Any]) -> Any:
    """From any of the places where it is customarily put, or None."""
    mask = info.get(MASK, info.get("action_masks"))
    return observation.get(MASK) if mask is None and isinstance(observation, dict) else mask


def checked_mask(mask: Any, space: gym.Space) -> np.ndarray:
    """Flat, with an entry for each value of each part of an action, or for each combination."""
    in_parts = isinstance(mask, tuple | list) and len(mask) and np.ndim(mask[0])
    array = np.concatenate([*map(np.ravel, mask)]) if in_parts else np.ravel(mask)
    counts = parts_of_action(space)[0]
    fits = array.size == sum(counts) or array.size == math.prod(counts)
    if not fits or (array.dtype != bool and ((array != 0) & (array != 1)).any()):
        each = "actions" if len(counts) == 1 else "values of the parts, or for each combination"
        raise BrokenContract(
            f"An action mask must hold True or False for each of the {sum(counts)} {each}, so this "
            f"one cannot be used: {mask!r:.100}."
        )
    return array.astype(bool)


def require_a_choice(mask: np.ndarray | None) -> None:
    """In an episode that goes on, any action that the agent took next might be forbidden."""
    if mask is None:
        raise UnusableMask(LOST_MASK)
    if not np.count_nonzero(mask):
        raise UnusableMask(EMPTY_MASK)


class Checked(gym.Wrapper):
    """Gives plain numbers and flags, and any action mask as info["action_mask"].

    Without `any_mask`, only a mask that is there already counts.
    """

    def __init__(self, env: gym.Env, any_mask: bool = True) -> None:
        super().__init__(env)
        self._discrete = bool(parts_of_action(env.action_space)[0])
        self._any_mask, self._masked = any_mask and self._discrete, False
        asks = self._any_mask and env.has_wrapper_attr("action_masks")
        self._ask = env.get_wrapper_attr("action_masks") if asks else None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            _seed_generators(self.env, seed)
        keywords = {} if seed is None else {"seed": seed}
        if options is not None:
            keywords["options"] = options
        observation, info = called("reset", self.env.reset, **keywords)
        info = self._with_mask(observation, info)
        self._masked |= MASK in info
        return observation, info

    def step(self, action: Any) -> Any:
        try:
            result = self.env.step(action)
        except (TypeError, ValueError) as error:
            _blame_the_result("step", error)
            raise
        # This runs for every step, so the usual case is let through with as little as will do.
        if type(result) is not tuple or len(result) != 5 or type(result[4]) is not dict:
            _check_parts("step", result)
        observation, reward, terminated, truncated, info = result
        if not isinstance(reward, float):
            reward = _single("the reward", reward, float)
        if type(terminated) is not bool or type(truncated) is not bool:
            terminated = _single("terminated", terminated, bool)
            truncated = _single("truncated", truncated, bool)
        if info or self._masked:
            info = self._with_mask(observation, info)
            if self._any_mask and not self._masked and MASK in info:
                raise UnusableMask(LATE_MASK)
            if self._any_mask and self._masked and not (terminated or truncated):
                require_a_choice(info.get(MASK))
        return observation, reward, terminated, truncated, info

    def _with_mask(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        mask = mask_in(observation, info) if self._any_mask else info.get(MASK)
        if mask is None and callable(self._ask):
            mask = self._ask()
        if mask is None or not self._discrete:
            return info
        return info | {MASK: checked_mask(mask, self.action_space)}


def _seed_generators(env: gym.Env, seed: int) -> None:
    """Also those that `reset` forgets. Copies would otherwise all play the same episodes."""
    seeds = np.random.default_rng([seed, 2])
    gym.Env.reset(env.unwrapped, seed=seed)
    for layer in layers(env):
        held = [x for name, x in vars(layer).items() if name != "_np_random"]
        for x in layer.action_space, layer.observation_space, *held:
            if isinstance(x, np.random.Generator):
                x.bit_generator.state = type(x.bit_generator)(seeds.integers(2**31)).state
            elif isinstance(x, gym.Space | np.random.RandomState | random.Random):
                x.seed(int(seeds.integers(2**31)))
