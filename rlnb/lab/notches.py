"""The round numbers at which a setting's slider stops. Any other value can be typed."""

import math
from typing import Any

from rlnb.maths.schedules import Linear
from rlnb.runtime.checks import Number

# The ranges worth exploring. One with a third entry is on a log scale.
_RANGES: dict[str, tuple[Any, ...]] = {
    "learning_rate": (1e-6, 1, "log"),
    "max_grad_norm": (0.01, 1000, "log"),
    "clip_rewards": (0.1, 100, "log"),
    "temperature": (0.001, 100, "log"),
    "target_update_interval": (1, 100_000, "log"),
    "learning_starts": (0, 20_000),
    "gradient_steps": (0, 16),
    "n_epochs": (1, 30),
    "ent_coef": (0, 0.2),
    "vf_coef": (0, 2),
    "clip_range": (0, 1),
    "clip_range_vf": (0.01, 10, "log"),
    "target_kl": (0.001, 1, "log"),
    "tau": (0.001, 1, "log"),
    "ucb_coef": (0, 5),
    "depth_coef": (0, 5),
    "policy_delay": (1, 10),
    "planning_steps": (0, 100),
    "kl_coef": (0, 2),
    "cql_coef": (0, 10),
    "bonus_coef": (0, 2),
    "l2_coef": (0, 0.1),
}
_IN_A_DECADE = 1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9


def notches(name: str, check: Number, value: Any) -> list[Any]:
    """In rising order. A limit that can be switched off ends with None."""
    low, high, *log = _RANGES.get(name) or _range_for(check, value)
    if log:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        numbers = [float(f"{digits}e{power}") for power in powers for digits in _IN_A_DECADE]
    else:
        power = math.floor(math.log10((high - low) / 200))
        power = max(power, 0) if check.whole else power
        first, last = round(low / 10**power), round(high / 10**power)
        numbers = [float(f"{i}e{power}") for i in range(first, last + 1)]
    numbers = [x for x in numbers if low <= x <= high and not (check.whole and x % 1)]
    return [check(x) for x in numbers if x > check.low or not check.above] + [None] * check.optional


def nearest(notches: list[Any], value: float | None) -> int:
    """The position of the notch that is nearest to a value."""
    if value is None:
        return len(notches) - 1
    distances = [abs(notch - value) for notch in notches if notch is not None]
    return distances.index(min(distances))


def _range_for(check: Number, value: Any) -> tuple[Any, ...]:
    if check.high < math.inf and check.low > -math.inf:
        return check.low, check.high
    size = abs(max(value.start, value.end) if isinstance(value, Linear) else value or 0) or 1
    if check.above and not check.low:
        return size / 100, size * 100, "log"
    low = check.low if check.low > -math.inf else min(check.high, 0) - 5 * size
    return low, min(max(low, 0) + 5 * size, check.high)
