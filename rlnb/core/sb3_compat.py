"""What a user of Stable-Baselines3 types out of habit either works, or says what to write."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Self

import rlnb
from rlnb.parts import sb3


def refuse(method: str, keywords: Mapping[str, Any]) -> None:
    for name in keywords:
        unknown = f"{method}() got an unexpected keyword argument {name!r}."
        raise TypeError(sb3.instead(name) if name in sb3.INSTEAD else unknown)


class _Load:
    """`PPO.load(path, env=None, **settings)`, which is `rlnb.load` for a file of that class."""

    def __get__(self, agent: Any, cls: type) -> Callable[..., Any]:
        return functools.partial(self._load, agent, cls)

    @staticmethod
    def _load(agent: Any, cls: type, path: Any, env: Any = None, **keywords: Any) -> Any:
        if agent is not None:
            is_built_in = cls.__module__.startswith("rlnb.")
            name = f"rlnb.{cls.__name__}" if is_built_in else cls.__name__
            raise TypeError(
                "load makes a new agent, and would leave this one as it is. Write "
                f"agent = {name}.load(path)."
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
