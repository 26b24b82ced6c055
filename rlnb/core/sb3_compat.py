"""What a user of Stable-Baselines3 types out of habit either works, or says what to write."""

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any, Self

import rlnb
from rlnb.parts import sb3
from rlnb.training.owner import EnvSource
from rlnb.training.run import name_in_code


def refuse(method: str, keywords: Mapping[str, Any]) -> None:
    for name in keywords:
        unknown = f"{method}() got an unexpected keyword argument {name!r}."
        raise TypeError(sb3.instead(name) if name in sb3.INSTEAD else unknown)


class _Load:
    """`PPO.load(path, env=None, **settings)`, which is `rlnb.load` for a file of that class."""

    def __get__(self, agent: object, cls: type) -> Callable[..., Any]:
        return functools.partial(self._load, agent, cls)

    @staticmethod
    def _load(
        agent: object,
        cls: type,
        path: str | os.PathLike[str],
        env: EnvSource | None = None,
        **keywords: Any,
    ) -> Any:
        if agent is not None:
            raise TypeError(
                "load makes a new agent, and would leave this one as it is. Write "
                f"agent = {name_in_code(cls)}.load(path)."
            )
        return rlnb.load(path, env=env, cls=None if cls is rlnb.Agent else cls, **keywords)


class Habits:
    load = _Load()

    def __new__(cls, *arguments: Any, **_: Any) -> Self:
        policies = "Mlp", "Cnn", "MultiInput"
        first = arguments[0] if arguments and isinstance(arguments[0], str) else ""
        if first.startswith(policies) and first.endswith("Policy"):
            raise TypeError(
                f"Leave {first!r} out, as the network follows from the observation space. Here, "
                f"write rlnb.{cls.__name__}(env)."
            )
        return super().__new__(cls)
