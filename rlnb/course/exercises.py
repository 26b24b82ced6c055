"""`mark`: judges an answer by its exercise's record.

A record holds random cases, what the right answers and some known mistakes give on them, and any
result that an agent must reach. It holds no code. The lessons' are in `data/exercises.json`.
"""

import functools
import json
import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rlnb.backend.data import DATA
from rlnb.course import feedback
from rlnb.course.attempts import NOT_WRITTEN, USUAL_MARGIN, Attempt, perform, with_another
from rlnb.views.markup import BAD, DIM, GOOD, text

Record = dict[str, Any]
Ask = Callable[[str, dict[str, Any]], Any]  # has `perform` run on the answer, wherever that is

RIGHT, WRONG, UNANSWERED = "right", "wrong", "unanswered"
SHOWN = 20  # later cases keep their right value back, so that the hints cannot be made a table
_SIGNS = {RIGHT: ("✓", GOOD), WRONG: ("✗", BAD), UNANSWERED: ("·", DIM)}
_NOTHING = UNANSWERED, "Make it return something, and run the cell again."
_STILL_RAISES = UNANSWERED, "Put your code in place of the line that starts with `raise`."
_ONLY_PRINTS = UNANSWERED, "It prints, but returns nothing. Give the result back with `return`."

declared: dict[str, Record] = {}  # a teacher's, which win over the lessons' of the same name


@functools.cache
def exercises() -> dict[str, Record]:
    return json.loads((DATA / "exercises.json").read_text(encoding="utf-8"))


def is_own(name: str, record: Record) -> bool:
    """Whether a teacher declared this exercise, rather than took it from a lesson."""
    return record != exercises().get(name)


def seconds_allowed(record: Record) -> float:
    """The time that an answer gets when a class is marked. It is short if nothing has to train."""
    trains = "check" in record or "score" in record
    return record.get("seconds", 300 if trains else 20)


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
    """Check the answer to an exercise, which is known by the function's or class's name."""
    name, known = name_of(answer), exercises() | declared
    if name not in known:
        raise ValueError(
            f"{name!r} is not an exercise. If this notebook is a handout, run its first cell, "
            "which may be folded away. And keep the name that the notebook gave to the function."
        )
    return judge(name, known[name], functools.partial(perform, answer))


def name_of(answer: Any) -> str:
    if not callable(answer) or not hasattr(answer, "__name__"):
        raise ValueError(f"Give rlnb.mark the function itself, with no call; got {answer!r:.60}.")
    return str(answer.__name__)


def all_right(*answers: Callable[..., Any]) -> bool:
    """Whether every one of these answers is right. If not, it prints which are still needed."""
    if waiting := [found.exercise for found in map(mark, answers) if not found]:
        print(f"This cell waits for a right answer to: {', '.join(waiting)}.")
        print("Then run each waiting cell again, from the top down.")
    return not waiting


def judge(name: str, record: Record, ask: Ask) -> Mark:
    """An answer must pass each test that its record has. The quick ones come first."""
    tests = {"cases": _on_cases, "tensors": _compiled, "check": _checked, "score": _scored}
    for key, test in tests.items():
        if record.get(key) and (fault := test(record, ask)):
            return Mark(name, *fault)
    return Mark(name, RIGHT)


def _tried(record: Record, cases: list[dict[str, Any]], ask: Ask) -> list[Attempt]:
    details = {"cases": cases, "tensors": record.get("tensors", False)}
    return [Attempt(*x) for x in ask("cases", details)]


def _on_cases(record: Record, ask: Ask) -> tuple[str, str] | None:
    cases, margin = record["cases"], record.get("margin", USUAL_MARGIN)
    attempts = _tried(record, cases, ask)
    if all(x.empty for x in attempts):
        if attempts[0].words == NOT_WRITTEN:
            return _STILL_RAISES
        return _ONLY_PRINTS if attempts[0].printed else _NOTHING

    def failing(outputs: list[Any]) -> list[int]:
        pairs = zip(attempts, outputs, strict=True)
        return [i for i, (x, y) in enumerate(pairs) if not x.gave(y, margin)]

    nearest = min(record["right"], key=lambda right: len(failing(right)))
    if not (failures := failing(nearest)):
        return None

    # One hint, and the most particular that fits.
    hints = [hint for hint, x in record["mistakes"].items() if not failing(x)]
    if not hints and (slip := feedback.general_hint(attempts, nearest, margin)):
        hints = [slip]
    if not hints and (unused := _unused(record, attempts, ask)):
        hints = [feedback.unused_hint(unused)]
    if not hints:
        hints = list(feedback.flag_hints(cases, failures))

    first = failures[0]  # the cases are in order, with the simplest first
    expected = nearest[first] if first < SHOWN else None
    lines = feedback.describe(cases[first], attempts[first], expected, margin)
    return WRONG, "\n".join(hints + lines)


def _unused(record: Record, attempts: list[Attempt], ask: Ask) -> list[str]:
    """The arguments whose change alters the right result, and not this answer's."""
    unused = []
    for name, pairs in record.get("uses", {}).items():
        before = [attempts[first].numbers for first, _ in pairs]
        if None in before:
            continue
        after = _tried(record, [with_another(record["cases"], name, x) for x in pairs], ask)
        if [x.numbers for x in after] == before:
            unused.append(name)
    return unused


def _compiled(record: Record, ask: Ask) -> tuple[str, str] | None:
    if error := ask("compiling", {"case": record["cases"][0]}):
        return WRONG, (
            "The numbers are right, but an agent could not compile it. While it is compiled, a "
            "tensor has a shape but no numbers yet. So NumPy's functions, `float`, `if` and "
            f"`for x in tensor` cannot read it. Use TensorFlow's functions.\nIt {error}"
        )
    return None


def _checked(record: Record, ask: Ask) -> tuple[str, str] | None:
    if re.search(r"(?m)NotImplementedError:? ?$", report := str(ask("check", {}))):
        return UNANSWERED, "Write the missing part, and run the cell again."
    return (WRONG, report) if report else None


def _scored(record: Record, ask: Ask) -> tuple[str, str] | None:
    details = {key: record["score"][key] for key in ("env", "steps", "seeds")}
    attempts, target = [Attempt(*x) for x in ask("training", details)], record["score"]["reward"]
    for failed in (x for x in attempts if x.numbers is None):
        return _NOTHING if failed.empty else (WRONG, f"It {failed.words}")
    scores = [x.numbers for x in attempts]
    if (median := statistics.median(scores)) < target:
        return WRONG, (
            f"After {details['steps']:,} steps it scores {', '.join(f'{x:.4g}' for x in scores)} "
            f"on {len(scores)} seeds. Their median is {median:.4g}, and must reach {target:g}."
        )
    return None
