"""What `rewind` works from: snapshots of a run, and the changes of settings between them."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from rlnb.adapters.kept_task import Kept
from rlnb.parts.common_settings import CommonSettings
from rlnb.training.attributes import Attributes
from rlnb.training.loops.base import Episodes
from rlnb.training.owner import Owner

_SECONDS = 0.5  # of training between two snapshots, at the least
_SHARE, _AT_ONCE = 0.02, 0.5  # of the time may go to snapshots, and this many seconds in a burst
_MOST = 100
_BLOCK = 2**16  # bytes
_ZEROS = bytes(_BLOCK)

Arrays = dict[str, Any]  # by path: variables, NumPy arrays, or the columns of a file
Snapshot = tuple[dict[str, Any], Arrays]  # a header of plain data, and the arrays


class Blocks(NamedTuple):
    """An array in pieces. Most of a replay memory is as it was, and shares those with the last."""

    pieces: list[bytes]
    dtype: np.dtype
    shape: tuple[int, ...]

    @classmethod
    def of(cls, array: np.ndarray, earlier: "Blocks | None") -> Self:
        data = array.reshape(-1).view(np.uint8)
        old = dict(enumerate(earlier.pieces if earlier else ()))
        pieces = [data[i : i + _BLOCK].tobytes() for i in range(0, len(data), _BLOCK)]
        pieces = [next(y for y in (old.get(i), _ZEROS, x) if y == x) for i, x in enumerate(pieces)]
        return cls(pieces, array.dtype, array.shape)

    def array(self) -> np.ndarray:
        return np.frombuffer(bytearray().join(self.pieces), self.dtype).reshape(self.shape)


@dataclasses.dataclass
class Moment:
    """A snapshot of an agent that is about to train."""

    step: int
    header: dict[str, Any]
    arrays: dict[str, Blocks]
    episodes: Episodes | None
    settings: CommonSettings
    task: Kept
    eval_task: Kept | None
    attributes: Attributes
    duties_done_at: dict[str, int]
    best: Snapshot | None
    offline: bool
    changes: int  # how many the timeline had
    obstacle: str  # why training cannot be replayed from here, if it cannot
    reach: int  # the step up to which nothing but training and changes of settings followed
    follows_on: bool  # whether a replay of the snapshot before would lead here


class Change(NamedTuple):
    step: int
    settings: CommonSettings
    noted: bool  # in the history


class Timeline:
    """When a snapshot is taken depends on the clock, but no result does."""

    def __init__(self, origin: Callable[[int], Owner] | None = None) -> None:
        self.origin = origin  # trains the agent anew to a step that lies before all snapshots
        self.moments: list[Moment] = []
        self.changes: list[Change] = []
        self.unbroken = False  # whether a replay of the last snapshot would lead to the present
        self.left_as: list[int] | None = None  # a checksum of the agent as the user was handed it
        self._interval = _SECONDS
        self._trained = 0.0  # seconds, since the last snapshot
        self._credit = _AT_ONCE  # the seconds that snapshots may still take
        self._credited = time.perf_counter()

    def is_due(self) -> bool:
        now = time.perf_counter()
        self._credit = min(self._credit + _SHARE * (now - self._credited), _AT_ONCE)
        self._credited = now
        return self._credit > 0 and (not self.unbroken or self._trained > self._interval)

    def add(self, moment: Moment, most_bytes: float, seconds: float) -> None:
        self.moments = [x for x in self.moments if x.step < moment.step] + [moment]
        self.unbroken = True
        self._trained = 0.0
        self._credit -= seconds
        self._interval = max(_SECONDS, seconds / _SHARE)
        while len(self.moments) > _MOST or self.nbytes > most_bytes:
            self._thin_out()

    def went_on(self, step: int, seconds: float) -> None:
        self._trained += seconds
        if self.unbroken:
            self.moments[-1].reach = step

    def branch(self, last: Moment | None = None) -> "Timeline":
        """For a fork, or for an agent that starts again from the snapshot `last`."""
        new = Timeline(self.origin)
        new.moments = [
            dataclasses.replace(x) for x in self.moments if not last or x.step < last.step
        ]
        new.changes = self.changes[: last.changes if last else None]
        return new

    @property
    def nbytes(self) -> int:
        sizes = {id(p): len(p) for x in self.moments for a in x.arrays.values() for p in a.pieces}
        sizes |= {id(a): a.nbytes for x in self.moments if x.best for a in x.best[1].values()}
        sizes |= {id(k): k.nbytes for x in self.moments for k in (x.task, x.eval_task) if k}
        return sum(sizes.values()) + sum(x.episodes.nbytes for x in self.moments if x.episodes)

    def _thin_out(self) -> None:
        """Drop the one that leaves the shortest gap: if possible, one that a replay can reach."""
        moments = self.moments

        def loss(i: int) -> tuple[bool, int]:
            return not moments[i].follows_on, moments[i + 1].step - moments[i - 1].step

        i = min(range(1, len(moments) - 1), key=loss, default=0)
        dropped = moments.pop(i)
        if i and dropped.follows_on:
            moments[i - 1].reach = dropped.reach
        elif i < len(moments):
            moments[i].follows_on = False
        self.unbroken &= bool(moments)
