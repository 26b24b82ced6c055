"""Keeps a task's parameters at the values of the agent's `env__` settings."""

import contextlib
import dataclasses
import math
from collections.abc import Collection, Iterable, Mapping

from rlnb.adapters.contents import Summary, name_of
from rlnb.adapters.overrides import value_at
from rlnb.adapters.parameters import as_setting
from rlnb.adapters.task import Task
from rlnb.adapters.task_parameters import TaskParameters, Values
from rlnb.envs.spaces import layout
from rlnb.maths.schedules import Linear
from rlnb.parts.common_settings import CommonSettings
from rlnb.records.families import FAMILY

# Python moves a task's parameter, between two calls of the loop. So a schedule goes in stairs.
_STAIRS = 100
_TENSOR_STAIRS = 20  # each costs a trace of the task, which takes as long as thousands of steps
_MOST_SHOWN = 40  # of the task's parameters, on the dashboard


class TaskSettings:
    """Everywhere here, `named` holds settings by the rest of their names, such as "price"."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._parameters = TaskParameters(task)
        self._own: dict[str, object] = {}
        self._version: int | None = None  # of the task, when `_own` was read
        self._applied_to = task.training.version
        self._can_be_listed = True

    def own(self, names: Iterable[str]) -> dict[str, object]:
        """The values that the task has by itself for these settings."""
        return {name: self.all_own().get(name) for name in names}

    def all_own(self) -> dict[str, object]:
        """Each of the task's parameters as a setting, with the task's own value."""
        version = self._task.training.version
        if version != self._version:
            self._own = {FAMILY + name: x.plain for name, x in self._parameters.own().items()}
            self._version = version
        return self._own

    def present(self, settings: CommonSettings, step: int) -> dict[str, object]:
        """Each of the task's parameters as a setting, with the value that it has at this step."""
        named = self._values(settings.members(FAMILY), step)
        return self.all_own() | {FAMILY + name: value for name, value in named.items()}

    def spelt_out(self, settings: CommonSettings) -> CommonSettings:
        """The settings, with those of the task's parameters that are single values too."""
        try:
            own = self.all_own() if self._can_be_listed else {}
        except Exception:  # it cannot be copied or played, which `set` would go on to say
            self._can_be_listed = False
            return settings
        single = [name for name, value in own.items() if not isinstance(value, tuple | None)]
        unnamed = [name for name in single[:_MOST_SHOWN] if name not in settings.kinds()]
        return settings.replace(**self.own(unnamed))

    def for_a_new_agent(self, settings: Mapping[str, object]) -> Task:
        """The task with these settings, which may give it other spaces."""
        named = _named(settings)
        if not named:
            return self._task
        first, _ = self._check(named, list(named))
        return self._task.with_overrides(self._parameters.overrides(first))

    def check(self, settings: CommonSettings, changed: Iterable[str]) -> None:
        """Refuse settings that the task cannot take on while this agent trains in it."""
        names = [name.removeprefix(FAMILY) for name in changed if name.startswith(FAMILY)]
        if names:
            _, task = self._check(settings.members(FAMILY), names)
            _require_same_spaces(self._task, task, names)

    def _check(self, named: Values, names: list[str]) -> tuple[Values, Task]:
        """Try both ends of any schedule. Returns the values at the start, and a task with them."""
        first = self._values(named, 0)
        task = self._parameters.check(first, names)
        last = self._values(named, math.inf)
        if last != first:
            _require_same_spaces(task, self._parameters.check(last, names), names)
        return first, task

    def apply(self, settings: CommonSettings, step: int) -> None:
        """Give every environment of the task the values for this step."""
        task = self._task
        values = self._values(settings.members(FAMILY), step)
        if values != task.overrides.values or self._copy_is_stale():
            task.use_overrides(self._parameters.overrides(values))
        task.reclaim()
        task.lifting.on |= bool(values)  # so that agents with other values share a program
        self._applied_to = task.training.version

    def _copy_is_stale(self) -> bool:
        """A tensor task with settings trains as a copy, which must follow the user's own."""
        task = self._task
        if not task.only_tensors or not task.overrides.values:
            return False
        task.training.look()
        return task.training.version != self._applied_to

    def _values(self, named: Values, step: float) -> Values:
        values = dict(named)
        for name, schedule in named.items():
            if isinstance(schedule, Linear):
                stair = self._stair(schedule)
                start_of_stair = schedule.steps if step >= schedule.steps else step // stair * stair
                value = schedule(int(start_of_stair))
                is_whole = isinstance(self.all_own().get(FAMILY + name), int)  # such as a level
                values[name] = round(value) if is_whole else value
        return values

    def next_move(self, settings: CommonSettings, step: int) -> float:
        """The next step at which a schedule moves one of the task's parameters."""
        moves = [math.inf]
        for schedule in schedules_in(settings):
            if step < schedule.steps:
                stair = self._stair(schedule)
                moves.append(min((step // stair + 1) * stair, schedule.steps))
        return min(moves)

    def _stair(self, schedule: Linear) -> int:
        """The steps for which it holds each value."""
        stairs = _STAIRS if self._task.tensor_env is None else _TENSOR_STAIRS
        return max(1, schedule.steps // stairs)

    def edits(self) -> dict[str, tuple[object, object]]:
        """The old and new values of what the user has assigned by hand since the last call."""
        self._task.reclaim()
        self._task.training.look()
        edits = {}
        for path, (old, new) in self._task.training.take_edits().items():
            if not name_of(path).startswith("_"):
                edits[FAMILY + name_of(path)] = _as_value(old), _as_value(new)
        return dict(sorted(edits.items()))

    def assigned(self, edited: Collection[str]) -> dict[str, object]:
        """The present values of those of the settings that these edits have touched."""
        found = {}
        for name, address in self._task.overrides.places.items():
            setting = FAMILY + name
            if any(_leads_to(x, setting) or _leads_to(setting, x) for x in edited):
                with contextlib.suppress(ValueError):  # no setting could hold it
                    found[setting] = as_setting(value_at(self._task.training.lead, address))
        return found


def schedules_in(settings: CommonSettings) -> list[Linear]:
    """Those that the task's parameters follow."""
    return [value for value in settings.members(FAMILY).values() if isinstance(value, Linear)]


def _named(settings: Mapping[str, object]) -> dict[str, object]:
    return {k.removeprefix(FAMILY): x for k, x in settings.items() if k.startswith(FAMILY)}


def _leads_to(outer: str, inner: str) -> bool:
    return inner == outer or inner.startswith(f"{outer}__")


def _as_value(noted: object) -> object:
    """Of an array or the like, only its kind has been noted."""
    return _Large(noted.kind) if isinstance(noted, Summary) else as_setting(noted)


@dataclasses.dataclass(repr=False)
class _Large:
    kind: str

    def __repr__(self) -> str:
        return f"<{self.kind}>"


def _require_same_spaces(old: Task, new: Task, names: list[str]) -> None:
    same_observations = layout(old.observation_space) == layout(new.observation_space)
    if not same_observations or old.actions.space != new.actions.space:
        raise ValueError(
            f"{FAMILY}{names[0]} changes the task's spaces, from {old.observation_space} and "
            f"{old.actions.space} to {new.observation_space} and {new.actions.space}. An agent is "
            "built for its spaces, so give one value to a new agent."
        )
