"""The round numbers at which a setting's slider stops. Any other value can be typed."""

import contextlib
import math
from collections.abc import Sequence

from rlnb.backend.checks import Number
from rlnb.maths.schedules import Linear

SliderRange = tuple[float, float] | tuple[float, float, str]  # a third entry names its scale
_IN_A_DECADE = 1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9
_NEAREST_TO_ONE = 1e-4
_FEWEST_NOTCHES = 50  # on a linear scale


def notches(
    check: Number, declared: SliderRange | None, value: float | Linear | None
) -> list[float | None]:
    """A slider's stops, in rising order and all allowed by `check`.

    Those of a setting that can be switched off end with None.
    Without a `declared` range, it spans the setting's bounds, or reaches well beyond its `value`.
    """
    low, high, *scale = declared or _range_for(check, value)
    if scale == ["log"]:
        numbers = _on_a_log_scale(low, high)
    elif scale == ["near 1"]:
        numbers = _near_one()
    else:
        numbers = _evenly(low, high, check.whole)
    allowed: list[float | None] = []
    for number in numbers:
        with contextlib.suppress(ValueError):
            if low <= number <= high:
                allowed.append(check(number))
    allowed = allowed or [high]  # a range too narrow to hold a round number
    return [*allowed, None] if check.optional else allowed


def nearest(notches: Sequence[float | None], value: float | None) -> int:
    """The position of the notch that is nearest to a value."""
    if value is None:
        return len(notches) - 1
    distances = [abs(notch - value) for notch in notches if notch is not None]
    return distances.index(min(distances))


def _on_a_log_scale(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    return [float(f"{digits}e{power}") for power in powers for digits in _IN_A_DECADE]


def _near_one() -> list[float]:
    """From 0 to 1, with as much room from 0.9 to 0.99 as from 0.99 to 0.999."""
    gaps = [gap for gap in _on_a_log_scale(_NEAREST_TO_ONE, 1) if gap <= 1]
    return [round(1 - gap, 10) for gap in reversed(gaps)] + [1.0]


def _evenly(low: float, high: float, whole: bool) -> list[float]:
    """Round numbers that span a range, a power of ten apart."""
    if low == high:
        return [low]
    power = math.floor(math.log10((high - low) / _FEWEST_NOTCHES))
    if whole:
        power = max(power, 0)
    first = round(low / 10**power)
    last = round(high / 10**power)
    return [float(f"{i}e{power}") for i in range(first, last + 1)]


def _range_for(check: Number, value: float | Linear | None) -> SliderRange:
    if check.high < math.inf and check.low > -math.inf:
        return check.low, check.high
    ends = (value.start, value.end) if isinstance(value, Linear) else (value or 0,)
    size = max(map(abs, ends)) or 1
    if check.above and check.low == 0:
        return size / 100, size * 100, "log"
    low = check.low if check.low > -math.inf else min(check.high, 0) - 5 * size
    return low, min(max(low, 0) + 5 * size, check.high)
