"""Other values for a setting: steps up and down, on a scale that follows from its declaration."""

import math
from collections.abc import Mapping
from typing import Any

from rlnb.backend.checks import Choice, Number
from rlnb.maths.schedules import Curve, Linear, linear

# A bad value is often a hundred times too large or too small, so the first step is a long one.
_FACTORS = 10, 3, 100
_WHOLE_FACTORS = 4, 2, 16  # for counts, which take time in proportion

Facts = Mapping[str, Any]  # the keywords of its `setting(...)`


def other_values(value: Any, facts: Facts) -> list[list[Any]]:
    """Groups of values, the most telling first. Not all need be new, or allowed by its check."""
    check = facts["check"]
    if isinstance(value, bool):
        return [[not value]]
    if isinstance(check, Choice):
        return [list(check.choices)]
    if facts["role"] == "layers" and value:
        wider = tuple(2 * size for size in value)
        narrower = tuple(max(1, size // 2) for size in value)
        return [[wider, narrower]]
    if not isinstance(check, Number):
        return []
    if value is None:  # a limit that is switched off
        return [[_middle(facts["slider"])]] if facts["slider"] else []

    factors = _WHOLE_FACTORS if check.whole else _FACTORS
    groups = [[_moved(value, way * factor, facts) for way in (1, -1)] for factor in factors]
    if isinstance(value, Linear) and not isinstance(value, Curve):
        slower = linear(value.start, value.end, 4 * value.steps)
        faster = linear(value.start, value.end, max(1, value.steps // 4))
        groups[1] += [slower, faster]
    return groups


def _middle(slider: tuple[Any, ...]) -> float:
    low, high, *scale = slider
    return _rounded(math.sqrt(low * high) if "log" in scale else (low + high) / 2)


def _moved(value: float | Linear, factor: int, facts: Facts) -> float | Linear:
    """One step up, or with a negative factor down. A schedule moves at both ends."""
    if not isinstance(value, Linear):
        return _step(value, factor, facts)
    check = facts["check"]
    start, end = (_step(x, factor, facts) for x in (value.start, value.end))
    if value.start in (check.low, check.high):  # as ε starts at 1, whatever it falls to
        start = value.start
    return start if start == end else linear(start, end, value.steps)


def _step(value: float, factor: int, facts: Facts) -> float:
    check, slider = facts["check"], facts["slider"]
    low, high, *scale = slider or (check.low, check.high)
    size, is_up = abs(factor), factor > 0

    if check.low < 0:  # it may cross 0, so add to it
        stride = max(1, abs(value)) * (1 if size <= 4 else size / 4)
        moved = _rounded(value + stride if is_up else value - stride)
    elif math.isfinite(check.high) and not ("log" in scale or check.whole):
        moved = _step_in_odds(value, size if is_up else 1 / size, check)
    elif value == 0:  # which no factor would move
        usual = high / 200 if math.isfinite(high) else 0.01
        moved = _rounded(usual * size) if is_up else 0
    else:
        moved = value * size if is_up else value / size
        moved = moved if check.whole else _rounded(moved)

    moved = min(max(moved, low), high)
    return round(moved) if check.whole else float(moved)


def _step_in_odds(value: float, factor: float, check: Number) -> float:
    """For a number between two bounds, whose distance from them counts: γ = 0.99 goes to 0.999."""
    width = check.high - check.low
    share = (value - check.low) / width
    if (share == 0 and factor < 1) or (share == 1 and factor > 1):
        return value
    share = min(max(share, 0.01), 0.99) if share in (0, 1) else share
    odds = factor * share / (1 - share)
    if odds <= 1:
        return check.low + _rounded(width * odds / (1 + odds), digits=1)
    return round(check.high - _rounded(width / (1 + odds), digits=1), 12)


def _rounded(value: float, digits: int = 2) -> float:
    """To a few significant digits, so that it reads well."""
    return float(f"{value:.{digits}g}")
