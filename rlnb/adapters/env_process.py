"""Gymnasium environments in a process of their own, which never loads TensorFlow.

They get there in one of two ways. An `EnvProcess` makes its own from a recipe, and keeps them. A
`Host` borrows some in mid-episode, and gives them back.
"""

import atexit
import os
import pickle
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym

from rlnb.adapters.contract import MASK, Checked
from rlnb.adapters.copying import dumps
from rlnb.adapters.effects import MustStay, Output, guard
from rlnb.adapters.overrides import Overrides
from rlnb.adapters.surroundings import Luggage, Surroundings
from rlnb.adapters.wrapper_statistics import Numbers, Statistics
from rlnb.backend.global_rng import seed_globally
from rlnb.backend.worker import Worker

SHARES = "it changes something that it does not hold alone, such as a global or a class attribute"


class Request(NamedTuple):
    """A step or a reset of some environments, in the order of their places."""

    method: str
    arguments: dict[int, Any]  # by each one's place: its action, or its seed
    keys: Collection[str] | None = None  # that are needed of `info`, which may hold anything

    def only(self, places: Collection[int]) -> "Request":
        return self._replace(arguments={i: x for i, x in self.arguments.items() if i in places})

    def results(self, envs: Mapping[int, gym.Env] | Sequence[gym.Env]) -> list[Any]:
        if self.method == "step":
            return [envs[i].step(action) for i, action in self.arguments.items()]
        return [envs[i].reset(seed=seed) for i, seed in self.arguments.items()]

    def slim(self, results: list[Any]) -> list[Any]:
        """The results, without what is not needed."""
        if (keys := self.keys) is None:
            return results
        return [(*rest, {k: info[k] for k in keys if k in info}) for *rest, info in results]


class EnvProcess(Worker):
    """Holds `n` `Checked` environments, each made from `recipe`: a spec, function or object.

    Their wrappers start with these `statistics`, and `read` gives the first one's latest.
    Any thread may assign `overrides`, which the environments get before their next step.
    """

    def __init__(
        self,
        recipe: Any,
        n: int,
        time_limit: int | None,
        keys: list[str],
        any_mask: bool,
        statistics: Numbers,
        overrides: Overrides,
    ) -> None:
        self.n, self._statistics = n, statistics
        self.overrides = overrides
        self._overrides_sent: Overrides | None = None
        self._keys = [MASK, *keys]  # of `info`, which may hold anything at all
        try:
            self._recipe: Any = dumps(recipe), n, time_limit, any_mask, statistics
        except Exception as error:
            raise TypeError(
                f"The environment cannot be sent to a worker process ({error}). Give the agent a "
                "function that makes one."
            ) from error
        pools = "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"
        super().__init__("environment", {name: os.getenv(name, "1") for name in pools})

    def send_request(self, method: str, arguments: dict[int, Any]) -> None:
        """`results` must come next."""
        overrides = self.overrides
        given = None if overrides is self._overrides_sent else dumps(overrides)
        self.send(_keep, self._recipe, given, Request(method, arguments, self._keys))
        self._recipe, self._overrides_sent = None, overrides

    def results(self) -> list[Any]:
        results, self._statistics = self.receive()
        return results

    def read(self) -> Numbers:
        return self._statistics


class Host(Worker):
    """Steps borrowed environments. Each `send_` method must be followed by `answer`.

    Its thread pools are the size of this process's, because their size can change a rounding.
    """

    def __init__(self) -> None:
        super().__init__("environment")

    def send_luggage(self, luggage: Luggage, since: Sequence[Request] = ()) -> None:
        """Have it take these environments in place of any others, and catch up with them."""
        self.send(_refusing, _borrow, luggage, since)

    def send_request(self, request: Request) -> None:
        """The answer is their results and their `Output`."""
        self.send(_refusing, _serve, request)

    def send_recall(self) -> None:
        """The answer is the environments as they now are, packed."""
        self.send(_refusing, _pack)

    def answer(self) -> Any:
        """Raises `MustStay` if it has refused, and `ChildProcessError` if it has gone."""
        answer = pickle.loads(self.receive())
        if isinstance(answer, MustStay):
            raise answer
        return answer


# ---- In the other process ----

_envs: dict[int, gym.Env] = {}
_statistics: list[Statistics] = []  # of those that were made here
_surroundings: list[Surroundings] = []  # of those that are borrowed


def _keep(recipe: Any, overrides: bytes | None, request: Request) -> tuple[list[Any], Numbers]:
    if recipe is not None:
        _make(*recipe)
    if overrides is not None:
        _give(pickle.loads(overrides))
    if request.method == "reset":
        for seed in request.arguments.values():
            if seed is not None:
                seed_globally(seed)
    return request.slim(request.results(_envs)), _statistics[0].read()


def _make(pickled: bytes, n: int, limit: int | None, any_mask: bool, statistics: Numbers) -> None:
    for i in range(n):
        env = pickle.loads(pickled)
        if isinstance(env, gym.envs.registration.EnvSpec):
            env = gym.make(env, disable_env_checker=True)
        elif not isinstance(env, gym.Env):
            env = env()
        _statistics.append(Statistics(env))
        _statistics[-1].write(statistics)
        env = Checked(env, any_mask)
        _envs[i] = gym.wrappers.TimeLimit(env, limit) if limit else env
        atexit.register(env.close)


def _give(overrides: Overrides) -> None:
    for env, statistics in zip(_envs.values(), _statistics, strict=True):
        with statistics.not_learning():
            overrides.give_to(env)


def _refusing(function: Any, *arguments: Any) -> bytes:
    """Any fault is a refusal. If it is the task's own, it will be met again at home."""
    try:
        return pickle.dumps(function(*arguments))
    except MustStay as refusal:
        return pickle.dumps(refusal)
    except (Exception, SystemExit) as error:
        return pickle.dumps(MustStay(f"it raised {error!r:.200} there"))


def _borrow(luggage: Luggage, since: Sequence[Request]) -> None:
    luggage.conditions.adopt()
    guard().users_modules = set(luggage.users_modules)
    surroundings, envs = luggage.unpacked()
    _surroundings[:] = [surroundings]
    _envs.clear()
    _envs.update(envs)
    with guard().on():
        for request in since:
            request.results(_envs)


def _serve(request: Request) -> tuple[list[Any], Output]:
    with guard().on() as output:
        results = request.results(_envs)
    if _surroundings[0].have_changed():
        raise MustStay(SHARES)
    return request.slim(results), output


def _pack() -> dict[int, bytes]:
    return {i: _surroundings[0].pack(env) for i, env in _envs.items()}
