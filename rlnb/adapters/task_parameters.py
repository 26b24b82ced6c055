"""Turns values for a task's parameters into assignments, and checks that those take effect.

All of it is done on private copies, so a value that is refused has changed nothing.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import NoReturn, cast

from gymnasium.vector import AsyncVectorEnv

from rlnb.adapters import rebuilding
from rlnb.adapters.contents import Path, contents, differences
from rlnb.adapters.copying import can_be_sent, layers
from rlnb.adapters.env_checker import REPEATED, STEPS, random_steps, same_episodes
from rlnb.adapters.movement import play
from rlnb.adapters.overrides import (
    INNERMOST,
    NONE,
    Address,
    Assignment,
    Overrides,
    holds,
    members_of,
    named_layers,
)
from rlnb.adapters.parameters import Parameter, parameters_in, unknown
from rlnb.adapters.places import Special, Unusable, read
from rlnb.adapters.rebuilding import CannotFollow, Consequences
from rlnb.adapters.task import Task
from rlnb.backend.global_rng import seeded
from rlnb.envs.interface import Envs
from rlnb.records.families import FAMILY

Values = Mapping[str, object]  # by names such as "price" and "cfg__level"
_MEND = "Make the environment with that value, and give it to a new agent or to set_env."


class TaskParameters:
    """The parameters of one task. What it plays to learn of them, it plays once."""

    def __init__(self, task: Task) -> None:
        self._task = task

    def own(self) -> dict[str, Parameter]:
        """Each parameter, with the value that the task has for it apart from any setting."""
        with self._specimen() as env:
            return parameters_in(env, self._state)

    def overrides(self, values: Values) -> Overrides:
        """The assignments that give the task these values."""
        if not values:
            return NONE
        with self._specimen() as env:
            return self._overrides(env, values)

    def check(self, values: Values, names: list[str]) -> Task:
        """Refuse the values, unless those with these names take effect. Returns such a task."""
        overrides = self.overrides(values)
        for name in names:
            self._check_read(name, values[name])
        changed = self._check_kept(overrides)
        self._check_as_built(overrides)
        self._check_twin(overrides)
        self._check_vector(overrides)
        return changed

    # ---- From values to assignments ----

    @contextlib.contextmanager
    def _specimen(self) -> Iterator[object]:
        """A new environment of the task, with no setting applied."""
        with self._task.spare_env() as env:
            Overrides.noted_in(env).take_back(env)
            yield members_of(env)[0]

    @functools.cached_property
    def _state(self) -> set[Path]:
        """What the task changes by itself."""
        training = self._task.training
        with self._specimen() as env:
            return self._play(env) | training.episode

    def _by_path(self, env: object, values: Values) -> dict[Path, object]:
        parameters = parameters_in(env, self._state)
        for name in values.keys() - parameters.keys():
            if name in parameters_in(env):
                self._refuse([name], "the task sets it by itself as it is played", mend="")
            raise unknown(self._task.name, name, parameters)
        return {parameters[k].path: parameters[k].converted(k, x) for k, x in values.items()}

    def _consequences(self, env: object, values: Values) -> Consequences:
        by_path = self._by_path(env, values)
        try:
            return rebuilding.consequences(env, by_path, self._state)
        except CannotFollow as error:
            self._refuse(list(values), str(error))
        except Exception as error:
            raise self._rejected(values, error) from error

    def _overrides(self, env: object, values: Values) -> Overrides:
        found = self._consequences(env, values)
        paths = dict(zip(values, self._by_path(env, values), strict=True))
        return Overrides(
            values=dict(values),
            places={name: _address(env, path) for name, path in paths.items()},
            assignments={_address(env, path): x for path, x in found.assignments.items()},
            shared=frozenset(_address(env, path) for path in found.shared),
        )

    # ---- Whether they take effect ----

    def _check_read(self, name: str, value: object) -> None:
        """A new value must be read, and all that a constructor works out from it must be known."""
        with self._specimen() as env:
            parameter = parameters_in(env)[name]
            found = self._consequences(env, {name: value})
            if value == parameter.plain and type(value) in (int, float):
                self._check_up_to_date(env, name, parameter)
        if value == parameter.plain:
            return
        if not (found.derived or found.complete or self._is_read(parameter.path)):
            self._refuse([name], "it is read when the task is made, and not when it is played")
        if found.doubt:
            self._refuse([name], found.doubt, mend="")

    def _check_up_to_date(self, env: object, name: str, parameter: Parameter) -> None:
        """A value that was assigned by hand may have left what follows from it behind."""
        another = {parameter.path: cast(float, parameter.plain) + 1}
        try:
            rebuilding.consequences(env, another, self._state)
        except CannotFollow as error:
            self._refuse([name], str(error))
        except Exception:  # the constructor does not take that other value
            return

    def _is_read(self, path: Path) -> bool:
        with self._specimen() as env:
            self._play(env)  # in case it is read only once, for the first episode
            if read(env, path) is Special.ABSENT:
                return False
            address = _address(env, path)
            spoilt = {address: Assignment(own=None, new=Unusable())}
            Overrides(assignments=spoilt, shared=frozenset(address.holders())).give_to(env)
            try:
                self._play(env)
            except Exception:
                return True
        return False

    def _check_kept(self, overrides: Overrides) -> Task:
        """The task must play with the values, and still have them afterwards."""
        with self._specimen() as env:
            overrides.give_to(env)
            try:
                self._play(env)
            except Exception as error:
                raise self._rejected(overrides.values, error) from error
            for name, address in overrides.places.items():
                assignment = overrides.assignments.get(address)
                if assignment and not holds(env, address, assignment.new):
                    self._refuse([name], "the task sets it by itself as it is played", mend="")
            with seeded(0):
                return _as_task(env)

    def _check_as_built(self, overrides: Overrides) -> None:
        """An environment in use, given the values, must play as one that was made with them."""
        if self._task.only_tensors:
            return
        with self._specimen() as env:
            used = layers(env)[-1]
            by_address = {
                _address(env, path): value
                for path, value in self._by_path(env, overrides.values).items()
            }
            values = {a.path: value for a, value in by_address.items() if a.layer == INNERMOST}
            changed = rebuilding.changed_parts(used, values, (), Consequences())
            built = rebuilding.rebuilt(used, changed, self._innermost_state(env))
            try:
                self._play(used)
                if built is None or not _play_alike(used, built.as_it_is):
                    return  # there is nothing to compare with
            except Exception:  # it cannot be played without its wrappers
                return
            overrides.give_to(env)
            if not _play_alike(used, built.changed):
                why = "the task has worked something out from it already, which would not follow"
                self._refuse(list(overrides.values), why)

    def _innermost_state(self, env: object) -> set[Path]:
        addresses = (_address(env, path) for path in self._state)
        return {address.path for address in addresses if address.layer == INNERMOST}

    def _check_twin(self, overrides: Overrides) -> None:
        """What is assigned in Gymnasium's task must mean the same to its compiled twin."""
        task = self._task
        if task.tensor_env is None or task.only_tensors:
            return
        for address in overrides.assignments:
            if address.layer == INNERMOST and hasattr(task.tensor_env, str(address.path[0])):
                continue
            with self._specimen() as env:
                path = (*_path_to_layer(env, address.layer), *address.path)
            if self._is_read(path):
                mend = f"Give the agent gymnasium.make({task.id!r}) in place of the id."
                self._refuse(list(overrides.values), "the task's compiled twin lacks it", mend)

    def _check_vector(self, overrides: Overrides) -> None:
        if not self._task.is_vector:
            return
        in_processes = isinstance(layers(self._task.given)[-1], AsyncVectorEnv)
        with self._task.spare_env() as envs:
            Overrides.noted_in(envs).take_back(envs)
            for env, (address, assignment) in itertools.product(
                members_of(envs), overrides.assignments.items()
            ):
                if not holds(env, address, assignment.own):
                    self._refuse(list(overrides.values), "the vector's environments differ in it")
                attribute = read(named_layers(env)[address.layer], address.path[:1])
                if in_processes and not can_be_sent(attribute):
                    self._refuse(list(overrides.values), "it cannot be sent to the processes")

    # ---- Playing ----

    def _play(self, env: object) -> set[Path]:
        """Take some random steps. Returns what they and the resets have changed."""
        before = contents(env)
        with seeded(0):
            task = _as_task(env)  # which resets it, or steps a tensor environment once
            if task.only_tensors:
                return set()
            first_reset = differences(before, contents(env))
            movement = play(task.open(1), task.actions, STEPS, lambda: contents(env))
        return first_reset | movement.in_resets | movement.in_steps

    # ---- Errors ----

    def _refuse(self, names: list[str], why: str, mend: str = _MEND) -> NoReturn:
        settings = " and ".join(FAMILY + name for name in names)
        message = f"{settings} cannot be set on {self._task.name}: {why}. {mend}"
        raise ValueError(message.strip()) from None

    def _rejected(self, values: Values, error: Exception) -> ValueError:
        settings = ", ".join(f"{FAMILY}{name}={value!r}" for name, value in values.items())
        return ValueError(f"{self._task.name} does not work with {settings}: it raises {error!r}.")


def _as_task(env: object) -> Task:
    return Task(env, overrides=Overrides.noted_in(env))


def _play_alike(one: object, other: object) -> bool:
    with seeded(0):
        task = _as_task(one)
        run = list(itertools.islice(random_steps(task.open(1), task.actions, 0), REPEATED))
    with seeded(0):
        task = _as_task(other)
        envs: Envs = task.open(1)
        return same_episodes(run, envs, task.actions)


def _address(env: object, path: Path) -> Address:
    """The address of a path that starts at the outermost wrapper."""
    names = list(reversed(named_layers(env)))
    depth = 0
    while depth < len(names) - 1 and path[depth : depth + 1] == ("env",):
        depth += 1
    return Address(names[depth], path[depth:])


def _path_to_layer(env: object, layer: str) -> Path:
    return ("env",) * list(reversed(named_layers(env))).index(layer)
