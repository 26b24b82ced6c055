"""`mark`: tries an answer on the random cases in `data/exercises.json`.

That file holds what the right answers give on those cases, and what some common mistakes give.
"""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlnb.course.attempts import Attempt, as_function, attempt
from rlnb.runtime.data import DATA
from rlnb.views.markup import BAD, DIM, GOOD, text

RIGHT, WRONG, UNANSWERED = "right", "wrong", "unanswered"
SHOWN = 20  # later cases keep their right value back, so that the hints cannot be made a table
_SIGNS = {RIGHT: ("✓", GOOD), WRONG: ("✗", BAD), UNANSWERED: ("·", DIM)}


@functools.cache
def exercises() -> dict[str, dict[str, Any]]:
    return json.loads((DATA / "exercises.json").read_text(encoding="utf-8"))


@dataclass(frozen=True, repr=False)
class Mark:
    exercise: str
    result: str  # "right", "wrong" or "unanswered"
    hint: str = ""

    def __bool__(self) -> bool:
        return self.result == RIGHT

    def __repr__(self) -> str:
        return f"{_SIGNS[self.result][0]} {self.exercise}: {self.result}. {self.hint}".strip()

    def _repr_html_(self) -> str:
        return text(repr(self), f"white-space:pre-wrap;color:{_SIGNS[self.result][1]}")


def mark(answer: Callable[..., Any]) -> Mark:
    """Check the answer to a lesson's exercise, which is known by the function's or class's name."""
    name = getattr(answer, "__name__", None)
    if name not in exercises():
        raise ValueError(
            f"{name or answer!r} is not an exercise. Pass the function itself, under the name that "
            f"the lesson gave it: {', '.join(exercises())}."
        )
    exercise, function = exercises()[name], as_function(answer)
    attempts = [attempt(function, case) for case in exercise["cases"]]
    if all(x.empty for x in attempts):
        return Mark(name, UNANSWERED, "Make it return something, and run the cell again.")

    nearest = min(exercise["right"], key=lambda right: len(_failures(attempts, right)))
    if failures := _failures(attempts, nearest):
        first = failures[0]
        expected = nearest[first] if first < SHOWN else None
        lines = _describe(exercise["cases"][first], attempts[first], expected)
        hints = [
            hint for hint, x in exercise["mistakes"].items() if all(map(Attempt.gave, attempts, x))
        ]
        return Mark(name, WRONG, "\n".join(hints + lines))
    if isinstance(answer, type):  # an agent must also learn
        from rlnb.debug.check import check

        if not (report := check(answer)):
            return Mark(name, WRONG, repr(report))
    return Mark(name, RIGHT)


def _failures(attempts: list[Attempt], outputs: list[Any]) -> list[int]:
    return [i for i, x in enumerate(attempts) if not x.gave(outputs[i])]


def _describe(case: dict[str, Any], found: Attempt, expected: Any) -> list[str]:
    lines = [f"With {', '.join(f'{key}={x}' for key, x in case.items())}, it {found.words}"]
    if expected is None:
        lines += ["That is not right. The right value of this case is not shown."]
    else:
        lines += [f"It should give {np.round(expected, 4).tolist()}"]
        if found.numbers is not None and found.numbers.shape != np.shape(expected):
            lines += [f"It has the shape {found.numbers.shape}, and needs {np.shape(expected)}."]
    if found.printed:
        lines += [f"It printed:\n{found.printed[:1000].rstrip()}"]
    return lines
