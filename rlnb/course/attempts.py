"""Runs an answer on one case, and keeps what came of it."""

import contextlib
import inspect
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Attempt(NamedTuple):
    numbers: np.ndarray | None  # None if it raised, or gave anything but finite numbers
    words: str  # what it did, such as "gave 3.0"
    printed: str
    empty: bool = False  # it returned nothing

    def gave(self, expected: Any) -> bool:
        if self.numbers is None or expected is None:
            return self.numbers is expected
        return self.numbers.shape == np.shape(expected) and np.allclose(
            self.numbers, expected, rtol=1e-4, atol=1e-4
        )


def attempt(answer: Callable[..., Any], case: dict[str, Any]) -> Attempt:
    """Each list becomes a new array, which the answer may change in place."""
    arguments = [np.array(x) if isinstance(x, list) else x for x in case.values()]
    with (
        contextlib.redirect_stdout(io.StringIO()) as printed,
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            result = answer(*arguments)
        except Exception as error:
            return Attempt(None, f"raised {type(error).__name__}: {error}", printed.getvalue())
    if result is ... or result is None:
        return Attempt(None, "returned nothing", printed.getvalue(), empty=True)
    try:
        numbers = np.asarray(result).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        words = f"gave {result!r:.200}, which is not a number or an array of numbers"
        return Attempt(None, words, printed.getvalue())
    words = f"gave {numbers.round(4).tolist()}"
    return Attempt(numbers if np.isfinite(numbers).all() else None, words, printed.getvalue())


def as_function(answer: Any) -> Callable[..., Any]:
    """The answer itself or, for an agent's class, its `advantages` as a function of arrays."""
    if not isinstance(answer, type):
        return answer
    from rlnb.memory.rollout import Rollout  # loads TensorFlow, which the others do not need
    from rlnb.runtime.backend import tf

    agents: list[Any] = []

    def advantages(
        reward: Any, value: Any, next_value: Any, terminated: Any, truncated: Any, gamma: float
    ) -> Any:
        agents[:] = agents or [answer("CartPole-v1", seed=0)]
        agents[0].set(gamma=gamma)
        # One step of several environments: there, every right estimate of the advantage agrees.
        reward, value, next_value, terminated, truncated = (
            tf.cast([x], tf.float32) for x in (reward, value, next_value, terminated, truncated)
        )
        rollout = Rollout._make([None] * len(Rollout._fields))._replace(
            reward=reward, terminated=terminated, truncated=truncated, valid=tf.ones_like(reward)
        )
        method = inspect.unwrap(type(agents[0]).advantages)  # a tf.function would fix γ
        found = method(agents[0], rollout, value, next_value)
        return found[0] if tf.is_tensor(found) and found.shape[:1] == [1] else found

    return advantages
