"""`exercise`: turns a teacher's answer, cases and known mistakes into a record of numbers."""

import inspect
import itertools
import json
import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rlnb.backend.checks import COUNT, Number, check_argument, flag
from rlnb.course.attempts import USUAL_MARGIN, Attempt, Case, attempt, with_another
from rlnb.course.exercises import SHOWN, Record, declared

VERSION = 1  # of the records in a students' copy
LARGEST_RECORD = 2_000_000  # characters
PROBES = 8  # changes of one argument, which show whether an answer uses it


def exercise(
    answer: Callable[..., Any],
    *,
    cases: Callable[[np.random.Generator], Any] | None = None,
    mistakes: Mapping[str, Callable[..., Any]] | None = None,
    tensors: bool = False,
    check: bool = False,
    score: float | None = None,
    env: str | None = None,
    steps: int | None = None,
    points: float = 1,
    seconds: float | None = None,
) -> None:
    """Make an exercise, named after the reference `answer`, for `rlnb.mark`.

    Give one of three tests. With `cases`, a function from a NumPy generator to a tuple of
    arguments, an answer must give the reference's numbers; `mistakes` maps hints to wrong answers.
    With `check=True`, it must be a class that passes `rlnb.check`. With `score`, `env` and `steps`,
    it must be a function of `(env, seed)` whose new agent learns that score in so many steps.
    """
    if not callable(answer) or not (name := getattr(answer, "__name__", "")).isidentifier():
        raise TypeError(f"The answer must be a function or class with a name; got {answer!r}.")
    check, tensors = check_argument("check", check, flag), check_argument("tensors", tensors, flag)
    if (cases is not None) + check + (score is not None) != 1:
        raise ValueError(f"Give {name} one of cases=, check=True and score=.")
    if (cases is None and (mistakes or tensors)) or (score is None and (env or steps)):
        raise ValueError("mistakes and tensors go with cases=, and env and steps with score=.")
    seconds = check_argument("seconds", seconds, Number(above=True, optional=True))
    record: Record = {"points": check_argument("points", points, Number())}
    record |= {"seconds": seconds} if seconds else {}
    if cases is not None:
        record["margin"] = margin = 1e-5 if tensors else 1e-7  # tensors have only 7 digits
        record |= tabulate([answer], _drawn(answer, cases), mistakes or {}, tensors, margin)
    elif score is not None:
        if not isinstance(env, str):
            raise TypeError("env must be a Gymnasium id. Give your own task one with gym.register.")
        reward = check_argument("score", score, Number(-math.inf))
        record["score"] = training(env, check_argument("steps", steps, COUNT), reward)
    else:
        record["check"] = True
    if len(json.dumps(record)) > LARGEST_RECORD:
        raise ValueError(
            f"{name}'s cases take over {LARGEST_RECORD:,} characters: draw smaller ones."
        )
    declared[name] = record


def _drawn(answer: Callable[..., Any], cases: Any) -> list[Any]:
    if not callable(cases):
        raise TypeError("cases must be a function, such as lambda random: random.normal(size=3).")
    randoms = [np.random.default_rng(zlib.crc32(answer.__name__.encode())) for _ in range(2)]
    drawn, again = ([cases(random) for _ in range(2 * SHOWN)] for random in randoms)
    for arguments, copy in zip(drawn, again, strict=True):
        if (case := as_case(answer, arguments)) != as_case(answer, copy):
            raise ValueError(
                "cases must repeat: take all its chance from the generator it is given."
            )
        # As an index, say, a tuple means something else than the array that it becomes.
        as_given = attempt(lambda x=copy: answer(*_bound(answer, x).args), {})
        changed = as_given.numbers is not None and not attempt(answer, case).gave(as_given.numbers)
        if changed and any(isinstance(x, list | tuple) for x in _bound(answer, copy).args):
            raise ValueError(
                f"Each list or tuple in a case becomes one NumPy array, and with {case} that "
                f"changes what {answer.__name__} gives. Pass its parts as separate arguments."
            )
    return drawn


def training(env: str, steps: int, reward: float) -> dict[str, Any]:
    return {"env": env, "steps": steps, "reward": reward, "seeds": [0, 1, 2]}


