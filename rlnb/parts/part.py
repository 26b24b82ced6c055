"""What all the parts of an algorithm share."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from rlnb.adapters.task import Task
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.state import Stateful, find
from rlnb.envs.interface import Percept
from rlnb.maths.schedules import Linear
from rlnb.memory.rollout import Rollout
from rlnb.parts import settings
from rlnb.parts.setup import Setup


class Appraisal(NamedTuple):
    """What an agent thinks of some observations. What it cannot tell is None."""

    value: Tensor = None  # [n], in the task's own units of reward
    q: Tensor = None  # [n, actions]
    probabilities: Tensor = None  # [n, actions]


class Part(Stateful):
    """Made in an algorithm's `build`. The variables in its attributes are saved and forked.

    Each of its `Settings` is the keyword given here, or else the agent's setting of that name, or
    else the default. The run calls the methods below on every part, in the order they were made.
    """

    Settings: ClassVar[type[settings.Settings]] = settings.Settings
    used_in_acting = True  # if not, loops that act on copies of the variables leave these out
    not_state: ClassVar[tuple[str, ...]] = ("_setup", "_given")

    def __init_subclass__(cls) -> None:
        if not cls.Settings.kinds():  # its own empty class, which is harmless to inherit from
            cls.Settings = type("Settings", (settings.Settings,), {})

    def __init__(self, agent: Any, **given: Any) -> None:
        self._setup, self._given = Setup.of(agent), self.Settings.checked(given)
        if not self._setup.building:
            raise RuntimeError(f"Make a {type(self).__name__} in build(), so that forks have one.")

    @property
    def config(self) -> Any:
        return _Config(self._setup, self._given, type(self))

    def initial_state(self, n: int) -> dict[str, Nest]:
        """Its entries in the state that the agent carries from step to step."""
        return {}

    def remember(self, percept: Percept, state: Nest) -> dict[str, Nest]:
        """New values for such entries, where `act` does not give them."""
        return {}

    def prepare(self, rollout: Rollout) -> Rollout:
        """The rollout as `update` is to get it."""
        return rollout

    def track(self, rollout: Rollout) -> None:
        """Update running statistics. It follows `update`, so acting and learning see the same."""

    def appraise(self, percept: Percept, state: Nest, so_far: Appraisal) -> Appraisal:
        return so_far

    def wanted_info(self, task: Task) -> dict[str, np.ndarray]:
        """A blank for each entry of the task's `info` that rollouts are to hold."""
        return {}

    def on_restart(self) -> None:
        """Runs when the episodes in progress are abandoned."""

    def traced_facts(self) -> Any:
        return {name: value for name, value in vars(self).items() if name != "_setup"}


def parts_in(value: object, kind: type[Part] = Part) -> list[Any]:
    return list(find(value, kind).values())


class _Config:
    def __init__(self, setup: Setup, given: dict[str, Any], kind: type) -> None:
        self._setup, self._given, self._kind = setup, given, kind

    def __getattr__(self, name: str) -> Any:
        clock = self._setup.live_clock
        config = self._setup.config if clock else self._setup.settings
        if name not in self._given and hasattr(config, name):
            return getattr(config, name)
        value = self._given[name] if name in self._given else self._default(name)
        if clock and isinstance(value, Linear):
            done = tf.minimum(tf.cast(clock.steps, tf.float32) / value.steps, 1.0)
            return settings.along(getattr(value, "knots", (value.start, value.end)), done)
        return value

    def _default(self, name: str) -> Any:
        """A part that is built on another may leave that one's settings out of its own."""
        tables = [cls.Settings for cls in self._kind.__mro__ if issubclass(cls, Part)]
        return getattr(next((x for x in tables if hasattr(x, name)), tables[0]), name)
