"""The changes of one setting that are worth a trial, in the order in which to try them."""

import contextlib
import dataclasses
import enum
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from rlnb.advice.values import other_values
from rlnb.backend.checks import Number
from rlnb.parts.common_settings import CommonSettings
from rlnb.parts.settings import Values
from rlnb.training.presets import complete
from rlnb.training.run import Run, is_built_in

# What `settings=` takes: names, or by name the values to try, with None for the usual ones.
Wanted: TypeAlias = str | Iterable[str] | Mapping[str, Iterable[Any] | None]


class Tier(enum.IntEnum):
    """How soon a candidate is tried. There is seldom time for all of them."""

    SUSPECT = 0  # it takes back a change of the user's, or the user has asked for it
    MAIN = 1  # a long step in a scalar, which compiles nothing
    OTHER = 2  # any other value of a scalar
    COMPILES = 3  # a value of any other setting, which needs a new program
    REMOTE = 4  # more such values


@dataclasses.dataclass(frozen=True, eq=False)
class Candidate:
    setting: str
    value: Any
    tier: Tier
    compiles: bool
    takes_back: bool  # a change of the user's

    @property
    def change(self) -> Values:
        return {self.setting: self.value}


def candidates_for(run: Run, wanted: Wanted | None) -> list[Candidate]:
    """For the settings that are `wanted`, or for all that this agent's learning depends on."""
    given = _checked(run, wanted)
    kinds = run.kinds()
    preset = _preset(run)
    turns: dict[Candidate, int] = {}  # within a tier, each setting has two values in its turn
    for name, values in given.items():
        tried = [getattr(run.settings, name)]
        counts: Counter[Tier] = Counter()
        earlier = [*_earlier_values(run, name, preset[name])]
        if values is None:
            tiers = _usual_values(run, name, preset[name], earlier)
        else:
            tiers = ((Tier.SUSPECT, value) for value in values)
        for tier, value in tiers:
            with contextlib.suppress(ValueError):  # out of range, or at odds with another setting
                value = getattr(run.settings.replace(**{name: value}), name)
                if value not in tried:
                    tried.append(value)
                    compiles = kinds[name] != "scalar"
                    candidate = Candidate(name, value, tier, compiles, value in earlier)
                    turns[candidate] = counts[tier] // 2
                    counts[tier] += 1
    return sorted(turns, key=lambda x: (x.tier, x.compiles, turns[x]))


def _preset(run: Run) -> Values:
    """The settings that a new agent would get on this task."""
    has_own_model = run.own_model is not None
    given = {"budget": run.settings.budget}
    return complete(type(run.agent), run.task, given, has_own_model).to_dict()


def _earlier_values(run: Run, name: str, preset: Any) -> Iterator[Any]:
    yield preset
    for change in reversed(run.timeline.changes):
        yield getattr(change.settings, name)
    for moment in run.timeline.moments[:1]:
        yield getattr(moment.settings, name)


def _usual_values(
    run: Run, name: str, preset: Any, earlier: list[Any]
) -> Iterator[tuple[Tier, Any]]:
    field = run.settings.__dataclass_fields__[name]
    value = getattr(run.settings, name)
    for other in earlier:
        yield Tier.SUSPECT, other

    first, *rest = other_values(value, field.metadata) or [[]]
    if run.kinds()[name] == "scalar":
        is_main = value != preset or not field.metadata["advanced"]
        first_tier, later_tier = Tier.MAIN if is_main else Tier.OTHER, Tier.OTHER
    else:
        is_number = isinstance(field.metadata["check"], Number)
        first_tier, later_tier = Tier.COMPILES if is_number else Tier.REMOTE, Tier.REMOTE
    for other in first:
        yield first_tier, other
    yield max(first_tier, Tier.OTHER), field.default  # as a preset may not suit this run
    for group in rest:
        for other in group:
            yield later_tier, other


def _why_not(run: Run, name: str) -> str | None:
    """Why this setting is never changed, if it is not."""
    facts = run.settings.__dataclass_fields__[name].metadata
    if facts["role"] == "task":
        return "it defines the problem, and a change of it would change the score"
    is_about_learning = facts["role"] in ("learning", "layers") and facts["kind"] != "host"
    if not (is_about_learning and facts["tunable"]):
        return "it is not a choice about how the agent learns"
    return None


def _checked(run: Run, wanted: Wanted | None) -> dict[str, Sequence[Any] | None]:
    """By the name of each setting to change: the user's values for it, or None."""
    settings = run.settings
    if wanted is None:
        return dict.fromkeys(_usual_names(run))
    if isinstance(wanted, str):
        wanted = [wanted]
    if not isinstance(wanted, Iterable):
        raise TypeError(
            "settings must be a list of names, or a dict of the values to try, such as "
            f"{{'gamma': [0.9, 0.999]}}; got {wanted!r}."
        )
    asked = dict(wanted) if isinstance(wanted, Mapping) else dict.fromkeys(wanted)
    given: dict[str, Sequence[Any] | None] = {}
    for name, values in asked.items():
        if not isinstance(name, str):
            raise TypeError(f"settings takes the names of settings; got {name!r}.")
        if name not in settings.kinds():
            with contextlib.suppress(ValueError):
                settings.checked({name: None})  # for a misspelt name, this suggests the nearest
            raise TypeError(f"advise cannot change {name!r}: agent.config lists those that it can.")
        if reason := _why_not(run, name):
            raise ValueError(f"advise does not change {name}: {reason}.")
        given[name] = None if values is None else _checked_values(run, name, values)
    return given


def _checked_values(run: Run, name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"Give the values to try as a list: {{{name!r}: [{values!r}]}}.")
    values = list(values)
    for value in values:
        run.settings.replace(**{name: value})  # which raises, with the cause
    return values


def _usual_names(run: Run) -> list[str]:
    """A user's own, which no preset has tuned; every agent's; those that explore; and the rest."""
    names = []
    for name, field in run.settings.__dataclass_fields__.items():
        in_use = field.metadata["in_use"]
        if not _why_not(run, name) and (in_use is None or in_use(run.settings)):
            names.append(name)
    built_in: Any = next(cls for cls in type(run.agent).__mro__ if is_built_in(cls))
    telling = CommonSettings.kinds() | run.settings.declared_with("explores")
    return sorted(names, key=lambda name: (name in built_in.Settings.kinds(), name not in telling))
