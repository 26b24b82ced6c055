"""Finds the `observation_names` and `action_names` of a Gymnasium environment."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, VectorEnv

from rlnb.adapters.copying import all_layers
from rlnb.envs.names import ACTION_NAMES, OBSERVATION_NAMES
from rlnb.envs.spaces import keyed_parts

GymEnv = gym.Env | VectorEnv


def observation_names(env: GymEnv) -> Any:
    """The outermost names, unless a wrapper round them changes the observation's shape."""
    shapes = _shapes(env)
    for layer in all_layers(env):
        if _shapes(layer) != shapes:
            return None
        if (names := _declared(layer, "observation_names", OBSERVATION_NAMES)) is not None:
            return names
    return None


def action_names(env: GymEnv) -> list[str] | None:
    """The outermost names, if there is one for each Discrete action."""
    space = _space(env, "action")
    if not isinstance(space, gym.spaces.Discrete):
        return None
    for layer in all_layers(env):
        if _space(layer, "action") != space:
            return None
        names = _declared(layer, "action_names", ACTION_NAMES)
        if isinstance(names, Mapping):
            names = [names.get(space.start + i, i) for i in range(space.n)]
        if isinstance(names, Collection) and len(names) == space.n:
            return list(names)
    return None


def _space(env: Any, kind: str) -> Any:
    single = "single_" if isinstance(env, VectorEnv) else ""
    return getattr(env, f"{single}{kind}_space", None)


def _shapes(env: Any) -> list[Any]:
    parts = keyed_parts(_space(env, "observation"))
    return [(keys, getattr(part, "shape", None)) for keys, part in parts]


def _declared(layer: Any, attribute: str, of_gymnasium: Mapping[str, Sequence[str]]) -> Any:
    if isinstance(layer, AsyncVectorEnv) and all(layer.call("has_wrapper_attr", attribute)):
        return layer.call("get_wrapper_attr", attribute)[0]
    if (names := getattr(layer, attribute, None)) is not None:
        return names
    is_gymnasiums = type(layer).__module__.startswith("gymnasium.")
    return of_gymnasium.get(type(layer).__name__) if is_gymnasiums else None
