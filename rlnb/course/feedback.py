"""Words for a wrong answer. Each remark is first checked against what the answer really gave."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from rlnb.course.attempts import Attempt, Case, shown

# Slips that any exercise allows, each as what it does to the right result.
_SLIPS: dict[str, Callable[[np.ndarray], ArrayLike]] = {
    "The sign is flipped.": np.negative,
    "The numbers are right, but in reverse order.": lambda x: np.flip(x, 0) if x.ndim else x,
    "The rows and the columns are swapped.": np.transpose,
    "This is the sum of the right numbers. Give each of them.": np.sum,
    "This is the mean of the right numbers. Give each of them.": np.mean,
    "The result is cut to a whole number. Look for //, int(), or an array of integers.": np.trunc,
    "The result is rounded down. Look for //, where / is meant.": np.floor,
    "The result is always 1 too high.": lambda x: x + 1,
    "The result is always 1 too low.": lambda x: x - 1,
}
_ONE_NUMBER = (
    "`if`, `and`, `or`, and Python's own `min` and `max` cannot take a whole array. To choose "
    "entry by entry, use `where`, `minimum` or `maximum`. For each row's best, reduce along axis 1."
)
# Python's errors that a beginner cannot read, by some of their words.
_ERRORS = {
    "truth value of an array": _ONE_NUMBER,
    "for ^:": "In Python, a power is written **, and not ^.",
    "bitwise_xor": "In Python, a power is written **, and not ^.",
    "could not be broadcast": "Two arrays have shapes that do not fit. Print the `.shape` of each.",
    "does not support item assignment": "Collect the results in a list, and join them at the end.",
    "can be converted to Python scalars": "`math` and `float` take one number, and not an array.",
}


def general_hint(attempts: Sequence[Attempt], right: Sequence[ArrayLike], margin: float) -> str:
    """The slip that explains what it gave in every case, if there is one."""
    pairs = [(x, np.asarray(y, float)) for x, y in zip(attempts, right, strict=True)]
    for hint, slip in _SLIPS.items():
        if all(found.gave(slip(expected), margin) for found, expected in pairs):
            return hint
    flat = [(x._replace(numbers=np.ravel(x.numbers)), y) for x, y in pairs if x.numbers is not None]
    if len(flat) == len(pairs) and all(x.gave(y.ravel(), margin) for x, y in flat):
        return "The numbers are right, but their shape is not."
    return ""


def unused_hint(names: Sequence[str]) -> str:
    *others, last = (f"`{name}`" for name in names)
    listed = f"{', '.join(others)} or {last}" if others else last
    return f"Its result does not change with {listed}, but it should."


def flag_hints(cases: Sequence[Case], failures: Sequence[int]) -> Iterator[str]:
    """If it is right whenever some flag has one value, the fault is in the other branch."""
    for name in (name for name, x in cases[0].items() if isinstance(x, bool)):
        wrong_at = {cases[i][name] for i in failures}
        right_in = [case[name] for case in cases if case[name] not in wrong_at]
        if len(right_in) >= 5:  # fewer could be luck
            yield f"It is right whenever `{name}` is {right_in[0]}."


def describe(case: Case, found: Attempt, expected: ArrayLike | None, margin: float) -> list[str]:
    """The case, what the answer did there, and what it should have done."""
    lines = [f"With {', '.join(f'{key}={x}' for key, x in case.items())}, it {found.words}"]
    if expected is None:
        lines += ["That is not right. The right value of this case is not shown."]
    else:
        lines += [f"It should give {shown(expected)}"]
        if found.numbers is not None:
            lines += _difference(np.asarray(found.numbers), np.asarray(expected), margin)
    if found.numbers is None:
        lines += [hint for words, hint in _ERRORS.items() if words in found.words][:1]
    if found.printed:
        lines += [f"It printed:\n{found.printed.rstrip()}"]
    return lines


def _difference(found: np.ndarray, expected: np.ndarray, margin: float) -> list[str]:
    if found.shape != expected.shape:
        return [f"That is {_form(found)}, and it should be {_form(expected)}."]
    wrong = np.argwhere(~np.isclose(found, expected, 1e-4, margin)).tolist()
    if expected.size > 2 and 0 < len(wrong) < expected.size:
        return [f"They first differ at position {wrong[0]}."]
    return []


def _form(array: np.ndarray) -> str:
    return f"an array of shape {array.shape}" if array.ndim else "one number"
