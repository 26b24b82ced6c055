"""Keeps a task's parameters at the values of the agent's `env__` settings."""

import contextlib
import math
from collections.abc import Iterable, Mapping

from rlnb.adapters.contents import Summary, name_of
from rlnb.adapters.overrides import Overrides, holds, value_at
from rlnb.adapters.parameters import as_setting
from rlnb.adapters.task import Task
from rlnb.adapters.task_parameters import TaskParameters
from rlnb.envs.spaces import layout
from rlnb.maths.schedules import Linear
from rlnb.parts.common_settings import CommonSettings

FAMILY = "env__"
# Python moves a task's parameter, between two calls of the loop. So a schedule goes in stairs.
_STAIRS = 100


class TaskSettings:
    """Everywhere here, `named` holds settings by the rest of their names, such as "price"."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._parameters = TaskParameters(task)
        self._whole: dict[str, bool] = {}

    def own(self, names: Iterable[str] | None = None) -> dict[str, object]:
        """The task's own values, as settings: of all its parameters, or of these."""
        found = {FAMILY + name: x.plain for name, x in self._parameters.own().items()}
        return found if names is None else {name: found.get(name) for name in names}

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

    def _check(self, named: Mapping[str, object], names: list[str]) -> tuple[dict[str, object], Task]:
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
        if values != task.overrides.values:
            task.use_overrides(self._parameters.overrides(values))
        elif task.training.lead is not None:
            if Overrides.noted_in(task.training.lead) is not task.overrides:
                task.use_overrides(task.overrides)  # another agent has used the same object

    def _values(self, named: Mapping[str, object], step: float) -> dict[str, object]:
        values = dict(named)
        for name, schedule in named.items():
            if isinstance(schedule, Linear):
                stair = _stair(schedule)
                value = schedule(schedule.steps if step >= schedule.steps else step // stair * stair)
                values[name] = round(value) if self._is_whole(name) else value
        return values

    def _is_whole(self, name: str) -> bool:
        """Whether the task has a whole number there, such as a level, which a schedule rounds."""
        if name not in self._whole:
            self._whole[name] = isinstance(self.own([FAMILY + name])[FAMILY + name], int)
        return self._whole[name]

    def edits(self) -> tuple[dict[str, object], dict[str, tuple[object, object]]]:
        """What the user has assigned by hand since the last call.

        That is the new values of the settings, and the old and new values of anything else.
        """
        task = self._task
        task.training.look()
        edits = task.training.take_edits()
        settings: dict[str, object] = {}
        lead, overrides = task.training.lead, task.overrides
        if edits and Overrides.noted_in(lead) is overrides:
            for name, address in overrides.places.items():
                assignment = overrides.assignments.get(address)
                if assignment and not holds(lead, address, assignment.new):
                    with contextlib.suppress(ValueError):  # no setting could hold it
                        settings[FAMILY + name] = as_setting(value_at(lead, address))
        others = {
            FAMILY + name_of(path): (_in_a_row(old), _in_a_row(new))
            for path, (old, new) in edits.items()
            if not name_of(path).startswith("_")
        }
        return settings, {name: x for name, x in sorted(others.items()) if name not in settings}


def next_move(settings: CommonSettings, step: int) -> float:
    """The next step at which a schedule moves one of the task's parameters."""
    moves = [math.inf]
    for schedule in settings.members(FAMILY).values():
        if isinstance(schedule, Linear) and step < schedule.steps:
            stair = _stair(schedule)
            moves.append(min((step // stair + 1) * stair, schedule.steps))
    return min(moves)


def _stair(schedule: Linear) -> int:
    return max(1, schedule.steps // _STAIRS)


def _named(settings: Mapping[str, object]) -> dict[str, object]:
    return {k.removeprefix(FAMILY): x for k, x in settings.items() if k.startswith(FAMILY)}


def _in_a_row(value: object) -> object:
    return f"a {value.kind}" if isinstance(value, Summary) else as_setting(value)


def _require_same_spaces(old: Task, new: Task, names: list[str]) -> None:
    same_observations = layout(old.observation_space) == layout(new.observation_space)
    if not same_observations or old.actions.space != new.actions.space:
        raise ValueError(
            f"{FAMILY}{names[0]} changes the task's spaces, from {old.observation_space} and "
            f"{old.actions.space} to {new.observation_space} and {new.actions.space}. An agent is "
            "built for its spaces, so give one value to a new agent."
        )
