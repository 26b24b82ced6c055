"""`mark`: tries an answer on the worked examples in `data/exercises.toml`."""

import functools
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlnb.runtime.data import DATA
from rlnb.views.markup import BAD, DIM, GOOD, text

RIGHT, WRONG, UNANSWERED = "right", "wrong", "unanswered"
_SIGNS = {RIGHT: ("✓", GOOD), WRONG: ("✗", BAD), UNANSWERED: ("·", DIM)}


@functools.cache
def exercises() -> dict[str, dict[str, Any]]:
    return tomllib.loads((DATA / "exercises.toml").read_text(encoding="utf-8"))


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
    if exercises()[name].get("probes"):
        from rlnb.lab.check import check  # loads TensorFlow, which the other exercises do not need

        report = check(answer)  # type: ignore[arg-type]
        return Mark(name, RIGHT) if report.passed else Mark(name, WRONG, report.explanation)
    marks = (_try(name, answer, **case) for case in exercises()[name]["cases"])
    return next((found for found in marks if not found), Mark(name, RIGHT))


def _try(name: str, answer: Callable[..., Any], given: list[Any], gives: Any, hint: str) -> Mark:
    call = f"{name}({', '.join(map(repr, given))})"
    try:
        result = answer(*(np.array(x) if isinstance(x, list) else x for x in given))
        if result is ... or result is None:
            return Mark(name, UNANSWERED, "Make it return something, and run the cell again.")
        numbers = np.asarray(result, float)
    except Exception as error:
        return Mark(name, WRONG, f"{call} raised {type(error).__name__}: {error}\nHint: {hint}")
    if numbers.shape != np.shape(gives):
        found = f"has the shape {numbers.shape}, and should have {np.shape(gives)}"
    elif not np.allclose(numbers, gives, rtol=1e-4, atol=1e-4):
        found = f"gave {numbers.round(4).tolist()}, and should give {gives}"
    else:
        return Mark(name, RIGHT)
    return Mark(name, WRONG, f"{call} {found}.\nHint: {hint}")
