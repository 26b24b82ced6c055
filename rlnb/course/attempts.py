"""Runs an answer, and reports what came of it. Nothing here knows what is right.

Requests and reports are plain JSON, so that the judge can be in another process.
"""

import contextlib
import inspect
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import rlnb

Case = dict[str, Any]  # an answer's arguments, by name

LARGEST = 10_000  # numbers in one result
NOT_WRITTEN = "raised NotImplementedError"
USUAL_MARGIN = 1e-4  # for the lessons, whose numbers are all of ordinary size


class Attempt(NamedTuple):
    numbers: Any  # nested lists; None if it raised, or gave anything but finite numbers
    words: str  # what it did, such as "gave 3.0"
    printed: str
    empty: bool = False  # it returned nothing

    def gave(self, expected: Any, margin: float = USUAL_MARGIN) -> bool:
        """To within that margin, and unless the right numbers are whole, 1 part in 10,000."""
        if self.numbers is None or expected is None:
            return self.numbers is expected
        share = 1e-4 * (np.asarray(expected).dtype.kind == "f")
        return np.shape(self.numbers) == np.shape(expected) and np.allclose(
            np.float64(self.numbers), np.float64(expected), share, margin
        )


def shown(numbers: Any) -> Any:
    if isinstance(numbers, list):
        return [shown(x) for x in numbers]
    return float(f"{numbers:.6g}") if isinstance(numbers, float) else numbers


def with_another(cases: list[Case], name: str, pair: list[int]) -> Case:
    """The first case of the pair, with the second's value of one argument."""
    first, second = pair
    return cases[first] | {name: cases[second][name]}


def perform(answer: Any, request: str, details: dict[str, Any]) -> Any:
    tests: dict[str, Any] = {
        "cases": _cases,
        "compiling": _compiling,
        "check": _check,
        "training": _training,
    }
    return tests[request](answer, **details)


def _cases(answer: Any, cases: list[Case], tensors: bool) -> list[Attempt]:
    function = as_function(answer)
    return [attempt(function, case, tensors) for case in cases]


def _compiling(answer: Any, case: Case) -> str:
    """The error that it would raise inside an agent, if any."""
    from rlnb.backend.frameworks import tf

    arguments = map(_as_tensor, case.values())
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            tf.function(answer, autograph=False).get_concrete_function(*arguments)
    except Exception as error:
        return f"raised {type(error).__name__}: {error}".splitlines()[0][:300]
    return ""


def _check(answer: Any) -> str:
    """The report, if it fails."""
    if not (isinstance(answer, type) and issubclass(answer, rlnb.Agent)):
        return "It must be a class that inherits from rlnb.Agent."
    return "" if (report := rlnb.check(answer)) else repr(report)


def _training(answer: Any, env: str, steps: int, seeds: list[int]) -> list[Attempt]:
    def score(seed: int) -> float | None:
        if (agent := answer(env, seed)) is None or agent is ...:
            return None
        if not isinstance(agent, rlnb.Agent) or agent.steps:
            raise TypeError("it must return a new agent, which has not learned yet")
        with agent:
            agent.learn(steps, display=False)
            if agent.steps > 1.1 * steps:  # one huge rollout would get round the budget
                raise ValueError(f"it took {agent.steps:,} steps: give it shorter rollouts")
            return agent.evaluate(20, deterministic=True, epsilon=0, env=env, seed=seed).mean

    return [attempt(score, {"seed": seed}) for seed in seeds]


def attempt(answer: Callable[..., Any], case: Case, tensors: bool = False) -> Attempt:
    """Each list becomes a new array, which the answer may change in place."""
    arguments = [np.array(x) if isinstance(x, list) else x for x in case.values()]
    arguments = [_as_tensor(x) for x in arguments] if tensors else arguments
    with (
        contextlib.redirect_stdout(io.StringIO()) as output,
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            found = _read(answer(*arguments))
        except NotImplementedError:  # which is what nbgrader leaves in place of an answer
            found = Attempt(None, NOT_WRITTEN, "", empty=True)
        except Exception as error:
            found = Attempt(None, f"raised {type(error).__name__}: {error!s:.1000}", "")
    return found._replace(printed=output.getvalue()[:1000])


def _read(result: Any) -> Attempt:
    if result is ... or result is None:
        return Attempt(None, "returned nothing", "", empty=True)
    try:
        numbers = np.asarray(result)
        finite = np.isfinite(numbers.astype(float, casting="same_kind")).all()
    except (TypeError, ValueError):
        words = f"gave {result!r:.200}, which is not a number or an array of numbers"
        return Attempt(None, words, "")
    if numbers.size > LARGEST:
        return Attempt(None, f"gave {numbers.size:,} numbers, and the limit is {LARGEST:,}", "")
    words = f"gave {shown(numbers.tolist())}" + ", which is not finite" * (not finite)
    return Attempt(numbers.tolist() if finite else None, words, "")


def _as_tensor(value: Any) -> Any:
    """With the types that an agent has: int64 for whole numbers, and float32 for flags too."""
    from rlnb.backend.frameworks import tf

    array = np.asarray(value)
    return tf.constant(array.astype(np.int64 if array.dtype.kind == "i" else np.float32))


def as_function(answer: Any) -> Callable[..., Any]:
    """The answer itself or, for an agent's class, its `advantages` as a function of arrays."""
    if not isinstance(answer, type):
        return answer
    from rlnb.backend.frameworks import tf
    from rlnb.memory.rollout import Rollout  # loads TensorFlow, which the others do not need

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