def tabulate(
    answers: Sequence[Callable[..., Any]],
    drawn: list[Any],
    mistakes: Mapping[str, Callable[..., Any]],
    tensors: bool,
    margin: float = USUAL_MARGIN,
) -> Record:
    """What the right answers and the mistakes give. It refuses what could mark wrongly."""
    name, cases = answers[0].__name__, [as_case(answers[0], arguments) for arguments in drawn]
    cases = sorted(cases[:SHOWN], key=complexity) + cases[SHOWN:]  # the first that fails is shown

    def tried(function: Callable[..., Any]) -> list[Attempt]:
        return [attempt(function, case, tensors) for case in cases]

    right = [_outputs(tried(answer), margin) for answer in answers]
    for case, found, before in zip(cases, tried(answers[0]), right[0], strict=True):
        if found.numbers is None:
            raise ValueError(f"With {case}, the reference {name} {found.words}.")
        if not found.gave(before, margin):
            raise ValueError(
                f"{name} gives other numbers each time. Pass its chance as an argument."
            )
    if all(x == right[0][0] for x in right[0]):
        raise ValueError(f"{name} gives the same in every case, so a constant would be right.")
    wrong = {}
    for hint, mistake in mistakes.items():
        if not isinstance(hint, str) or not callable(mistake):
            raise TypeError("mistakes must map each hint to a function that makes that mistake.")
        attempts = tried(mistake)
        # By a wrong number, or every answer that raised would get its hint.
        pairs = zip(attempts[:SHOWN], right[0], strict=False)
        if not any(x.numbers is not None and not x.gave(y, margin) for x, y in pairs):
            raise ValueError(
                f"No case tells the mistake {hint!r} from {name}. "
                f"In the first, it {attempts[0].words}."
            )
        wrong[hint] = _outputs(attempts, margin)
    probes = {key: _probes(answers[0], cases, key, tensors, margin) for key in cases[0]}
    uses = {key: pairs for key, pairs in probes.items() if pairs}
    return {"cases": cases, "right": right, "mistakes": wrong, "tensors": tensors, "uses": uses}


def complexity(case: Case) -> tuple[bool, int, int, int]:
    """Sorts cases by how easily a student can work them by hand, and learn from that.

    One with a factor of exactly 0 or 1 comes late, as that hides a part of the formula.
    """
    hides = any(isinstance(x, float) and x in (0, 1) for x in case.values())
    numbers = sum(np.size(x) for x in case.values())
    raised_flags = sum(int(np.sum(x)) for x in map(np.asarray, case.values()) if x.dtype == bool)
    return hides, numbers, raised_flags, len(str(case))


def _probes(
    answer: Callable[..., Any], cases: list[Case], name: str, tensors: bool, margin: float
) -> list[list[int]]:
    """Pairs of visible cases, where the first gives another result with the second's argument."""
    found = []
    for first, case in enumerate(cases[:SHOWN]):
        others = itertools.chain(range(first + 1, SHOWN), range(first))
        fitting = (i for i in others if _can_replace(cases[i].get(name), case.get(name)))
        for second in itertools.islice(fitting, 1):
            changed = attempt(answer, with_another(cases, name, [first, second]), tensors)
            before = attempt(answer, case, tensors)
            if changed.numbers is not None and not changed.gave(before.numbers, margin):
                found.append([first, second])
        if len(found) == PROBES:
            break
    return found


def _can_replace(new: Any, old: Any) -> bool:
    return None not in (new, old) and new != old and np.shape(new) == np.shape(old)


def _bound(answer: Callable[..., Any], arguments: Any) -> inspect.BoundArguments:
    if isinstance(arguments, dict):
        (bound := inspect.signature(answer).bind(**arguments)).apply_defaults()
        return bound
    arguments = arguments if isinstance(arguments, tuple) else (arguments,)
    return inspect.signature(answer).bind(*arguments)


def as_case(answer: Callable[..., Any], arguments: Any) -> Case:
    try:
        case = {
            key: np.asarray(x).tolist() for key, x in _bound(answer, arguments).arguments.items()
        }
        json.dumps(case)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"cases must return a tuple of {answer.__name__}'s arguments, each a number, a flag, "
            f"a string or an array: {error}"
        ) from None
    return case


def _outputs(attempts: list[Attempt], margin: float) -> list[Any]:
    def rounded(numbers: np.ndarray) -> Any:
        decimals = 1 - round(math.log10(margin))
        return (numbers.round(decimals) + 0 if numbers.dtype.kind == "f" else numbers).tolist()

    return [None if x.numbers is None else rounded(np.asarray(x.numbers)) for x in attempts]


def stored(records: dict[str, Record], hidden: bool = False) -> str:
    """The text for `load_exercises`. Unless `hidden`, it has only the cases that hints may show."""

    def part(record: Record) -> Record:
        if hidden or "cases" not in record:
            return record
        return record | {
            "cases": record["cases"][:SHOWN],
            "right": [x[:SHOWN] for x in record["right"]],
            "mistakes": {hint: x[:SHOWN] for hint, x in record["mistakes"].items()},
        }

    content = {"version": VERSION, "exercises": {name: part(x) for name, x in records.items()}}
    return json.dumps(content, ensure_ascii=False, separators=(",", ":"))


def load_exercises(text: str) -> None:
    """Make a teacher's exercises known to `rlnb.mark`. `rlnb handout` writes this call."""
    try:
        content = json.loads(text)
        newer, records = content["version"] > VERSION, dict(content["exercises"])
    except (ValueError, TypeError, KeyError):
        raise ValueError("This cell has been changed. Copy it from a fresh handout.") from None
    if newer:
        raise ValueError("These exercises were made by a newer rlnb. Upgrade yours.")
    declared.update(records)
