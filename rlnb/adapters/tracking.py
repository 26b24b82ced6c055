"""Notices what a user changes in their environment, and makes the same change in its copies.

An environment also changes itself as it is stepped. The two are told apart by when they happen:
its contents are noted whenever it passes from the agent's hands to the user's, and back.
"""

import copy
import time
import types
from collections.abc import Callable, Collection, Hashable, Iterable

import gymnasium as gym

from rlnb.adapters.array_views import shared_views
from rlnb.adapters.contents import (
    Contents,
    Item,
    Path,
    contents,
    differences,
    digest,
    is_under,
    parts_in,
    values_of,
)
from rlnb.adapters.copying import held_by
from rlnb.adapters.movement import Movement

_SHARE = 0.05  # of the time may go to looking for changes that are made during training
Play = Callable[[], Movement[Path] | None]  # plays a copy, if there can be one


class Changes:
    """Follows one environment. `version` counts the times that the user has changed it.

    Its *state* is what has changed while the agent had it, and the rest are its *parameters*.
    `episode` has the paths that a reset is known to change.
    """

    def __init__(self, env: object, episode: Collection[Path] = ()) -> None:
        self.env = env
        self.version = 0
        self.edited: set[Path] = set()  # the parameters that the user has ever changed
        self._last = contents(env)
        self._state: set[Path] = set()
        self.episode = set(episode)
        self._lasting: set[Path] = set()  # the state that a reset is known to leave
        self._pending: set[Path] = set()  # changed by the user, and not passed on yet
        self._edits: Contents = {}  # what those parameters held, until it is asked for
        self._next_look = 0.0

    def _since_last(self) -> tuple[set[Path], Contents]:
        """The paths that have changed, and the contents before."""
        started = time.perf_counter()
        before, self._last = self._last, contents(self.env)
        self._next_look = started + (time.perf_counter() - started) / _SHARE
        return differences(before, self._last), before

    def were_ours(self) -> None:
        """Whatever has changed since the last look, the agent's own steps have changed."""
        changed, before = self._since_last()
        self._note_state(changed, before)

    def were_the_users(self) -> None:
        """Whatever has changed since the last look, the user has changed."""
        changed, before = self._since_last()
        self._add_pending(changed, before)
        self.edited |= {path for path in changed if not is_under(path, self._state)}

    def were_settings(self) -> None:
        """Whatever has changed since the last look, a setting has changed in every copy."""
        self._since_last()

    def take_edits(self) -> dict[Path, tuple[Hashable, Hashable]]:
        """The old and the new value of each parameter that the user has changed since last time."""
        edits, self._edits = self._edits, {}
        changed = {path for path, old in edits.items() if old != self._last.get(path)}
        return {path: (edits[path], self._last.get(path)) for path in _outermost(changed)}

    @property
    def look_is_due(self) -> bool:
        return time.perf_counter() >= self._next_look

    def were_anyones(self, copies: Iterable[object], play: Play) -> None:
        """Training has run on another thread, so either may have changed it.

        A change is taken as the user's unless the environment is seen to make such changes itself:
        in one of the `copies` that train beside it, or in the one that `play` plays.
        """
        changed, before = self._since_last()
        unexplained = {path for path in changed if not is_under(path, self._state)}
        if not unexplained:
            return
        if (movement := play()) is None:
            self._note_state(unexplained, before)
            return
        self.episode |= movement.in_resets
        self._note_state(movement.in_steps | movement.in_resets, before)
        for theirs in map(contents, copies):
            untouched = {path for path in unexplained if theirs.get(path) == before.get(path)}
            as_ours = {path for path in unexplained if theirs.get(path) == self._last.get(path)}
            self._note_state(unexplained - untouched - as_ours, before)
        self._add_pending({path for path in unexplained if not is_under(path, self._state)}, before)

    def _note_state(self, changed: set[Path], before: Contents) -> None:
        self._state |= changed
        for path in changed:
            # A dict that gains or loses keys, such as one of visits, is state as a whole.
            comes_or_goes = path not in before or path not in self._last
            if path and isinstance(path[-1], Item) and comes_or_goes:
                self._state.add(path[:-1])

    def _add_pending(self, changed: set[Path], before: Contents) -> None:
        for path in changed:
            if not is_under(path, self._state):
                self._edits.setdefault(path, before.get(path))
        self._pending |= changed
        self.version += bool(changed)

    @property
    def state(self) -> set[Path]:
        return set(self._state)

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    def disturb_the_episode(self, play: Play | None = None) -> bool:
        """Whether the user's changes touch the episode in progress, as stepping it does.

        With no way to `play` a copy and see, any change to the state is taken to do so.
        """
        state = {path for path in self._pending if is_under(path, self._state)}
        if play is None:
            return bool(state)
        unknown = {path for path in state - self._lasting if not is_under(path, self.episode)}
        if unknown and (movement := play()):
            self.episode |= movement.in_resets
        self._lasting |= unknown
        return any(is_under(path, self.episode) for path in state)

    def pass_on(self, copies: Iterable[object]) -> bool:
        """Make the user's changes in the copies. False if they must be copied again instead."""
        paths, self._pending = _outermost(self._pending), set()
        ours = values_of(self.env) if paths else {}
        return not paths or all(_write(ours, values_of(x), paths) for x in copies)


def _outermost(paths: set[Path]) -> set[Path]:
    return {path for path in paths if not path or not is_under(path[:-1], paths)}


def _write(ours: dict[Path, object], theirs: dict[Path, object], paths: set[Path]) -> bool:
    """Give a copy our values at these paths. False if that cannot be done faithfully."""
    memo: dict[int, object] = {}  # so that what is one object here is one object there
    linked = {id(x) for view in shared_views(theirs.values()) for x in (view, view.base)}
    for path in paths:
        holder = path[:-1]
        if not path or holder not in theirs or holder not in ours:
            return False
        value = ours.get(path)
        if theirs.get(path) is value or digest(theirs.get(path)) == digest(value):
            continue
        if _paths_to(ours[holder], ours) != _paths_to(theirs[holder], theirs):
            return False  # as with `self.current = self.levels[k]`, where each copy has its own k
        if id(theirs.get(path)) in linked:
            return False  # a new array would be parted from its base or its views
        parts = parts_in(theirs[holder])
        if parts is None or _may_refer_to_the_original(value):
            return False
        key = path[-1].key if isinstance(path[-1], Item) else path[-1]
        if path not in ours:
            del parts[key]
            continue
        try:
            parts[key] = copy.deepcopy(value, memo)
        except Exception:  # a new copy of the whole will say what cannot be copied
            return False
    return True


def _paths_to(container: object, values: dict[Path, object]) -> set[Path]:
    return {path for path, value in values.items() if value is container}


def _may_refer_to_the_original(value: object) -> bool:
    """A deep copy shares functions, and so whatever they read."""
    kinds = types.FunctionType, gym.Env, gym.vector.VectorEnv
    return any(isinstance(x, kinds) for x in held_by(value).values())
