"""What an agent's parts may know of its run: the task, the settings and the clock."""

import contextlib
import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from rlnb.adapters.task import Task
from rlnb.backend.frameworks import Tensor, keras, tf
from rlnb.backend.state import Stateful, variable
from rlnb.maths.random import Random
from rlnb.memory.window import Window
from rlnb.models.custom import computation_hash, private_copy
from rlnb.models.defaults import Layout
from rlnb.models.encoding import encoded_zeros
from rlnb.models.freezing import set_trainable_flags, trainable_flags
from rlnb.parts.settings import Settings


class Clock(Stateful):
    """How far training has come, and with it the schedules and the random numbers."""

    def __init__(self, key: int, settings: Settings) -> None:
        self.key = variable(key, tf.int64)
        self.steps = variable(0, tf.int64)
        self.iterations = variable(0, tf.int64)
        self.scalars = variable(settings.scalar_table(), tf.float64)

    def random(self, purpose: Tensor) -> Random:
        """This iteration's stream for one purpose: 0 is the update, and 1 + i is actor i."""
        return Random(self.key).at(self.iterations).at(purpose)

    def tick(self, steps: Tensor, real: Tensor = True) -> None:
        """Count an iteration of this many steps, if it is `real`."""
        count = tf.cast(real, tf.int64)
        self.steps.assign_add(count * steps)
        self.iterations.assign_add(count)


# While an agent's own code runs: its setup, what `config` is to give, and the clock to read.
_running: ContextVar[tuple[object, Any, Any]] = ContextVar("running", default=(None, None, None))


class Setup(ABC):
    """It is not `Stateful`, so all the copies of an agent that programs work on share it."""

    name: str  # of the algorithm
    seed: int
    device: str
    building = False  # whether the agent's `build` is running
    why_python: str | None = None  # what, if anything, keeps the agent's `update` from XLA
    task: Task
    window: Window
    settings: Any  # as plain values and schedules
    clock: Clock
    lock: threading.RLock  # guards the whole state
    own_model: keras.Model | None = None  # a copy of the user's `model=`
    model_hash: bytes | None = None
    _unclaimed: keras.Model | None = None

    @abstractmethod
    def signature(self) -> Hashable:
        """Equal for two agents exactly when their tensor methods trace to the same graph."""

    @abstractmethod
    def restart_episodes(self) -> None:
        """Abandon the episodes in progress, in the loop, the history and the agent."""

    @classmethod
    def of(cls, agent: Any) -> Self:
        if not isinstance(found := getattr(agent, "_run", None), cls):
            raise TypeError(f"The first argument must be the agent, `self`; got {agent!r}.")
        return found

    @property
    def config(self) -> Any:
        """The settings. In tensor methods each scalar is a tensor that holds its current value."""
        running, config, _ = _running.get()
        return config if running is self else self.settings

    @property
    def live_clock(self) -> Clock | None:
        """In tensor methods: the clock whose variables the program is given."""
        running, _, clock = _running.get()
        return clock if running is self else None

    @property
    def steps(self) -> Any:
        clock = self.live_clock
        return clock.steps.read_value() if clock else int(self.clock.steps.numpy())

    @contextlib.contextmanager
    def giving(self, config: Any, clock: Clock | None = None) -> Iterator[None]:
        token = _running.set((self, config, clock))
        try:
            yield
        finally:
            _running.reset(token)

    @property
    def layout(self) -> Layout:
        return Layout(*(getattr(self.settings, name) for name in Layout._fields))

    def settle(self, **found: object) -> None:
        """Keep what a part has found out in the agent's settings, for checkpoints and forks."""
        known = {name: value for name, value in found.items() if hasattr(self.settings, name)}
        self.settings = self.settings.replace(**known)

    def seed_for(self, purpose: str, number: int = 0) -> int:
        """Independent seeds from the agent's own, so that no two uses share a random stream."""
        entropy = [self.seed, int.from_bytes(purpose.encode()), number]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0]) // 2

    # ---- The networks' models ----

    @functools.cached_property
    def networks(self) -> list[Any]:
        """One `Network` for each model. Target networks, which share a model, are left out."""
        return []

    @functools.cached_property
    def first_flags(self) -> dict[int, str]:
        """By the id of each such model, its `trainable_flags` when the agent was made."""
        return {}

    @functools.cached_property
    def standalone_models(self) -> dict[int, keras.Model]:
        """By the same ids, what `Network.standalone_model` has made."""
        return {}

    # ---- The user's model ----

    def take_in_model(self, model: Any) -> None:
        example = encoded_zeros(self.window.space, 2)
        if callable(model) and not isinstance(model, keras.Layer):
            model = model(self.window.space, self.task.action_space)
        self.own_model = self._unclaimed = private_copy(model, example)
        self._first_weights = self.own_model.get_weights()
        self._own_flags = trainable_flags(self.own_model)
        self.model_hash = computation_hash(self.own_model, example)

    def claim_model(self) -> keras.Model | None:
        """It goes to the first network that asks."""
        model, self._unclaimed = self._unclaimed, None
        return model

    def untrained_model(self) -> keras.Model | None:
        """A copy of it, with the weights that it came with, and frozen as it was then."""
        if self.own_model is None:
            return None
        model = private_copy(self.own_model, encoded_zeros(self.window.space, 2))
        model.set_weights(self._first_weights)
        set_trainable_flags(model, self._own_flags)
        return model
