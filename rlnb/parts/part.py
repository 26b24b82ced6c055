"""What all the parts of an algorithm share."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from rlnb.backend import notes
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.state import Stateful, find
from rlnb.envs.interface import Percept
from rlnb.maths.schedules import Curve, Linear
from rlnb.memory.rollout import Rollout
from rlnb.parts import settings
from rlnb.parts.common_settings import CommonSettings
from rlnb.parts.context import Clock, Context, HasContext, TaskSpec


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
    not_state: ClassVar[tuple[str, ...]] = ("_context", "_given", "_own_settings")

    def __init_subclass__(cls) -> None:
        if not cls.Settings.kinds():  # its own empty class, which is harmless to inherit from
            cls.Settings = type("Settings", (settings.Settings,), {})

    def __init__(self, agent: HasContext, **given: Any) -> None:
        self._context = Context.of(agent)
        self._given = self.Settings.checked(given)
        if not self._context.building:
            raise RuntimeError(f"Make a {type(self).__name__} in build(), so that forks have one.")
        self._own_settings = _defaults_beside(self._context.settings, type(self)) | self._given

    @property
    def config(self) -> CommonSettings:
        """The agent's settings, with the part's own keywords and defaults laid over them."""
        clock = self._context.live_clock
        shared = self._context.settings if clock is None else self._context.config
        if not self._own_settings:
            return shared
        config = object.__new__(type(shared))
        vars(config).update(vars(shared))
        for name, value in self._own_settings.items():
            if clock is not None and isinstance(value, Linear):
                value = _value_now(value, clock)
            vars(config)[name] = value
        return config

    def note(self, **values: Nest) -> None:
        """Put these tensors in the `notes` of `agent.step()`, as the agent's `note` does."""
        notes.note(**values)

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

    def other_observations(self, rollout: Rollout) -> Nest:
        """Any that it will make of the rollout's, which normalising must allow for too."""
        return None

    def raise_if_faulty(self) -> None:
        """Runs between calls of the loop, to raise an error that compiled code could not."""

    def appraise(self, percept: Percept, state: Nest, so_far: Appraisal) -> Appraisal:
        return so_far

    def wanted_info(self, task: TaskSpec) -> dict[str, np.ndarray]:
        """A blank for each entry of the task's `info` that rollouts are to hold."""
        return {}

    def on_restart(self) -> None:
        """Runs when the episodes in progress are abandoned."""

    def traced_facts(self) -> Any:
        # The context counts once for the whole agent, and the defaults follow from the class.
        facts = dict(vars(self))
        facts.pop("_context", None)
        facts.pop("_own_settings", None)
        return facts


def parts_in(value: object, kind: type[Part] = Part) -> list[Any]:
    """The parts of this kind that an algorithm holds, at any depth, in the order they were made."""
    return list(find(value, kind).values())


def _defaults_beside(shared: settings.Settings, kind: type[Part]) -> dict[str, Any]:
    """A part's defaults for the settings that its agent does not have.

    A part that is built on another may leave that one's settings out of its own.
    """
    defaults: dict[str, Any] = {}
    for cls in reversed(kind.__mro__):
        if issubclass(cls, Part):
            defaults |= {name: getattr(cls.Settings, name) for name in cls.Settings.kinds()}
    agents = shared.kinds()
    return {name: value for name, value in defaults.items() if name not in agents}


def _value_now(schedule: Linear, clock: Clock) -> Tensor:
    done = tf.minimum(tf.cast(clock.steps, tf.float32) / schedule.steps, 1.0)
    knots = schedule.knots if isinstance(schedule, Curve) else (schedule.start, schedule.end)
    return settings.along(knots, done)
