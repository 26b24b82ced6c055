"""The assignments that an agent's `env__` settings come to, which every copy of its task gets.

The values belong to the agent. An environment notes which assignments it has been given, so that
they can be taken back when another agent uses the same object. Nothing here loads TensorFlow.
"""

import copy
import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, Self, TypeVar

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from rlnb.adapters.contents import NOTED_OVERRIDES, Path, digest, values_of
from rlnb.adapters.copying import by_class_name, layers
from rlnb.adapters.places import Special, copy_with, read, shallow_copy, write

INNERMOST = ""  # the name of the layer that is no wrapper
AnEnv = TypeVar("AnEnv")


class Address(NamedTuple):
    """A place in an environment. It holds for copies that have other wrappers round them."""

    layer: str
    path: Path

    def holders(self) -> list["Address"]:
        """The objects on the way there, from the outside in, but for the layer itself."""
        return [Address(self.layer, self.path[:length]) for length in range(1, len(self.path))]


class Assignment(NamedTuple):
    own: object  # what the task has there by itself
    new: object


@dataclasses.dataclass(frozen=True, eq=False)
class Overrides:
    """`values` are the settings, by name. `assignments` has those and all that follows from them.

    `places` says where each setting is kept. `shared` are objects on the way there that other
    environments may hold too, such as one dict of options, and that must not be written into.
    """

    values: Mapping[str, object] = dataclasses.field(default_factory=dict)
    places: Mapping[str, Address] = dataclasses.field(default_factory=dict)
    assignments: Mapping[Address, Assignment] = dataclasses.field(default_factory=dict)
    shared: frozenset[Address] = frozenset()

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes

    @staticmethod
    def noted_in(env: object) -> "Overrides":
        """Those that the environment was last given."""
        noted: Overrides = vars(layers(members_of(env)[0])[-1]).get(NOTED_OVERRIDES, NONE)
        return noted

    def give_to(self, env: object) -> None:
        """Have the environment hold these, and no others."""
        for member in members_of(env):
            earlier = Overrides.noted_in(member)
            if earlier is self:
                continue
            values = {}
            for address, assignment in earlier.assignments.items():
                if holds(member, address, assignment.new):  # or else the user has assigned it since
                    values[address] = assignment.own
            for address, assignment in self.assignments.items():
                values[address] = assignment.new
            _assign(member, values, self.shared | earlier.shared)
            write(layers(member)[-1], (NOTED_OVERRIDES,), Special.ABSENT if self is NONE else self)

    def take_back(self, env: object) -> None:
        """Give an environment that holds these its own values, whatever was assigned by hand."""
        own = {address: assignment.own for address, assignment in self.assignments.items()}
        for member in members_of(env):
            _assign(member, own, self.shared)
            write(layers(member)[-1], (NOTED_OVERRIDES,), Special.ABSENT)

    def in_a_copy_of(self, env: AnEnv) -> AnEnv:
        """For a tensor environment, which many agents may use at once and so must not change."""
        if not self.assignments:
            return env
        duplicate = shallow_copy(env)
        holders = {holder for address in self.assignments for holder in address.holders()}
        values = {address: assignment.new for address, assignment in self.assignments.items()}
        _assign(duplicate, values, frozenset(holders))
        return duplicate


NONE = Overrides()


def members_of(env: object) -> list[object]:
    """The environments inside a vector environment of this process, or else itself alone."""
    innermost = layers(env)[-1]
    return list(innermost.envs) if isinstance(innermost, SyncVectorEnv) else [env]


def named_layers(env: object) -> dict[str, object]:
    """From the inside out: the environment itself, and then each wrapper by its class."""
    innermost, *wrappers = reversed(layers(env))
    return {INNERMOST: innermost} | by_class_name(wrappers)


def value_at(env: object, address: Address) -> object:
    return read(named_layers(env).get(address.layer), address.path)


def holds(env: object, address: Address, value: object) -> bool:
    present = value_at(env, address)
    value = _for(named_layers(env).get(address.layer), value)
    if digest(present) == digest(value):
        return True
    try:  # two equal containers may have other digests
        return type(present) is type(value) and (present == value) is True
    except ValueError:  # they hold arrays
        return False


def _for(layer: object, value: object) -> object:
    """A value of the layer's own, so that no two environments share one."""
    return copy.deepcopy(value, {id(Special.THE_ENV): layer})


def _assign(env: object, values: Mapping[Address, object], shared: frozenset[Address]) -> None:
    named = named_layers(env)
    if isinstance(envs := named[INNERMOST], AsyncVectorEnv):
        _assign_in_processes(envs, values)
        return
    for address, value in values.items():
        layer = named.get(address.layer)
        if layer is None or holds(env, address, value):
            continue
        for holder in address.holders():
            if holder in shared:
                _make_private(layer, holder.path)
        write(layer, address.path, _for(layer, value))


def _make_private(layer: object, path: Path) -> None:
    """Put a copy in the place of a shared object, wherever the environment refers to it."""
    original = read(layer, path)
    private = shallow_copy(original)
    other_paths = [other for other, value in values_of(layer).items() if value is original]
    for each in path, *other_paths:
        write(layer, each, private)


def _assign_in_processes(envs: AsyncVectorEnv, values: Mapping[Address, object]) -> None:
    """Gymnasium's workers take only whole attributes, so each is fetched, changed and sent back."""
    for address, value in values.items():
        attribute, inside = str(address.path[0]), address.path[1:]
        changed = [copy_with(theirs, {inside: value}) for theirs in envs.get_attr(attribute)]
        envs.set_attr(attribute, changed)
