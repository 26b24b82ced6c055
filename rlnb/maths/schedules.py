"""Settings that change with the number of environment steps."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np

_KNOTS = 501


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
