"""All that a part may know of the agent that it belongs to: the spaces, the settings, the step."""

import contextlib
import functools
import threading
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import NamedTuple, Protocol

import numpy as np
from gymnasium import Space

from rlnb.adapters.env_checker import Trial
from rlnb.adapters.games.boards import Boards
from rlnb.backend.frameworks import Tensor, tf
from rlnb.backend.host import register
from rlnb.backend.state import Stateful, value_of, variable
from rlnb.backend.tracing import LockOutsideTracing
from rlnb.envs.actions import Actions
from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random
from rlnb.memory.tables.columns import Columns
from rlnb.memory.window import Window
from rlnb.models.defaults import Layout
from rlnb.parts.common_settings import CommonSettings
from rlnb.parts.model_registry import ModelRegistry


class TaskSpec(Protocol):
    """What a task takes and gives. A part cannot reach the environments in training with it."""

    name: str
    observation_space: Space
    action_space: Space  # as the algorithm sees it
    actions: Actions  # converts those to the environment's own
    has_mask: bool
    is_game: bool
    tensor_env: TensorEnv | None
    trial: Trial  # what a few random steps have shown

    @property
    def info_shapes(self) -> Mapping[str, tuple[int, ...]]: ...

    @property
    def has_gaps(self) -> bool: ...

    @property
    def only_tensors(self) -> bool: ...

    def boards(self, n: int) -> Boards: ...


# What the random numbers of an iteration are for.
UPDATING = 0
ACTING = 1


class Clock(Stateful):
    """How far training has come, and with it the schedules and the random numbers."""

    def __init__(self, key: int, settings: CommonSettings) -> None:
        self.key = variable(key, tf.int64)
        self.steps = variable(0, tf.int64)
        self.iterations = variable(0, tf.int64)
        self.scalars = variable(settings.scalar_table(), tf.float64)

    def random(self, purpose: Tensor) -> Random:
        """This iteration's stream for one purpose: `UPDATING`, or `ACTING + i` for worker i."""
        return Random(self.key).at(self.iterations).at(purpose)

    def tick(self, steps: Tensor, real: Tensor = True) -> None:
        """Count an iteration of this many steps, if it is `real`."""
        count = tf.cast(real, tf.int64)
        self.steps.assign_add(count * steps)
        self.iterations.assign_add(count)


class Handle(Stateful):
    """An object's number for `call_python`. It holds only in this process, so it is never saved."""

    def __init__(self, target: object) -> None:
        self.number = variable(register(target), tf.int64)


def derive_seed(seed: int, purpose: str, number: int = 0) -> int:
    """An independent seed for each purpose, so that no two uses share a random stream."""
    entropy = [seed, int.from_bytes(purpose.encode()), number]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0]) // 2


class _Running(NamedTuple):
    """What an algorithm's own code is to see while it runs."""

    context: object
    config: CommonSettings
    clock: Clock | None  # None outside the tensor methods


_running: ContextVar[_Running | None] = ContextVar("running", default=None)


class Context:
    """An agent has one, which all its parts share. It does not lead to the run or the algorithm.

    It is not `Stateful`, so the copies of an agent that programs work on share it too.
    """

    lock = LockOutsideTracing(  # guards the agent's whole state
        "Compiled code cannot use an agent's verbs, such as predict, value, set or save. Call "
        "its network, as in self.network(observation), or use them in a callback."
    )

    def __init__(
        self,
        name: str,
        task: TaskSpec,
        settings: CommonSettings,
        seed: int,
        device: str,
        lock: "threading.RLock",
    ) -> None:
        self.name = name  # of the algorithm, for messages
        self.task = task
        self.settings = settings  # as plain values and schedules
        self.seed = seed
        self.device = device
        self.lock = lock
        with tf.device(device):
            self.clock = Clock(self.seed_for("training"), settings)
        self.models = ModelRegistry()
        self.columns: Columns | None = None  # of the table that the agent learns from, if any
        self.building = False  # whether the algorithm's `build` is running
        self.why_python: str | None = None  # what, if anything, keeps its `update` from XLA
        # A call of Python that keeps no state rules out XLA too, but not undoing or rewinding.
        self.calls_python = False
        self.acts_in_python = False  # the same, for `act`

    @staticmethod
    def of(agent: "HasContext") -> "Context":
        """The context for a part that is being made, from its constructor's first argument."""
        if isinstance(agent, type) or not hasattr(agent, "context_for_parts"):
            raise TypeError(f"The first argument must be the agent, `self`; got {agent!r}.")
        return agent.context_for_parts()

    # ---- The spaces ----

    @functools.cached_property
    def window(self) -> Window:
        """What the networks see. It is made on first use, after its size has been checked."""
        task = self.task
        return Window(task.observation_space, task.action_space, self.settings.history_sizes)

    # ---- The settings ----

    @property
    def config(self) -> CommonSettings:
        """The settings. In tensor methods each scalar is a tensor that holds its current value."""
        running = _running.get()
        if running is not None and running.context is self:
            return running.config
        return self.settings

    @property
    def layout(self) -> Layout:
        """The settings that the default models are built from."""
        return Layout.of(self.settings)

    def settle(self, **found: object) -> None:
        """Keep what a part has found out in the agent's settings, for checkpoints and forks."""
        known = {name: value for name, value in found.items() if hasattr(self.settings, name)}
        self.settings = self.settings.replace(**known)

    @contextlib.contextmanager
    def giving(self, config: CommonSettings, clock: Clock | None = None) -> Iterator[None]:
        """Within the block, and on this thread alone, `config` and `live_clock` are these."""
        token = _running.set(_Running(self, config, clock))
        try:
            yield
        finally:
            _running.reset(token)

    # ---- The step ----

    @property
    def live_clock(self) -> Clock | None:
        """In tensor methods: the clock whose variables the program is given. Elsewhere None."""
        running = _running.get()
        if running is not None and running.context is self:
            return running.clock
        return None

    @property
    def steps(self) -> int | Tensor:
        """The environment steps trained so far. In tensor methods it is a tensor."""
        clock = self.live_clock
        if clock is not None:
            return clock.steps.read_value()
        return int(value_of(self.clock.steps))

    def seed_for(self, purpose: str, number: int = 0) -> int:
        """A seed for one use, which follows from the agent's own."""
        return derive_seed(self.seed, purpose, number)


class HasContext(Protocol):
    """An agent, as the constructor of a part sees it."""

    @property
    def rollout_length(self) -> int: ...

    def context_for_parts(self) -> Context: ...
