"""Finds what follows from a parameter, by running the task's constructor with it and without it.

CartPole's constructor works out `total_mass` from `masspole`, so assigning `masspole` alone would
change half of the task. Whatever differs between the two new objects has to be assigned as well.
"""

import copy
import dataclasses
from collections.abc import Collection, Mapping
from typing import NamedTuple

import gymnasium as gym

from rlnb.adapters.constructors import (
    aliases_for,
    arguments_of,
    build,
    renamed_arguments,
    unkept_arguments,
)
from rlnb.adapters.contents import (
    NOTES,
    Path,
    Step,
    contents,
    differences,
    is_under,
    name_of,
    parts_in,
)
from rlnb.adapters.copying import held_by
from rlnb.adapters.overrides import Assignment
from rlnb.adapters.places import Special, Unusable, copy_with, inside, is_named_tuple, read
from rlnb.backend.code import attributes_of, is_library, module_of

_INNER: Step = "env"  # from a wrapper to what it wraps
_SPACES = "observation_space", "action_space"
# Gymnasium notes in these how an environment was made. They are no part of what it does.
_RECORDS: set[Path] = {("spec",), ("render_mode",), ("_saved_kwargs",), ("_ezpickle_kwargs",)}


class CannotFollow(ValueError):
    """The constructor works something out from a value, and what it would now be is unknown."""


@dataclasses.dataclass
class Consequences:
    """What some new values come to, by paths from the object that they were asked of."""

    assignments: dict[Path, Assignment] = dataclasses.field(default_factory=dict)
    shared: set[Path] = dataclasses.field(default_factory=set)  # came from outside the object
    derived: bool = False  # whether a constructor works anything out from the values
    complete: bool = True  # whether every constructor ran again, and made just what was there
    doubt: str = ""  # why a constructor may have worked out something that was not found

    def include(self, step: Step, inner: "Consequences") -> None:
        self.assignments |= {(step, *path): x for path, x in inner.assignments.items()}
        self.shared |= {(step, *path) for path in inner.shared}
        self.derived |= inner.derived
        self.complete &= inner.complete
        self.doubt = self.doubt or inner.doubt


def consequences(
    holder: object, values: Mapping[Path, object], state: Collection[Path]
) -> Consequences:
    """`state` is what the holder changes by itself, which a new one is not expected to match."""
    found = Consequences()
    changed = changed_parts(holder, values, state, found)

    built = None
    if _may_derive(holder, found):
        built = rebuilt(holder, changed, state)
        if built is None:
            found.complete = False
            if _holds_more(holder, changed, state):
                found.doubt = _cannot_run_again(holder, _lost_arguments(holder, state))
        else:
            _add_derived(found, holder, built, changed, state)

    for step in changed.keys() - {_INNER}:
        path = (step,)
        is_made_here = built and read(built.as_it_is, path) is not read(built.again, path)
        if not is_made_here or step in arguments_of(holder):
            behind = [path for path in found.assignments if path[0] == step]
            found.shared |= {path[:n] for path in behind for n in range(1, len(path))}
    return found


def changed_parts(
    holder: object, values: Mapping[Path, object], state: Collection[Path], found: Consequences
) -> dict[Step, object]:
    """What the holder is to hold in place of some of its parts. This adds to `found`."""
    changed: dict[Step, object] = {}
    for step in dict.fromkeys(path[0] for path in values):
        own = read(holder, (step,))
        if (step,) in values:
            changed[step] = values[step,]
            if own is not Special.ABSENT:  # or else only the constructor knows of it
                found.assignments[step,] = Assignment(own, changed[step])
            continue
        inner = consequences(own, inside(step, values), inside(step, dict.fromkeys(state)))
        found.include(step, inner)
        changed[step] = copy_with(own, {path: x.new for path, x in inner.assignments.items()})
    return changed


def _may_derive(holder: object, found: Consequences) -> bool:
    """A dict or a list works nothing out. Nor does Gymnasium's wrapper, but from the spaces."""
    if is_named_tuple(holder):
        return False
    if not is_library(module_of(holder)):
        return True
    if isinstance(holder, gym.Wrapper):
        paths = found.assignments
        return not paths or any(path[0] != _INNER or path[-1] in _SPACES for path in paths)
    return module_of(holder) not in ("builtins", "types", "collections", "argparse")


class Rebuilt(NamedTuple):
    """New objects: two as the holder is, which show what is left to chance, and a changed one."""

    as_it_is: object
    again: object
    changed: object
    is_sure: bool  # that the constructor saw the changes wherever it used those values
    aliases: dict[str, str]  # these two say how they were built
    lean: bool


def rebuilt(
    holder: object, changed: Mapping[Step, object], state: Collection[Path]
) -> Rebuilt | None:
    """None if the holder cannot be made again, or looked into. The changes may raise an error."""
    if parts_in(holder) is None:
        return None
    lean = _builds_lean(holder, state)
    values = {str(step): value for step, value in changed.items()}
    renamed = {k: x for k, x in _renamed(holder, state).items() if k not in values}
    try:
        build(holder, {}, renamed, lean)
    except Exception:  # it takes something that it does not keep
        return None
    aliases = aliases_for(holder, values, renamed, lean)
    as_it_is, again = (build(holder, {}, aliases, lean).new for _ in range(2))
    new, bypassed = build(holder, values, aliases, lean)
    return Rebuilt(as_it_is, again, new, not bypassed, aliases, lean)


