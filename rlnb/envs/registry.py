"""The ids that have a tensor environment. Nothing here loads TensorFlow until one is made."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

if TYPE_CHECKING:
    from rlnb.envs.tensor_env import TensorEnv

# Gymnasium's tasks, written again so that they can be compiled.
TWINS = {
    "CartPole-v1": "cartpole:CartPole",
    "Acrobot-v1": "acrobot:Acrobot",
    "MountainCar-v0": "mountain_car:MountainCar",
    "Pendulum-v1": "pendulum:Pendulum",
}

# Our own tasks, with their time limits.
_PROBES = "ConstantValue", "ObservedValue", "Discounting", "ActionChoice", "Truncation", "Recall"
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
    "rlnb/ProAnti-v0": (
        "pro_anti:ProAnti",
        None,
    ),  # it ends by itself, however long it is set to be
    "rlnb/Kitchen-v0": ("navigation.kitchen:Kitchen", 100),
    "rlnb/Maze-v0": ("navigation.maze:Maze", 300),
    **{f"rlnb/Probe{name}-v0": (f"probes:{name}", 5) for name in _PROBES},
}


def tensor_env_for(env_id: str, **options: Any) -> "TensorEnv | None":
    place = OWN[env_id][0] if env_id in OWN else TWINS.get(env_id)
    return load_env_creator(f"rlnb.envs.{place}")(**options) if place else None  # type: ignore[return-value]


def register_with_gymnasium() -> None:
    for env_id, (_, limit) in OWN.items():
        if env_id not in gym.registry:
            view = "rlnb.envs.gym_view:GymView"
            gym.register(env_id, view, max_episode_steps=limit, kwargs={"task": env_id})
