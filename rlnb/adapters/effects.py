"""In a worker process, catches what an environment does beyond its own objects.

What it prints and warns of is handed back, to come out where it would have. Anything else, such
as writing a file or logging, is stopped before it happens, so that the environment can do it at
home: in the process that it came from. Nothing here loads TensorFlow.
"""

import contextlib
import functools
import io
import logging
import os
import random
import sys
import warnings
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

_FRAMEWORKS = {"tensorflow", "keras", "torch", "jax"}  # which are large, and use all cores already
STAY_AT_HOME = {*_FRAMEWORKS, "matplotlib", "pygame", "IPython"}  # those draw where they run
# Python's audit events: https://docs.python.org/3/library/audit_events.html
_ACTS = "os.", "socket.", "subprocess.", "sqlite3.", "mmap.", "_thread.", "builtins.input", "pdb."
_ONLY_LOOKS = "os.listdir", "os.scandir", "os.walk"
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT


class MustStay(BaseException):
    """Says why a task cannot be stepped in another process. A task's own `except` lets it pass."""


class Conditions(NamedTuple):
    """What a process has been set to, which the same code may read."""

    folder: str
    path: list[str]
    variables: dict[str, str]
    float_errors: Any
    log_level: int  # the lowest that any logger heeds

    @classmethod
    def here(cls) -> Self:
        loggers = [logging.root, *logging.root.manager.loggerDict.values()]
        ours = [x for x in loggers if isinstance(x, logging.Logger)]
        level = min(logger.getEffectiveLevel() for logger in ours)
        return cls(os.getcwd(), list(sys.path), dict(os.environ), np.geterr(), level)

    def adopt(self) -> None:
        os.chdir(self.folder)
        sys.path[:] = self.path
        os.environ.clear()
        os.environ.update(self.variables)
        np.seterr(**self.float_errors)
        logging.root.setLevel(self.log_level)


class Output(NamedTuple):
    """What some environments have printed and warned of."""

    printed: io.StringIO
    errors: io.StringIO
    warned: list[tuple[str, type[Warning], str, int]]

    def pass_on(self, warned_already: dict[Any, Any]) -> None:
        """At home. With `warned_already`, Python shows a warning only once, as it would have."""
        for text, stream in (self.printed, sys.stdout), (self.errors, sys.stderr):
            if text.getvalue():
                stream.write(text.getvalue())
        for warning in self.warned:
            warnings.warn_explicit(*warning, registry=warned_already)


class Guard(logging.Handler):
    """A process has one, from `guard()`. As a handler, it hears whatever is logged."""

    def __init__(self) -> None:
        super().__init__()
        self.users_modules: Collection[str] = ()
        self._is_on = False
        self._stopped: str | None = None  # kept, in case the task swallows the exception
        sys.dont_write_bytecode = True
        sys.addaudithook(self._audit)
        logging.root.addHandler(self)

    @contextlib.contextmanager
    def on(self) -> Iterator[Output]:
        """Raises `MustStay` if the block does anything that it ought to do at home."""
        output, before = Output(io.StringIO(), io.StringIO(), []), _global_generators()
        with (
            contextlib.redirect_stdout(output.printed),
            contextlib.redirect_stderr(output.errors),
            warnings.catch_warnings(record=True, action="always") as caught,
        ):
            self._is_on, self._stopped = True, None
            try:
                yield output
            finally:
                self._is_on = False
        if self._stopped:
            raise MustStay(self._stopped)
        if _global_generators() != before:
            raise MustStay("it draws from a global generator, and not from self.np_random")
        output.warned.extend((str(x.message), x.category, x.filename, x.lineno) for x in caught)

    def stop(self, reason: str) -> NoReturn:
        self._stopped = reason
        raise MustStay(reason)

    def emit(self, record: logging.LogRecord) -> None:
        if self._is_on:
            self.stop("it logs")

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "import":
            name = arguments[0]
            if name.partition(".")[0] in _FRAMEWORKS or name in self.users_modules:
                self.stop(f"it imports {name}")
        elif not self._is_on:
            return
        elif event == "open" and arguments[2] & _WRITES:
            self.stop("it writes to a file")
        elif event.startswith(_ACTS) and event not in _ONLY_LOOKS:
            self.stop(f"it calls {event}")


@functools.cache
def guard() -> Guard:
    """Only for a worker, as Python cannot take an audit hook out again."""
    return Guard()


class Absent:
    """Stands for a module, or a function of one, that stays at home."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> NoReturn:
        if attribute.startswith("__"):  # Python's own questions
            raise AttributeError(attribute)
        self()

    def __call__(self, *_: object, **__: object) -> NoReturn:
        guard().stop(f"it uses {self._name}")


def _global_generators() -> object:
    _, words, *rest = np.random.get_state()  # noqa: NPY002
    return random.getstate(), np.asarray(words).tobytes(), rest
