"""Settings: declared with a sentence and a range each, checked, and read-only."""

import copy
import dataclasses
import difflib
import html
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self, get_args

import numpy as np

from rlnb.backend.checks import Check, Number, check_argument, flag, one_of, text
from rlnb.backend.frameworks import Tensor, keras, tf
from rlnb.maths.schedules import Curve, KerasSchedule, Linear
from rlnb.parts import sb3

# What it takes to change a setting:
#   scalar  nothing: compiled code reads it from a variable, and it may be a schedule
#   host    nothing: only Python reads it
#   switch  a new compilation
#   shape   a fork, as it fixes a shape of the program
#   fixed   a new agent, as it fixes a shape of the stored state
Kind = Literal["scalar", "host", "switch", "shape", "fixed"]
_NO_LIMIT = 1e30


def setting(
    default: Any,
    doc: str = "",
    *,
    low: float | None = None,
    high: float = math.inf,
    choices: Sequence[str] = (),
    check: Check | None = None,
    kind: Kind | None = None,
    in_use: Callable[[Any], bool] | None = None,
    slider: tuple[float, float] | tuple[float, float, str] | None = None,
) -> Any:
    """Declares a setting in an algorithm's `Settings` class.

    A float is a "scalar": a tensor in compiled code, with a slider. Anything else is a "switch":
    a Python value, and changing it compiles again. Other values must be of the default's type.

    Args:
        low, high: The range of a number. `low` is 0, unless the default is negative.
        choices: The strings that it may be.
        check: In place of those: returns the value to keep, or raises ValueError("what is wanted").
        kind: In place of the guess.
        in_use: Of the config. The dashboard hides the setting while that gives False.
        slider: The range worth exploring on the dashboard: (low, high) or (low, high, "log").
    """
    example = min(default.start, default.end) if isinstance(default, Linear) else default
    if check is None and type(example) in (int, float):
        low = (0 if example >= 0 else -math.inf) if low is None else low
        check = Number(low, high, whole=isinstance(example, int))
    check = check or (one_of(*choices) if choices else {bool: flag, str: text}.get(type(default)))
    if kind not in (None, *get_args(Kind)) or (kind == "scalar" and not isinstance(check, Number)):
        raise ValueError(f"kind must be one of {get_args(Kind)}, and only a number is a scalar.")
    guess = "scalar" if isinstance(example, float) and isinstance(check, Number) else "switch"
    facts = {"kind": kind or guess, "guessed": kind is None, "doc": doc, "in_use": in_use}
    facts["check"] = check or _anything
    facts["slider"] = None if slider is None else _checked_slider(slider, check)
    return dataclasses.field(default=default, metadata=facts)


def _checked_slider(slider: object, check: Check | None) -> tuple[float | str, ...]:
    match slider, check:
        case [int() | float() as low, int() | float() as high, *scale], Number() as allowed:
            fits = allowed.low <= low < high <= allowed.high and math.isfinite(high - low)
            if fits and (not scale or (scale == ["log"] and low > 0)):
                return (low, high, "log") if scale else (low, high)
    raise ValueError(
        "slider must be (low, high) within a number's own range, or (low, high, 'log') with low "
        f"above 0; got {slider!r}."
    )


def _anything(value: Any) -> Any:
    return tuple(map(_anything, value)) if isinstance(value, list | tuple) else value


