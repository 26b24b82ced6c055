"""The ids that have a tensor environment. Nothing here loads TensorFlow until one is made."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

if TYPE_CHECKING:
    from rlnb.envs.tensor_env import TensorEnv

# Gymnasium's tasks, written again so that they can be compiled, with their time limits.
TWINS: dict[str, tuple[str, int | None]] = {
    "CartPole-v1": ("cartpole:CartPole", 500),
    "Acrobot-v1": ("acrobot:Acrobot", 500),
    "MountainCar-v0": ("mountain_car:MountainCar", 200),
    "Pendulum-v1": ("pendulum:Pendulum", 200),
}
_VIEW = "rlnb.adapters.gym_view:GymView"

# Our own tasks, with their time limits.
_PROBES = "ConstantValue ObservedValue Termination Discounting ActionChoice Truncation Recall"
OWN: dict[str, tuple[str, int | None]] = {
    "rlnb/CartPoleNoVelocity-v0": ("cartpole:CartPoleNoVelocity", 500),
    "rlnb/Tiger-v0": ("tiger:Tiger", 200),
    "rlnb/TigerBelief-v0": ("tiger:with_belief", 200),
    "rlnb/RockSample-v0": ("rock_sample:RockSample", 100),
    "rlnb/RockSampleBelief-v0": ("rock_sample:with_belief", 100),
    "rlnb/Bandit-v0": ("bandit:Bandit", 1),
    "rlnb/Gridworld-v0": ("gridworld:small", 200),
    "rlnb/Cliff-v0": ("gridworld:cliff", 200),
    "rlnb/FourRooms-v0": ("gridworld:four_rooms", 200),
    "rlnb/DynaMaze-v0": ("gridworld:dyna_maze", 5000),
    "rlnb/DeepSea-v0": ("deep_sea:DeepSea", 20),
    "rlnb/BitFlip-v0": ("bit_flip:BitFlip", 20),
    "rlnb/TicTacToe-v0": ("games.versus:tic_tac_toe", None),
    "rlnb/ConnectFour-v0": ("games.versus:connect_four", None),
    "rlnb/Sorting-v0": ("sorting:Sorting", 4),
    "rlnb/ProAnti-v0": (
        "pro_anti:ProAnti",
        None,
    ),  # it ends by itself, however long it is set to be
    "rlnb/Kitchen-v0": ("navigation.kitchen:Kitchen", 100),
    "rlnb/Maze-v0": ("navigation.maze:Maze", 300),
    "rlnb/TwoArmMaze-v0": ("navigation.two_arms:TwoArmMaze", 100),
    **{f"rlnb/Probe{name}-v0": (f"probes:{name}", 5) for name in _PROBES.split()},
}


def is_replaced(env_id: str) -> bool:
    """Whether the user has registered something of their own under one of these ids."""
    if env_id not in OWN | TWINS or (spec := gym.registry.get(env_id)) is None:
        return False
    place, limit = (OWN | TWINS)[env_id]
    usual: Any = (f"gymnasium.envs.classic_control.{place}Env", {})
    entry_point, options = (_VIEW, {"task": env_id}) if env_id in OWN else usual
    found = spec.entry_point, spec.kwargs, spec.max_episode_steps, spec.additional_wrappers
    return found != (entry_point, options, limit, ())


def tensor_env_for(env_id: str, **options: Any) -> "TensorEnv | None":
    place, _ = (OWN | TWINS).get(env_id, (None, None))
    return load_env_creator(f"rlnb.envs.{place}")(**options) if place else None  # type: ignore[return-value]


def register_with_gymnasium() -> None:
    for env_id, (_, limit) in OWN.items():
        if env_id not in gym.registry:
            gym.register(env_id, _VIEW, max_episode_steps=limit, kwargs={"task": env_id})
