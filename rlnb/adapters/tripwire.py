"""Notices when a copy of an environment reaches back to the original, by whatever means."""

import contextlib
import inspect
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlnb.adapters.copying import all_layers
from rlnb.backend.code import is_library
from rlnb.envs.interface import Envs, Outcome, Percept


class Tripwire:
    """`tripped` says where the user's code first read an attribute of the original, if it has."""

    def __init__(self, original: object) -> None:
        self.tripped = ""
        self._thread = threading.current_thread()
        self._layers = [] if original is None else all_layers(original)
        self._noting: dict[type, type] = {}
        for cls in {type(layer) for layer in self._layers}:
            with contextlib.suppress(TypeError):  # a class that is written in C may not allow it
                self._noting[cls] = self._noting_subclass(cls)

    def _noting_subclass(self, cls: type) -> type:
        def read(layer: object, name: str) -> object:
            self._note(name)
            return cls.__getattribute__(layer, name)  # type: ignore[call-arg, arg-type]

        return type(cls.__name__, (cls,), {"__getattribute__": read, "__slots__": ()})

    def _note(self, attribute: str) -> None:
        if self.tripped or threading.current_thread() is not self._thread:
            return
        reader = inspect.currentframe()
        for _ in range(2):
            reader = reader and reader.f_back
        if reader and not is_library(reader.f_globals.get("__name__", "")):
            self.tripped = (
                f"in a copy, {reader.f_code.co_qualname} reads {attribute} of the original: "
                "write self.env or self there"
            )

    @contextlib.contextmanager
    def armed(self) -> Iterator[None]:
        """Meanwhile the original's layers belong to subclasses that note what is read."""
        with contextlib.ExitStack() as afterwards:
            for layer in self._layers:
                cls = type(layer)
                with contextlib.suppress(KeyError, TypeError):
                    object.__setattr__(layer, "__class__", self._noting[cls])
                    afterwards.callback(object.__setattr__, layer, "__class__", cls)
            yield


class Watched:
    """Copies that play with the tripwire armed. Making them, which reads the original, is free."""

    def __init__(self, envs: Envs, tripwire: Tripwire) -> None:
        self._envs = envs
        self._tripwire = tripwire

    def reset(self, seed: int, group_size: int = 1) -> Percept:
        with self._tripwire.armed():
            return self._envs.reset(seed, group_size)

    def step(self, action: np.ndarray) -> tuple[Outcome, Percept]:
        with self._tripwire.armed():
            return self._envs.step(action)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)