@dataclasses.dataclass(init=False, repr=False, eq=False)
class Settings:
    """In a subclass, `name = setting(...)` adds one, and `name = value` changes a default."""

    def __init_subclass__(cls) -> None:
        cls.__declared__ = {  # type: ignore[attr-defined]
            name: value
            for name, value in vars(cls).items()
            if not name.startswith("_") and not hasattr(value, "__get__")  # which methods have
        }
        facts, defaults = {}, {}
        for base in reversed(cls.__mro__):
            for name, value in vars(base).get("__declared__", {}).items():
                if isinstance(value, dataclasses.Field):
                    facts[name], value = value.metadata, value.default
                elif name not in facts:
                    hint = f"To add it, write {name} = rlnb.setting({value!r}, 'What it does.')."
                    raise TypeError(f"{_unknown(name, list(facts))} {hint}")
                defaults[name] = value
        for name in facts.keys() & {*vars(Settings), "seed", "model", "env", "eval_env"}:
            raise TypeError(f"A setting cannot be called {name!r}, which means something else.")
        cls.__annotations__ = dict.fromkeys(facts, Any)
        for name, value in defaults.items():
            default = _checked(name, value, facts[name])
            setattr(cls, name, dataclasses.field(default=default, metadata=facts[name]))
        dataclasses.dataclass(init=False, repr=False, eq=False)(cls)

    def __init__(self, **values: Any) -> None:
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        vars(self).update(defaults | self.checked(values))

    def check(self) -> None:
        """Refuse values that are each in range but do not go together."""

    @classmethod
    def kinds(cls) -> dict[str, Kind]:
        return {name: field.metadata["kind"] for name, field in cls.__dataclass_fields__.items()}

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values in their standard forms, or an error that names the wrong one."""
        values = sb3.translated(values, fields := cls.__dataclass_fields__)
        for name in (name for name in values if name not in fields):
            raise TypeError(_unknown(name, list(fields)))
        return {name: _checked(name, x, fields[name].metadata) for name, x in values.items()}

    def replace(self, **values: Any) -> Self:
        changed = dataclasses.replace(self, **values)
        changed.check()
        return changed

    def to_dict(self, *kinds: Kind) -> dict[str, Any]:
        """The settings by name: all of them, or those of these kinds."""
        names = [name for name, kind in self.kinds().items() if kind in kinds or not kinds]
        return {name: getattr(self, name) for name in names}

    def at(self, step: int) -> dict[str, Any]:
        """The settings by name, with each schedule's value at this step."""
        return {k: v(step) if isinstance(v, Linear) else v for k, v in self.to_dict().items()}

    def scalar_table(self) -> np.ndarray:
        """Rows of start, end and steps for the scalars. A constant is a flat schedule."""
        values = [_NO_LIMIT if v is None else v for v in self.to_dict("scalar").values()]
        rows = [(v.start, v.end, v.steps) if isinstance(v, Linear) else (v, v, 1) for v in values]
        return np.array(rows, np.float64).T

    def curves(self) -> dict[str, Curve]:
        """The settings that were given as functions."""
        return {name: x for name, x in vars(self).items() if isinstance(x, Curve)}

    def with_curves_placed(self, stretching: bool) -> Self:
        """A copy in which each function that has just been given spans the budget."""
        span = {"steps": self.budget, "stretches": stretching}
        new = {name: x for name, x in self.curves().items() if x.stretches is None}
        return dataclasses.replace(
            self, **{k: dataclasses.replace(x, **span) for k, x in new.items()}
        )

    def as_tensors(self, table: Tensor, step: Tensor) -> Self:
        """A copy in which each scalar is a tensor, with its value at this step."""
        start, end, steps = tf.unstack(table)
        done = tf.minimum(tf.cast(step, tf.float64) / steps, 1.0)
        values, live = start + (end - start) * done, copy.copy(self)
        scalars = [f for f in dataclasses.fields(self) if f.metadata["kind"] == "scalar"]
        for i, (field, value) in enumerate(zip(scalars, tf.unstack(values), strict=True)):
            curve = getattr(self, field.name)
            if isinstance(curve, KerasSchedule):  # it stays as it is, for a Descent to follow
                continue
            if isinstance(curve, Curve):
                value = along(curve.knots, done[i])
            whole = field.metadata["check"].whole
            vars(live)[field.name] = tf.cast(value, tf.int64 if whole else tf.float32)
        return live

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name if name.startswith("_") else _unknown(name, [*self.kinds()]))

    def __setattr__(self, name: str, value: Any) -> None:
        raise dataclasses.FrozenInstanceError(
            f"The config is read-only: use agent.set({name}=...)."
        )

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self.to_dict().items())
        return f"{type(self).__qualname__}({listed})"

    def _repr_html_(self) -> str:
        rows = [
            (field.name, repr(getattr(self, field.name)), field.metadata["doc"])
            for field in dataclasses.fields(self)
        ]
        cell = '<td style="text-align:left">{}</td>'
        body = "".join(f"<tr>{''.join(cell.format(html.escape(c)) for c in r)}</tr>" for r in rows)
        return f"<table>{body}</table>"


def along(knots: Sequence[float], done: Tensor) -> Tensor:
    """The value the share `done` of the way along evenly spaced knots."""
    values, place = tf.constant(knots, done.dtype), done * (len(knots) - 1)
    before = tf.minimum(tf.floor(place), len(knots) - 2)
    low, high = (tf.gather(values, tf.cast(before, tf.int32) + k) for k in (0, 1))
    return low + (high - low) * (place - before)


def _checked(name: str, value: Any, facts: Mapping[str, Any]) -> Any:
    if isinstance(value, keras.optimizers.schedules.LearningRateSchedule):
        value = KerasSchedule.of(value)
    if isinstance(value, KerasSchedule) and name != "learning_rate":
        raise ValueError(
            "A Keras schedule counts an optimiser's updates, so it is only for learning_rate. For "
            f"{name}, use rlnb.linear(start, end, steps)."
        )
    if facts["kind"] == "scalar" and callable(value) and not isinstance(value, Linear):
        try:
            value = Curve.of(value)
        except Exception as error:
            raise ValueError(
                f"As a function, {name} must take the share of training that remains, from 1 down "
                f"to 0, and return a number. It raised {error!r}."
            ) from error
    if not isinstance(value, Linear):
        return check_argument(name, value, facts["check"])
    if facts["kind"] != "scalar":
        raise ValueError(
            f"{name} cannot follow a schedule: only scalar settings can. Declare a number of your "
            "own with kind='scalar' to make it one."
        )
    if isinstance(value, Curve):
        for extreme in np.min(value.knots), np.max(value.knots):
            check_argument(f"Each value of {name}", float(extreme), facts["check"])
    for end in value.start, value.end:
        check_argument(f"Each end of the schedule for {name}", end, facts["check"])
    return value


_OTHER_NAMES = {"lr": "learning_rate", "discount": "gamma"}


def _unknown(name: str, names: list[str]) -> str:
    if name in sb3.INSTEAD and (name != "n_steps" or "td_steps" in names):
        return f"There is no setting {name!r}. {sb3.instead(name)}"
    close = [_OTHER_NAMES[name]] if _OTHER_NAMES.get(name) in names else []
    close = close or difflib.get_close_matches(name.lower(), names, n=2)
    hint = f"Did you mean {' or '.join(close)}?" if close else f"The settings: {', '.join(names)}."
    return f"There is no setting {name!r}. {hint}"
