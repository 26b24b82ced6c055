"""What a first look at an environment tells of its task: its name, its spaces and its `info`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from rlnb.adapters import declared_names
from rlnb.adapters.contract import MASK, OLD_GYM, called, checked_mask
from rlnb.adapters.tensor_batch import check_tensor_env
from rlnb.envs.actions import Actions
from rlnb.envs.games.versus import Versus
from rlnb.envs.interface import Envs
from rlnb.envs.spaces import zeros
from rlnb.envs.tensor_env import TensorEnv

_USUAL_FPS = 10


class Description(NamedTuple):
    """The spaces and shapes are those of one environment, even if it is one of a vector."""

    name: str
    observation_space: gym.Space
    action_space: gym.Space
    info_shapes: dict[str, tuple[int, ...]]  # of the arrays in the first `info`
    mask_size: int  # the length of its action mask, or 0 if it has none
    time_limit: int | None
    fps: float
    spec: EnvSpec | None = None
    action_names: Sequence[str] | None = None
    observation_names: Sequence[str] | None = None


def describe_tensor_env(env: TensorEnv, env_id: str | None) -> Description:
    info = check_tensor_env(env)
    info_shapes = {key: np.shape(value)[1:] for key, value in info.items()}
    mask_size = 0
    if mask_shape := info_shapes.get(MASK):
        mask_size = len(checked_mask(np.ones(mask_shape), env.action_space))
    return Description(
        name=env_id or type(env.game if isinstance(env, Versus) else env).__name__,
        observation_space=env.observation_space,
        action_space=env.action_space,
        info_shapes=info_shapes,
        mask_size=mask_size,
        time_limit=env.max_episode_steps,
        fps=env.render_fps,
        observation_names=env.observation_names,
    )


def describe_gym(
    env: gym.Env | VectorEnv, seed: int, batch: Callable[[Actions], Envs], is_atari: bool
) -> Description:
    """This resets the environment. `batch` makes a batch of it alone, which finds its mask."""
    observation_space, action_space = _spaces_of(env)
    zeros(observation_space)  # which refuses the spaces that cannot be held in arrays

    _, info = called("reset", env.reset, seed=seed)
    batch_axes = 1 if isinstance(env, VectorEnv) else 0
    arrays = {key: value for key, value in info.items() if isinstance(value, np.ndarray)}
    masks = batch(Actions(action_space)).reset(seed).action_mask
    action_names = declared_names.action_names(env)
    if is_atari:
        action_names = env.unwrapped.get_action_meanings()  # type: ignore[union-attr]
    return Description(
        name=env.spec.id if env.spec else type(env.unwrapped).__name__,
        observation_space=observation_space,
        action_space=action_space,
        info_shapes={key: array.shape[batch_axes:] for key, array in arrays.items()},
        mask_size=0 if masks is None else len(masks[0]),
        time_limit=env.spec.max_episode_steps if env.spec else None,
        fps=env.metadata.get("render_fps") or _USUAL_FPS,
        spec=env.spec,
        action_names=action_names,
        observation_names=declared_names.observation_names(env),
    )


def _spaces_of(env: gym.Env | VectorEnv) -> tuple[gym.Space, gym.Space]:
    """The spaces of one environment's observations and actions."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def require_gym(env: object) -> None:
    """Refuse anything but a Gymnasium environment that has its two spaces."""
    if not isinstance(env, gym.Env | VectorEnv):
        hint = f" {OLD_GYM}" if hasattr(env, "step") else ""
        raise TypeError(
            "env must be an id, a gymnasium.Env, a function returning one, a Gymnasium vector "
            f"environment, an rlnb.TensorEnv or a game; got {type(env).__name__}.{hint}"
        )
    for space in "observation_space", "action_space":
        if not isinstance(getattr(env, space, None), gym.Space):
            name = type(env.unwrapped).__name__
            raise TypeError(f"{name} needs a Gymnasium space as its `{space}` attribute.")
