"""Copies of what an agent keeps in its attributes, for forks, snapshots and checkpoints."""

import copy
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from rlnb.adapters.copying import copy_of_part
from rlnb.backend.frameworks import keras, tf
from rlnb.backend.state import OWNERS, Stateful, copy_state, copy_variable, find, owned_variables
from rlnb.models.copying import copy_together
from rlnb.training.loops.algorithm import Algorithm

_STATE = Stateful, tf.Variable, *OWNERS


class Attributes(NamedTuple):
    """An agent's own attributes, and by path the pieces of state that they refer to.

    A fork inherits its parent's snapshots, so those pieces may be another agent's.
    """

    agent: Algorithm
    values: dict[str, Any]
    state: dict[str, object]


def attributes_of(agent: Algorithm) -> Attributes:
    return Attributes(agent, agent.own_attributes(), _state_of(agent))


def _state_of(agent: Algorithm) -> dict[str, object]:
    """By path: the agent, its parts, their models, its variables and the objects that own some."""
    found: dict[str, object] = find(agent, _STATE)
    for path, part in find(agent, Stateful).items():
        lent = {name: x for name, x in vars(part).items() if isinstance(x, OWNERS)}
        found |= {f"{path}.{name}": x for name, x in lent.items() if part.lends_variables}
    return found


def _shapes(owner: object) -> list[tf.TensorShape]:
    return [v.shape for v in owned_variables(owner)] if isinstance(owner, OWNERS) else []


def counterparts(attributes: Attributes, rebuilt: Algorithm) -> dict[int, object]:
    """By the id of each piece of an agent's state: the one that another `build` has made for it."""
    theirs = _state_of(rebuilt)
    return {
        id(ours): theirs[path]
        for path, ours in attributes.state.items()
        if type(theirs.get(path)) is type(ours) and _shapes(theirs[path]) == _shapes(ours)
    }


def copied_attributes(attributes: dict[str, Any], stand_ins: Mapping[int, Any]) -> dict[str, Any]:
    """For a fork, which shares nothing with them, except things like an open file."""
    models: dict[str, keras.Layer] = find(attributes, keras.Layer)
    own_models = [x for x in models.values() if id(x) not in stand_ins]
    copy_model = copy_together(own_models)

    def copy_other(value: object) -> object:
        if isinstance(value, keras.Layer):
            return copy_model(value)
        if isinstance(value, OWNERS):
            return _copy_owner(value)
        try:
            return copy.deepcopy(value, dict(stand_ins))  # a bound method goes to the new agent
        except TypeError:
            return value

    return _by_name(attributes, stand_ins, copy_other)


def as_they_are(agent: Algorithm) -> Attributes:
    """For a snapshot: copies, around the very same state, whose values it keeps as arrays."""
    now = attributes_of(agent)
    stand_ins = {id(piece): piece for piece in now.state.values()}
    return now._replace(values=_by_name(now.values, stand_ins, _copy_to_keep))


def plain_attributes(agent: Algorithm) -> dict[str, bool | int | float | str]:
    """For a checkpoint: the numbers, flags and text that it keeps, such as a bonus."""
    found = {}
    for name, value in agent.own_attributes().items():
        if isinstance(value, np.bool_ | np.integer | np.floating):
            value = value.item()
        if isinstance(value, bool | int | float | str) and type(value).__module__ == "builtins":
            found[name] = value
    return found


def restore_plain_attributes(
    agent: Algorithm, saved: Mapping[str, object], unless_in: Collection[str]
) -> None:
    """They replace only plain values: a file cannot put anything in the place of a method."""
    own, replaceable = agent.own_attributes(), plain_attributes(agent)
    for name, value in saved.items():
        if name in unless_in or (name in replaceable and replaceable[name] == value):
            continue
        is_unset = name in own and own[name] is None
        has_a_default = isinstance(getattr(type(agent), name, None), int | float | str)
        if name in replaceable or is_unset or has_a_default or not hasattr(agent, name):
            vars(agent)[name] = value


def _by_name(
    attributes: dict[str, Any], stand_ins: Mapping[int, Any], copy_other: Callable[[Any], Any]
) -> dict[str, Any]:
    """They are copied together, so that what two of them share stays shared."""
    # With state in it, the list is copied item by item: one open file does not spoil the rest.
    together = [*attributes.values(), Stateful()]
    *values, _ = copy_state(together, copy_variable, copy_other, stand_ins)
    return dict(zip(attributes, values, strict=True))


def _copy_to_keep(value: object) -> object:
    try:
        return copy_of_part(value, {})
    except Exception:  # nothing here may stop training
        return value


def _copy_owner(owner: object) -> object:
    refusal = TypeError(
        f"The agent holds a {type(owner).__name__} that cannot be copied with its variables. Make "
        "it in build(), so that each fork makes its own."
    )
    try:
        with keras.saving.custom_object_scope({type(owner).__name__: type(owner)}):
            new = copy.deepcopy(owner)
    except Exception as error:
        raise refusal from error
    if _shapes(new) != _shapes(owner):
        raise refusal
    return new
