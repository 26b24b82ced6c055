"""What it takes to change a setting whose declaration does not say: that depends on its use.

A number that sizes a network cannot change later. So the settings that an algorithm reads while
it is being built are noted.
"""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from rlnb.parts.common_settings import CommonSettings
from rlnb.parts.context import Context
from rlnb.parts.part import Part
from rlnb.parts.settings import Kind

_Use = Literal["shape", "fixed"]


class SettingUses:
    """Which of one agent's settings have fixed a shape of its program, or of its stored state."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._read: dict[_Use, set[str]] = {"shape": set(), "fixed": set()}

    @contextlib.contextmanager
    def noting(self, use: _Use) -> Iterator[None]:
        """Each setting that the block reads from the agent's `config` counts as of this kind."""
        cls: type = type(self._context.settings)
        config = object.__new__(_noting_class(cls))
        object.__setattr__(config, "source", (self._context, self._read[use]))
        with self._context.giving(config):
            yield

    def kinds(self, parts: Iterable[Part]) -> dict[str, Kind]:
        """The kind of each setting. One that was not declared gives way to how it is used."""
        used: dict[str, Kind] = {}
        for part in parts:
            for name, kind in part.Settings.kinds().items():
                if kind in ("shape", "fixed"):
                    used[name] = kind
        for use, names in self._read.items():
            used |= dict.fromkeys(names, use)

        settings = self._context.settings
        kinds = settings.kinds()
        for name in kinds.keys() & used.keys():
            if settings.__dataclass_fields__[name].metadata["guessed"]:
                kinds[name] = used[name]
        return kinds


@functools.lru_cache(64)
def _noting_class(cls: type[CommonSettings]) -> type[CommonSettings]:
    """A subclass whose objects give an agent's present settings, and note the names asked for."""

    def note_and_read(self: CommonSettings, name: str) -> Any:
        context, names = object.__getattribute__(self, "source")
        names.add(name)
        return getattr(context.settings, name)

    members = {"__getattribute__": note_and_read, "__qualname__": cls.__qualname__}
    return type(cls.__name__, (cls,), members)
