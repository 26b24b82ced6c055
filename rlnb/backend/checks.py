"""Checks of the values that users give, whose errors say what is wanted."""

import contextlib
import itertools
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

Check = Callable[[Any], Any]  # returns the value to keep, or raises ValueError("what is wanted")


@dataclass(frozen=True)
class Number:
    low: float = 0
    high: float = math.inf
    whole: bool = False
    above: bool = False  # whether `low` itself is excluded
    optional: bool = False

    def __call__(self, value: Any) -> Any:
        if value is None and self.optional:
            return None
        if not self._allows(value):
            raise ValueError(self._in_words())
        return int(value) if self.whole else float(value)

    def _allows(self, value: Any) -> bool:
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not is_number or not math.isfinite(value):
            return False
        if self.whole and value % 1:
            return False
        if self.above and value == self.low:
            return False
        return self.low <= value <= self.high

    def _in_words(self) -> str:
        words = "a whole number" if self.whole else "a number"
        if self.high < math.inf:
            words += f" from {self.low} to {self.high}"
        elif self.low > -math.inf:
            words += f" above {self.low}" if self.above else f" of at least {self.low}"
        return f"{words}, or None" if self.optional else words


def accepts(check: Check, value: object) -> bool:
    try:
        check(value)
    except Exception:  # a user's check may fail in any way on a type that it does not expect
        return False
    return True


def check_argument(name: str, value: Any, check: Check) -> Any:
    try:
        return check(value)
    except ValueError as error:
        raise ValueError(f"{name} must be {error}; got {value!r}.") from None


FRACTION = Number(0, 1)
COUNT = Number(1, whole=True)
OPTIONAL_COUNT = Number(1, whole=True, optional=True)
SEED = Number(0, whole=True, optional=True)


def flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError("True or False")
    return bool(value)


@dataclass(frozen=True)
class Choice:
    choices: tuple[str, ...]
    objects: Callable[[Any], bool] = lambda _: False  # whether a value is taken as it is
    hint: str = ""

    def __call__(self, value: Any) -> Any:
        if self.objects(value):
            return value
        if not isinstance(value, str) or value.lower() not in self.choices:
            raise ValueError(f"one of {', '.join(map(repr, self.choices))}{self.hint}")
        return value.lower()


def one_of(*choices: str) -> Choice:
    return Choice(choices)


def function_or(*choices: str) -> Choice:
    return Choice(choices, callable, ", or a function")


def sizes(value: Any) -> tuple[int, ...]:
    try:
        return tuple(map(COUNT, [value] if isinstance(value, Integral) else value or ()))
    except (TypeError, ValueError):
        raise ValueError("layer sizes, such as (64, 64)") from None


def convolutions(value: Any) -> tuple[tuple[int, ...], ...] | None:
    with contextlib.suppress(TypeError):
        if value is None or all(len(layer) in (3, 4) for layer in value):
            return value and tuple(map(sizes, value))
    raise ValueError(
        "(filters, kernel size, stride) for each layer, such as [(16, 8, 4)], with a fourth "
        "number to pool its output"
    )


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("a string")
    return value


@dataclass(frozen=True)
class Named:
    """A dict with text for keys. It is kept as sorted pairs, which cannot be changed."""

    each: Check
    example: str

    def __call__(self, value: Any) -> tuple[tuple[str, Any], ...]:
        try:
            return tuple(sorted((text(k), self.each(v)) for k, v in dict(value or ()).items()))
        except (TypeError, ValueError):
            raise ValueError(f"a dict of names, such as {self.example}") from None


def plain_data(value: object) -> object:
    """Something that a file can hold. Lists and arrays are kept as tuples, which cannot change."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(plain_data, value))
    if not isinstance(value, int | float | str | None) or value != value:
        raise ValueError("a number, a string, True, False, None or a list of those")
    return value


def optional_path(value: Any) -> str | None:
    if value is not None and not isinstance(value, str | os.PathLike):
        raise ValueError("a path, or None")
    return None if value is None else os.fspath(value)


def history_sizes(value: Any) -> tuple[int, int, int]:
    try:
        observations, actions, rewards = (value, 0, 0) if isinstance(value, Integral) else value
        return COUNT(observations), Number(whole=True)(actions), Number(whole=True)(rewards)
    except (TypeError, ValueError):
        raise ValueError(
            "three counts (observations, actions, rewards) with at least one observation, such as "
            "(4, 0, 0), or just the number of observations"
        ) from None


def seed_list(seeds: Any, most: int = 10**6) -> list[int]:
    """The seeds that the user has listed, or for a count n the seeds from 0 to n − 1."""
    if not isinstance(seeds, Iterable):
        seeds = range(check_argument("seeds", seeds, COUNT))
    seeds = list(itertools.islice(seeds, most + 1))
    if len(seeds) > most:
        raise ValueError(f"There may be at most {most:,} seeds.")
    listed = [check_argument("Each seed", seed, Number(0, whole=True)) for seed in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds must be a count, or a list with no seed twice; got {listed}.")
    return listed
