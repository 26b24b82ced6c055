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
_SHARE = 0.02  # of the time may go to snapshots
_AT_ONCE = 0.5  # the seconds that snapshots may take in a burst
_MOST = 100  # snapshots
_BLOCK = 2**16  # bytes
_ZEROS = bytes(_BLOCK)

Arrays = dict[str, Any]  # by path: variables, NumPy arrays, or the columns of a file
Snapshot = tuple[dict[str, Any], Arrays]  # a header of plain data, and the arrays


class Blocks(NamedTuple):
    """An array's bytes, in pieces.

    Most of a replay memory stays the same between two snapshots, which then share those pieces.
    """

    pieces: list[bytes]
    dtype: np.dtype
    shape: tuple[int, ...]

    @classmethod
    def of(cls, array: np.ndarray, earlier: "Blocks | None") -> Self:
        data = array.reshape(-1).view(np.uint8)
        earlier_pieces = dict(enumerate(earlier.pieces if earlier else ()))
        pieces = []
        for number, start in enumerate(range(0, len(data), _BLOCK)):
            piece = data[start : start + _BLOCK].tobytes()
            if piece == earlier_pieces.get(number):
                piece = earlier_pieces[number]
            elif piece == _ZEROS:
                piece = _ZEROS
            pieces.append(piece)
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
    changes: int  # how many changes of settings had been made by then
    obstacle: str  # why training cannot be replayed from here, if it cannot
    reach: int  # the step up to which nothing but training and changes of settings followed
    follows_on: bool  # whether a replay of the snapshot before would lead here


class Change(NamedTuple):
    """From this step on, the agent had these settings."""

    step: int
    settings: CommonSettings
    noted: bool  # whether the history has a row for it


class Timeline:
    """A run's snapshots and its changes of settings, and when to take the next snapshot.

    That depends on the clock, but no result does. To *replay* a snapshot is to train on from it.
    """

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
        """Whether a snapshot is needed, and there is time to spare for one."""
        now = time.perf_counter()
        self._credit = min(self._credit + _SHARE * (now - self._credited), _AT_ONCE)
        self._credited = now
        is_needed = not self.unbroken or self._trained > self._interval
        return is_needed and self._credit > 0

    def add(self, moment: Moment, most_bytes: float, seconds: float) -> None:
        """Keep a snapshot that took these seconds, and drop others until all fit."""
        self.moments = [x for x in self.moments if x.step < moment.step] + [moment]
        self.unbroken = True
        self._trained = 0.0
        self._credit -= seconds
        self._interval = max(_SECONDS, seconds / _SHARE)
        while len(self.moments) > _MOST or self.nbytes > most_bytes:
            self._thin_out()

    def went_on(self, step: int, seconds: float) -> None:
        """Note that training has reached this step, after these seconds more."""
        self._trained += seconds
        if self.unbroken:
            self.moments[-1].reach = step

    def branch(self, last: Moment | None = None) -> "Timeline":
        """A copy for a fork, or for an agent that starts again from the snapshot `last`."""
        moments = self.moments
        changes = self.changes
        if last is not None:
            moments = [moment for moment in moments if moment.step < last.step]
            changes = changes[: last.changes]
        new = Timeline(self.origin)
        new.moments = [dataclasses.replace(moment) for moment in moments]
        new.changes = list(changes)
        return new

    @property
    def nbytes(self) -> int:
        """The memory that the snapshots take. What several of them share counts once."""
        shared: dict[int, int] = {}  # bytes, by the object's id
        unshared = 0
        for moment in self.moments:
            for blocks in moment.arrays.values():
                shared |= {id(piece): len(piece) for piece in blocks.pieces}
            if moment.best:
                _, arrays = moment.best
                shared |= {id(array): array.nbytes for array in arrays.values()}
            for task in moment.task, moment.eval_task:
                if task:
                    shared[id(task)] = task.nbytes
            if moment.episodes:
                unshared += moment.episodes.nbytes
        return sum(shared.values()) + unshared

    def _thin_out(self) -> None:
        """Drop the snapshot that leaves the shortest gap: if possible, one that a replay reaches.

        The first and the last stay for as long as there is one between them.
        """
        moments = self.moments

        def harm_of_dropping(i: int) -> tuple[bool, int]:
            gap = moments[i + 1].step - moments[i - 1].step
            return not moments[i].follows_on, gap

        i = min(range(1, len(moments) - 1), key=harm_of_dropping, default=0)
        dropped = moments.pop(i)
        if i > 0 and dropped.follows_on:
            moments[i - 1].reach = dropped.reach
        elif i < len(moments):
            moments[i].follows_on = False
        if not moments:
            self.unbroken = False
