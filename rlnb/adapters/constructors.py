"""Runs an object's constructor again, so that it sees other values for some attributes."""

import contextlib
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from rlnb.adapters.places import Special, Unusable, read
from rlnb.backend.code import attributes_of
from rlnb.backend.global_rng import seeded

_BY_NAME = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
Values = Mapping[str, object]  # by the name of an attribute, or of an argument


class Built(NamedTuple):
    """`bypassed` has the attributes that the constructor wanted to give another value.

    With each come the local variables that held that value, and that it may have gone on to use.
    """

    new: object
    bypassed: dict[str, set[str]]


def build(original: object, values: Values, aliases: Mapping[str, str], lean: bool) -> Built:
    """A new object like the original, with these values as its attributes and its arguments.

    `aliases` has the arguments that are kept under another name, each with that name.
    """
    cls: type = type(original)
    pinned = dict(values)
    for argument, attribute in aliases.items():
        pinned[argument] = values.get(attribute, read(original, (attribute,)))
    bypassed: dict[str, set[str]] = {}

    def assign(self: object, name: str, value: object) -> None:
        if name in values and value is not values[name]:
            if holders := _callers_variables_holding(value):
                bypassed[name] = holders
            value = values[name]
        cls.__setattr__(self, name, value)  # type: ignore[call-arg, arg-type]

    # These come between the classes, so that `super().__init__` passes the values on too.
    bases = [base for base in cls.__mro__[1:] if pinned.keys() & _own_parameters(base).keys()]
    shims = [_passing(base, pinned) for base in bases]
    pinning = type(cls.__name__, (cls, *shims), {"__setattr__": assign, "__slots__": ()})
    new: object = object.__new__(pinning)
    for name, value in values.items():
        if hasattr(cls, name) and not inspect.isdatadescriptor(getattr(cls, name)):
            vars(new)[name] = value  # in front of the class's own, which the constructor may read

    arguments = {name: pinned.get(name, x) for name, x in arguments_of(original, lean).items()}
    given = {name: x for name, x in arguments.items() if x is not Special.ABSENT}
    with seeded(0):
        pinning.__init__(new, **given)  # type: ignore[misc]
    object.__setattr__(new, "__class__", cls)
    return Built(new, bypassed)


def aliases_for(
    original: object, values: Values, known: Mapping[str, str], lean: bool
) -> dict[str, str]:
    """Those `known`, and the arguments that become these attributes, as in `self.price = p`."""
    found = dict(known)
    for attribute, variables in build(original, values, known, lean).bypassed.items():
        for name in sorted(variables):
            with contextlib.suppress(Exception):  # it was another argument with the same value
                aliases = {**known, name: attribute}
                if attribute not in build(original, values, aliases, lean).bypassed:
                    found[name] = attribute
                    break
    return found


def renamed_arguments(original: object) -> dict[str, str]:
    """The arguments that are kept just as they are under another name, each with that name.

    The constructor is given a marker for each in turn, and runs for as long as it can with that.
    """
    cls: type = type(original)
    arguments = arguments_of(original)
    arguments |= {name: Unusable() for name, x in arguments.items() if x is Special.ABSENT}
    found = {}
    for name in unkept_arguments(original):
        marker = Unusable()
        new: object = object.__new__(cls)
        with contextlib.suppress(Exception), seeded(0):
            cls.__init__(new, **arguments | {name: marker})  # type: ignore[misc]
        for attribute, value in attributes_of(new).items():
            if value is marker and read(original, (attribute,)) is not Special.ABSENT:
                found[name] = attribute
                arguments[name] = read(original, (attribute,))
    return found


def _callers_variables_holding(value: object) -> set[str]:
    """Those of the function that is assigning the value to an attribute."""
    frame = inspect.currentframe()
    for _ in range(2):
        frame = frame and frame.f_back
    return {name for name, held in (frame.f_locals if frame else {}).items() if held is value}


def _passing(base: type, pinned: Values) -> type:
    """A subclass whose constructor gives these values to the base's, whatever it was given."""
    constructor: Callable[..., None] = vars(base)["__init__"]
    names: Collection[str] = pinned.keys() & _own_parameters(base).keys()

    def initialise(self: object, *arguments: object, **keywords: object) -> None:
        bound = inspect.signature(constructor).bind_partial(self, *arguments, **keywords)
        bound.apply_defaults()
        bound.arguments.update({name: pinned[name] for name in names})
        constructor(*bound.args, **bound.kwargs)

    return type(base.__name__, (base,), {"__init__": initialise, "__slots__": ()})


# ---- Its arguments ----


def arguments_of(holder: object, lean: bool = False) -> dict[str, object]:
    """Arguments that may make the object again, to be checked by what they make.

    Each is the attribute of that name, or what Gymnasium has noted, or else the default. With
    `lean`, an attribute that is more than a single value comes last, as the constructor may have
    made it itself, in the way of `self.grid = grid or make_grid(size)`.
    """
    noted = _noted_arguments(holder)
    arguments: dict[str, object] = {}
    for name, parameter in _parameters_of(type(holder)).items():
        kept = read(holder, (name,))
        if inspect.ismethod(kept) and kept.__self__ is holder:
            kept = Special.ABSENT
        is_single = isinstance(kept, int | float | str | None)
        candidates = (
            kept if is_single or not lean else Special.ABSENT,
            noted.get(name, Special.ABSENT),
            read(holder, (f"_{name}",)),
            Special.ABSENT if parameter.default is parameter.empty else parameter.default,
            kept,
        )
        arguments[name] = next((x for x in candidates if x is not Special.ABSENT), Special.ABSENT)
    if "render_mode" in arguments:
        arguments["render_mode"] = None  # so that no window opens
    return arguments


def unkept_arguments(holder: object) -> list[str]:
    """Those whose values neither an attribute of that name nor Gymnasium's notes can tell."""
    names = [name for name in _parameters_of(type(holder)) if name not in _noted_arguments(holder)]
    return [x for x in names if not hasattr(holder, x) and not hasattr(holder, f"_{x}")]


def _noted_arguments(holder: object) -> dict[str, object]:
    return {
        **getattr(attributes_of(holder).get("spec"), "kwargs", {}),
        **getattr(holder, "_ezpickle_kwargs", {}),
        **getattr(holder, "_saved_kwargs", {}),
    }


def _parameters_of(cls: type) -> dict[str, inspect.Parameter]:
    """Those that its constructor takes by name. `**kwargs` stands for its base class's."""
    found: dict[str, inspect.Parameter] = {}
    for base in cls.__mro__:
        found = _own_parameters(base) | found
        constructor = vars(base).get("__init__")
        if inspect.isfunction(constructor) and inspect.getfullargspec(constructor).varkw is None:
            break
    return found


def _own_parameters(cls: type) -> dict[str, inspect.Parameter]:
    """Of the constructor that this very class defines, if it does."""
    if not inspect.isfunction(constructor := vars(cls).get("__init__")):
        return {}
    _, *parameters = inspect.signature(constructor).parameters.values()
    return {parameter.name: parameter for parameter in parameters if parameter.kind in _BY_NAME}
