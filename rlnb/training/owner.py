"""The agent that holds a run, as the run sees it, and what that agent makes its run from.

`rlnb.Agent` is in a layer above, and fits the protocol here without naming it.
"""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, Self, TypeAlias

import gymnasium as gym
from gymnasium.vector import VectorEnv
from matplotlib.figure import Figure

from rlnb.adapters.task import Task
from rlnb.backend.frameworks import Nest
from rlnb.envs.games.tensor_game import TensorGame
from rlnb.envs.tensor_env import TensorEnv
from rlnb.parts.context import Context
from rlnb.parts.model_registry import ModelSource
from rlnb.records.history import History
from rlnb.records.step import Step
from rlnb.training.loops.algorithm import Algorithm, Probe
from rlnb.training.loops.scoring import Evaluation
from rlnb.training.loops.worker_threads import AsynchronousLoop

Env: TypeAlias = gym.Env | VectorEnv | TensorEnv | TensorGame
EnvSource: TypeAlias = str | Env | Callable[[], Env]  # what `env=` and `eval_env=` take


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """The arguments of an agent's constructor, checked and completed. No network exists yet."""

    task: Task
    eval_task: Task | None
    context: Context
    model: ModelSource | None
    given: Mapping[str, Any]  # the settings that the user named, as against a preset's
    seed_was_given: bool
    is_fork: bool  # if so, its task and its model have been examined already


class StepRecorder(Probe, Protocol):
    """Also makes the record that `agent.step()` returns."""

    def record(self, fields: dict[str, Any], seen: Nest, first: Nest) -> Step: ...


class Owner(Algorithm, Protocol):
    """An algorithm, with what it takes to build one, and the verbs that training itself uses.

    Training calls those on the agent, so that a subclass's own `evaluate` or `plot` is heeded.
    """

    Settings: ClassVar[Any]  # a subclass of `CommonSettings`
    presets: ClassVar[str | None]
    loop_class: ClassVar[type[AsynchronousLoop] | None]
    actions_in_parts: bool
    model_is_dynamics: bool
    history: History

    @property
    def steps(self) -> int: ...

    @property
    def panels(self) -> Sequence[str]: ...

    @property
    def step_view(self) -> StepRecorder: ...

    def start_run(self, blueprint: Blueprint) -> None: ...

    def build(self) -> None: ...

    def evaluate(self) -> Evaluation: ...

    def plot(self) -> Figure: ...

    def save(self, path: str | os.PathLike[str], *, replay: bool | None = None) -> None: ...

    def fork(self) -> Self: ...

    def close(self) -> None: ...
