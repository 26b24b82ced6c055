"""What evaluation needs of a batch of environments beyond `Envs`. Nothing here loads TensorFlow."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

Options = Mapping[str, Any]  # for one episode's `reset(options=)`
Listener = Callable[[Sequence[Mapping[str, Any]]], None]


class Tap:
    """Gives a batch's episodes their options, and hears the `info` of their steps.

    `listener` is given each environment's `info` after a step, and before any reset can change it.
    `shown` is the environment that `render` draws. With `one_episode`, only each environment's
    first episode after a `reset` counts, so it need not be stepped any further.
    """

    def __init__(
        self,
        options: Sequence[Options] = (),
        listener: Listener | None = None,
        shown: int = 0,
        one_episode: bool = False,
    ) -> None:
        self.listener = listener
        self.shown = shown
        self.one_episode = one_episode
        self._options = options
        self._handed_out = 0
        self._read: set[str] = set()

    def next_reset(self) -> dict[str, Any]:
        """The keywords for the `reset` that starts the next episode."""
        if self._handed_out == len(self._options):
            return {}
        options = copy.deepcopy(dict(self._options[self._handed_out]))  # a task may change them
        self._handed_out += 1
        return {"options": _Noting(options, self._read)} if options else {}

    def require_options_read(self, task: str) -> None:
        """Every `reset` accepts options, so only playing shows whether a task heeds them."""
        names = dict.fromkeys(name for options in self._options for name in options)
        if unread := [name for name in names if name not in self._read]:
            raise ValueError(
                f"{task} never read the options {unread}, so they changed nothing. Check the "
                "spelling, and that its reset(*, seed=None, options=None) uses them."
            )


class _Noting(dict[str, Any]):
    """A dict that adds each key that is read to a set."""

    def __init__(self, options: Options, read: set[str]) -> None:
        super().__init__(options)
        self._read = read

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self._read.add(key)
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self._read.add(key)
        return super().get(key, default)

    def pop(self, key: str, *default: Any) -> Any:
        self._read.add(key)
        return super().pop(key, *default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        self._read.add(key)
        return super().setdefault(key, default)

    def __iter__(self) -> Iterator[str]:
        # With this defined, Python's own `**options`, `dict(options)` and `|` read key by key.
        return super().__iter__()

    def items(self) -> Any:
        self._read.update(self)
        return super().items()

    def values(self) -> Any:
        self._read.update(self)
        return super().values()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a plain dict. What is read of it cannot be told, so all of it counts."""
        return dict, (list(self.items()),)
