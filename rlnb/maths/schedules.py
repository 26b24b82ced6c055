"""Settings that change with the number of environment steps."""

import math
from dataclasses import dataclass
from numbers import Real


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
