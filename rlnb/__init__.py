"""Reinforcement learning that you can watch, step through and steer in a notebook.

The names in `__all__` are the public interface. They load on first use, so `import rlnb` does not
wait for TensorFlow. The submodules are there to be read, but may change from release to release.
"""

import importlib
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from rlnb.envs.registry import register_with_gymnasium as _register
from rlnb.maths.schedules import linear
from rlnb.runtime.data import DATA
from rlnb.runtime.preloading import load_after_this_cell as _preload

if TYPE_CHECKING:
    from rlnb.agents.a2c import A2C
    from rlnb.agents.a3c import A3C
    from rlnb.agents.dqn import DQN
    from rlnb.agents.ga3c import GA3C
    from rlnb.agents.imitation import Imitation
    from rlnb.agents.loading import load
    from rlnb.agents.ppo import PPO
    from rlnb.agents.reinforce import REINFORCE
    from rlnb.agents.tabular import SARSA, QLearning
    from rlnb.course.exercises import mark
    from rlnb.envs.bandit import Bandit
    from rlnb.envs.gridworld import Gridworld
    from rlnb.envs.navigation.kitchen import Kitchen
    from rlnb.envs.navigation.maze import Maze
    from rlnb.envs.pro_anti import ProAnti
    from rlnb.envs.rock_sample import RockSample
    from rlnb.envs.tensor_env import TensorEnv
    from rlnb.envs.tiger import Tiger
    from rlnb.lab import rat
    from rlnb.lab.check import check
    from rlnb.lab.dashboard import dashboard
    from rlnb.lab.diagnose import diagnose
    from rlnb.lab.experiments.compare import compare
    from rlnb.lab.experiments.sweep import load_sweep, sweep
    from rlnb.lab.experiments.tune import tune
    from rlnb.lab.play import play
    from rlnb.maths.optimizers import SGD, Adadelta, Adam, Optimizer, RMSprop
    from rlnb.memory.replay import ReplayMemory
    from rlnb.views.maps import plot_grid

__version__ = version("rlnb")
_HOMES = {
    "agents.dqn": ["DQN"],
    "agents.reinforce": ["REINFORCE"],
    "agents.imitation": ["Imitation"],
    "envs.pro_anti": ["ProAnti"],
    "agents.a2c": ["A2C"],
    "agents.ppo": ["PPO"],
    "agents.a3c": ["A3C"],
    "agents.ga3c": ["GA3C"],
    "agents.tabular": ["QLearning", "SARSA"],
    "envs.gridworld": ["Gridworld"],
    "envs.navigation.kitchen": ["Kitchen"],
    "envs.navigation.maze": ["Maze"],
    "envs.bandit": ["Bandit"],
    "views.maps": ["plot_grid"],
    "lab.dashboard": ["dashboard"],
    "lab.experiments.sweep": ["sweep", "load_sweep"],
    "lab.experiments.compare": ["compare"],
    "lab.experiments.tune": ["tune"],
    "lab.play": ["play"],
    "course.exercises": ["mark"],
    "lab.check": ["check"],
    "lab.diagnose": ["diagnose"],
    "agents.loading": ["load"],
    "envs.tensor_env": ["TensorEnv"],
    "envs.tiger": ["Tiger"],
    "envs.rock_sample": ["RockSample"],
    "memory.replay": ["ReplayMemory"],
    "maths.optimizers": ["Optimizer", "SGD", "Adadelta", "Adam", "RMSprop"],
}
__all__ = [
    "A2C",
    "A3C",
    "DATA",
    "DQN",
    "GA3C",
    "PPO",
    "REINFORCE",
    "SARSA",
    "SGD",
    "Adadelta",
    "Adam",
    "Bandit",
    "Gridworld",
    "Imitation",
    "Kitchen",
    "Maze",
    "Optimizer",
    "ProAnti",
    "QLearning",
    "RMSprop",
    "ReplayMemory",
    "RockSample",
    "TensorEnv",
    "Tiger",
    "check",
    "compare",
    "dashboard",
    "diagnose",
    "linear",
    "load",
    "load_sweep",
    "mark",
    "play",
    "plot_grid",
    "rat",
    "sweep",
    "tune",
]

_register()
_preload()


def __getattr__(name: str) -> Any:
    if name == "rat":
        return importlib.import_module("rlnb.lab.rat")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"rlnb.{module}"), name)
    raise AttributeError(f"module 'rlnb' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
