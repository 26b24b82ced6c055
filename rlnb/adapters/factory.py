"""A user's function that builds environments, held to building the same task each time.

What it reads may change after the agent was made: a global, a class, a file. The environments in
training would then be one task, and those for evaluation another. Nothing here loads TensorFlow.
"""

from collections.abc import Callable, Collection

import gymnasium as gym

from rlnb.adapters.contents import (
    Contents,
    Path,
    contents,
    differences,
    is_under,
    name_of,
    values_of,
)

_BUILDS_TO_BE_SURE = 12  # a function may choose among a few tasks at random


class Factory:
    """`first` and `second` are two environments that the function has just built."""

    def __init__(self, function: Callable[[], gym.Env], first: gym.Env, second: gym.Env) -> None:
        self._function = function
        self._expected = contents(first)
        self._varying = differences(self._expected, contents(second))
        theirs = values_of(second)
        # Such as one dict of options. What changes in that changes in all environments at once.
        self._shared = {
            path: value
            for path, value in values_of(first).items()
            if value is theirs.get(path) and not isinstance(value, int | float | str | None)
        }

    def build(
        self,
        trained: object,
        edited: Collection[Path],
        plays_as_before: Callable[[], bool],
    ) -> gym.Env:
        """A new environment. `trained` is one in training, which the user has `edited` by hand."""
        env = self._function()
        built = contents(env)
        values = values_of(env)
        shared = {path for path, value in self._shared.items() if values.get(path) is value}
        differing = differences(self._expected, built)
        if edited:
            differing |= differences(contents(trained), built) & set(edited)
        differing = {path for path in differing - self._varying if not is_under(path, shared)}
        differing = self._steady(differing, built)
        # Text may be no more than a name, such as that of a folder with the time in it.
        only_text = all(isinstance(built.get(path), str) for path in differing)
        if differing and not (only_text and plays_as_before()):
            env.close()
            raise _another_task(self._function, differing)
        self._varying |= differing
        return env

    def _steady(self, differing: set[Path], built: Contents) -> set[Path]:
        """Those of the paths at which the function keeps to its new value."""
        for _ in range(_BUILDS_TO_BE_SURE):
            if not differing:
                break
            with self._function() as again:
                self._varying |= differences(built, contents(again))
            differing = differing - self._varying
        return differing


def _another_task(function: Callable[[], gym.Env], paths: set[Path]) -> ValueError:
    names = sorted({name_of(path) or "its class" for path in paths})
    name = getattr(function, "__name__", "The function")
    return ValueError(
        f"{name} now builds another task than the one that the agent trains on: they differ in "
        f"{', '.join(names[:5])}. To go on in the new task, call agent.set_env with the function. "
        "To stay, put back what it reads."
    )
