"""Settings that change with the number of environment steps, or of updates."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import NoReturn, TypeAlias

import numpy as np

from rlnb.backend.frameworks import Tensor, keras, tf

_KNOTS = 501
LearningRateSchedule: TypeAlias = keras.optimizers.schedules.LearningRateSchedule


@dataclass(frozen=True)
class Linear:
    """Goes from `start` at step 0 to `end` at step `steps`, and stays there."""

    start: float
    end: float
    steps: int

    def __call__(self, step: int) -> float:
        return self.start + (self.end - self.start) * min(step / self.steps, 1.0)

    def __repr__(self) -> str:
        return f"linear({self.start!r}, {self.end!r}, {self.steps!r})"


@dataclass(frozen=True, repr=False)
class Curve(Linear):
    """Straight lines between evenly spaced `knots`, from step 0 to step `steps`.

    If it `stretches`, each call of `learn` moves its end to that call's last step.
    """

    knots: tuple[float, ...]
    name: str
    stretches: bool | None = None  # until an agent takes it

    @classmethod
    def of(cls, function: Callable[[float], float]) -> "Curve":
        """From a function of the share of training that remains, which falls from 1 to 0."""
        knots = tuple(float(function(left)) for left in np.linspace(1, 0, _KNOTS).tolist())
        name = getattr(function, "__name__", type(function).__name__)
        return cls(knots[0], knots[-1], 100_000, knots, name)

    def __call__(self, step: int) -> float:
        return float(np.interp(step / self.steps, np.linspace(0, 1, len(self.knots)), self.knots))

    def __repr__(self) -> str:
        return f"<function {self.name} from {self.start:g} to {self.end:g} in {self.steps} steps>"


@dataclass(frozen=True, repr=False)
class KerasSchedule(Curve):
    """A Keras `LearningRateSchedule`, which is a function of an optimiser's number of updates.

    Only a `Descent` knows that number, and calls `after`. As a curve it is flat, at its first rate.
    """

    config: str | None = None  # of one of Keras's own, as JSON
    own: LearningRateSchedule | None = None  # or else the user's object

    @classmethod
    def of(cls, schedule: LearningRateSchedule) -> "KerasSchedule":
        first, name = float(schedule(tf.constant(0, tf.int64))), type(schedule).__name__
        flat = first, first, 1, (first, first)
        if getattr(keras.optimizers.schedules, name, None) is not type(schedule):
            return cls(*flat, name, stretches=False, own=schedule)
        config = json.dumps(schedule.get_config(), default=lambda x: np.asarray(x).tolist())
        arguments = ", ".join(f"{k}={x!r}" for k, x in json.loads(config).items() if k != "name")
        return cls(*flat, f"{name}({arguments})", stretches=False, config=config)

    def after(self, updates: Tensor) -> Tensor:
        """The rate once this many updates have been made."""
        schedule = self.own
        if schedule is None:
            kind = getattr(keras.optimizers.schedules, self.name.partition("(")[0], None)
            if not (isinstance(kind, type) and LearningRateSchedule in kind.__mro__):
                raise ValueError(f"This Keras has no schedule {self.name}.")
            schedule = kind(**json.loads(self.config or "{}"))
        return tf.cast(schedule(updates), tf.float32)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            "This agent uses learning_rate as a number, and only a Descent can follow a Keras "
            "schedule. Give it rlnb.linear(start, end, steps), or in an algorithm of your own "
            "read descent.learning_rate()."
        )

    __tf_tensor__ = __float__ = __mul__ = __rmul__ = __truediv__ = _refuse

    def __repr__(self) -> str:
        if self.own is None:
            return f"keras.optimizers.schedules.{self.name}"
        return f"<Keras schedule {self.name}>"


def linear(start: float, end: float, steps: int) -> Linear:
    """A schedule for any scalar setting, in absolute steps: `epsilon=linear(1.0, 0.05, 10_000)`."""
    for name, value in ("start", start), ("end", end), ("steps", steps):
        if not isinstance(value, Real) or not math.isfinite(value):
            raise ValueError(f"linear: {name} must be a finite number, not {value!r}.")
    if steps < 1:
        raise ValueError(
            f"linear: steps counts environment steps, so it is 1 or more, not {steps}."
        )
    return Linear(float(start), float(end), int(steps))