def _renamed(holder: object, state: Collection[Path]) -> dict[str, str]:
    """State, such as a stock, no longer has the value that its argument had."""
    return {k: x for k, x in renamed_arguments(holder).items() if not is_under((x,), state)}


def _lost_arguments(holder: object, state: Collection[Path]) -> list[str]:
    renamed = _renamed(holder, state)
    return [name for name in unkept_arguments(holder) if name not in renamed]


def _holds_more(holder: object, changed: Collection[Step], state: Collection[Path]) -> bool:
    """Whether it has an attribute that its constructor could have worked out from those changed."""
    given = arguments_of(holder) if dataclasses.is_dataclass(holder) else ()
    others = attributes_of(holder).keys() - {*changed, *given, *NOTES}
    return bool(_unexplained({(name,) for name in others}, state))


def _cannot_run_again(holder: object, lost: list[str]) -> str:
    name = type(holder).__name__
    why = f"{name}.__init__ may work something out from it, and cannot be run again to find that"
    if not lost:
        return f"{why}. Make the environment with that value"
    return f"{why}, as it does not keep its argument {lost[0]}. Keep that as self.{lost[0]}"


def _only_keeps(holder: object, built: Rebuilt, changed: Collection[Step]) -> bool:
    """Whether the constructor does nothing with these values but keep them."""
    try:
        build(holder, {str(step): Unusable() for step in changed}, built.aliases, built.lean)
    except Exception:
        return False
    return True


def _builds_lean(holder: object, state: Collection[Path]) -> bool:
    """Whether the lean arguments are others, and are enough to make the object as it is."""
    lean, full = arguments_of(holder, lean=True), arguments_of(holder)
    if all(lean[name] is full[name] for name in full):
        return False
    try:
        new = build(holder, {}, {}, lean=True).new
    except Exception:
        return False
    return not _unexplained(differences(contents(new), contents(holder)), state)


def _add_derived(
    found: Consequences,
    holder: object,
    built: Rebuilt,
    changed: Mapping[Step, object],
    state: Collection[Path],
) -> None:
    before, after = built.as_it_is, built.changed
    old, again, new, present = map(contents, (before, built.again, after, holder))
    by_chance = differences(old, again)
    named = {(step,) for step in changed}
    unknown = _unexplained(differences(old, present), {*state, *by_chance})
    differing = _outermost(differences(old, new), but={*named, *by_chance, *_RECORDS})
    # The episode in progress is left as it is. The next reset has to bring the change in.
    derived = {path for path in differing if not is_under(path, state)}

    is_only_an_argument = any(read(holder, path) is Special.ABSENT for path in named)
    doubtful = unknown if is_only_an_argument else _overlapping(derived, unknown)
    if doubtful:
        raise CannotFollow(
            f"{type(holder).__name__}.__init__ works things out from it, and running that again "
            f"does not give the {name_of(min(doubtful, key=str))} that the task has now. "
            "An assignment by hand may have left that behind"
        )
    # Comparing shows nothing of what is drawn at random, or is made from a guessed argument.
    drawn = _unexplained(by_chance, state)
    lost = _lost_arguments(holder, state) if unknown else []
    if (drawn or lost) and not _only_keeps(holder, built, changed):
        found.doubt = _draws(holder, drawn) if drawn else _cannot_run_again(holder, lost)
    for path in derived:
        own, value = _detached(before, path), _detached(after, path)
        found.assignments[path] = Assignment(own, value)
    found.derived |= bool(derived)
    found.complete &= built.is_sure
    found.complete &= not by_chance and not unknown and derived == differing
    found.complete &= bool(derived) or not is_only_an_argument


def _draws(holder: object, drawn: set[Path]) -> str:
    return (
        f"{type(holder).__name__}.__init__ uses it, and gives another "
        f"{name_of(min(drawn, key=str))} each time, so what follows from it cannot be found. "
        "Seed what it draws from, or draw in reset()"
    )


def _unexplained(paths: set[Path], state: Collection[Path]) -> set[Path]:
    """Those differences between an object and a new one that using or copying it does not make."""
    return _outermost(paths, but={*state, *_RECORDS, *((name,) for name in (_INNER, *_SPACES))})


def _outermost(paths: set[Path], but: Collection[Path]) -> set[Path]:
    paths = {path for path in paths if path and not is_under(path, but)}
    return {path for path in paths if not is_under(path[:-1], paths)}


def _overlapping(paths: set[Path], others: set[Path]) -> set[Path]:
    return {x for x in paths if is_under(x, others)} | {x for x in others if is_under(x, paths)}


def _detached(built: object, path: Path) -> object:
    """A value of a newly built object, in a form that any other environment can be given."""
    value = copy.deepcopy(read(built, path), {id(built): Special.THE_ENV})
    if id(built) in held_by(value):
        raise CannotFollow(
            f"{type(built).__name__}.__init__ makes the function {name_of(path)} from it"
        )
    return value
