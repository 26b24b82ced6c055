"""Settings: declared with a sentence and a range each, checked, and read-only."""

import copy
import dataclasses
import difflib
import functools
import html
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, cast, get_args

import numpy as np

from rlnb.backend.checks import Check, Number, check_argument, flag, one_of, optional_path, text
from rlnb.backend.frameworks import Tensor, keras, tf
from rlnb.maths.keras_optimizers import KerasOptimizer
from rlnb.maths.schedules import Curve, KerasSchedule, Linear
from rlnb.parts import sb3

# What it takes to change a setting:
#   scalar  nothing: compiled code reads it from a variable, and it may be a schedule
#   host    nothing: only Python reads it
#   task    nothing: it is a parameter of the task, and a number may be a schedule
#   switch  a new compilation
#   shape   a fork, as it fixes a shape of the program
#   fixed   a new agent, as it fixes a shape of the stored state
Kind = Literal["scalar", "host", "task", "switch", "shape", "fixed"]

# What a setting is about. The rest of rlnb asks for this, and does not list settings by name.
#   learning    how the agent learns or acts
#   layers      the same, as the sizes of some layers
#   source      an object to learn from, which a part holds; no program bakes it in
#   task        what the problem is: the task's parameters, and its reward
#   objective   which number makes an evaluation the best
#   evaluation  how an evaluation chooses its actions
#   inspection  has Python look at the agent as it trains
#   output      what is written or printed as it trains; None turns that off
#   resource    where it runs and keeps its things, which is no part of what it learns
Role = Literal[
    "learning",
    "layers",
    "source",
    "task",
    "objective",
    "evaluation",
    "inspection",
    "output",
    "resource",
]
Values = dict[str, Any]  # settings by name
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
    advanced: bool = False,
    role: Role = "learning",
    path: Literal["folder", "file"] | None = None,
    shared: bool = True,
    tunable: bool = True,
    explores: bool = False,
    steadies: str = "",
    needs: Literal["batch.steps", "log_prob"] | None = None,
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
        slider: The range worth exploring on the dashboard, as (low, high). A third entry names
            its scale: "log" for decades, or "near 1" for a number such as γ.
        advanced: Its control is under "More settings" on the dashboard.
        role: What it is about: see `Role`.
        path: It names a folder or a file to write to. Each run of a sweep gets one of its own.
        shared: Whether a fork may write to the same path. If not, it too gets one of its own.
        tunable: False keeps `advise` from trying other values, as for one that describes the task.
        explores: A higher value explores more. `diagnose` suggests that if no reward is seen.
        steadies: What `diagnose` suggests if Q diverges, such as "a lower learning_rate".
        needs: What an algorithm must do for a preset's value to work: read `batch.steps`, or keep
            its actions' `log_prob`. One that does not gets the default.
    """
    example = min(default.start, default.end) if isinstance(default, Linear) else default
    if check is None:
        check = optional_path if path else _usual_check(example, low, high, choices)
    if kind not in (None, *get_args(Kind)) or (kind == "scalar" and not isinstance(check, Number)):
        raise ValueError(f"kind must be one of {get_args(Kind)}, and only a number is a scalar.")
    check_argument("role", role, one_of(*get_args(Role)))
    if role == "output":
        try:
            check(None)
        except ValueError:
            raise ValueError(
                "An output is turned off by None, so its check must take that."
            ) from None
    if path not in (None, "folder", "file") or (path is None and not shared):
        raise ValueError("path must be 'folder' or 'file', and shared=False needs one of them.")
    if needs not in (None, "batch.steps", "log_prob"):
        raise ValueError(f"needs must be 'batch.steps' or 'log_prob'; got {needs!r}.")

    is_float = isinstance(example, float) and isinstance(check, Number)
    facts = {
        "doc": doc,
        "check": check,
        "kind": kind or ("scalar" if is_float else "switch"),
        "guessed": kind is None,
        "in_use": in_use,
        "slider": None if slider is None else _checked_slider(slider, check),
        "advanced": advanced,
        "role": role,
        "path": path,
        "shared": shared,
        "tunable": tunable,
        "explores": explores,
        "steadies": steadies,
        "needs": needs,
    }
    return dataclasses.field(default=default, metadata=facts)


def _usual_check(example: Any, low: float | None, high: float, choices: Sequence[str]) -> Check:
    """The check that takes values like this example."""
    if type(example) in (int, float):
        if low is None:
            low = 0 if example >= 0 else -math.inf
        return Number(low, high, whole=isinstance(example, int))
    if choices:
        return one_of(*choices)
    if type(example) is bool:
        return flag
    return text if type(example) is str else _anything


def _checked_slider(slider: object, check: Check | None) -> tuple[float | str, ...]:
    match slider, check:
        case [int() | float() as low, int() | float() as high, *scale], Number() as allowed:
            fits = allowed.low <= low < high <= allowed.high and math.isfinite(high - low)
            fits_log = scale == ["log"] and low > 0
            fits_near_one = scale == ["near 1"] and low >= 0 and 0.5 < high <= 1
            if fits and (not scale or fits_log or fits_near_one):
                return low, high, *map(str, scale)
    raise ValueError(
        "slider must be (low, high) within a number's own range; (low, high, 'log') with low "
        f"above 0; or (low, high, 'near 1') from 0 up to 1; got {slider!r}."
    )


def _anything(value: Any) -> Any:
    return tuple(map(_anything, value)) if isinstance(value, list | tuple) else value


@dataclasses.dataclass(init=False, repr=False, eq=False)
class Settings:
    """In a subclass, `name = setting(...)` adds one, and `name = value` changes a default.

    A name that ends in two underscores declares a *family*, such as `env__`. Its members, such as
    `env__price`, are ordinary settings of any object that has been given a value for them.
    """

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
                    facts[name] = value.metadata
                    value = value.default
                elif name not in facts:
                    hint = f"To add it, write {name} = rlnb.setting({value!r}, 'What it does.')."
                    raise TypeError(f"{_unknown(name, list(facts))} {hint}")
                defaults[name] = value
        for name in facts.keys() & {*vars(Settings), "seed", "model", "env", "eval_env"}:
            raise TypeError(f"A setting cannot be called {name!r}, which means something else.")
        fields = {
            name: dataclasses.field(default=_checked(name, x, facts[name]), metadata=facts[name])
            for name, x in defaults.items()
        }
        families = {name: fields.pop(name) for name in facts if name.endswith("__")}
        cls.__families__ = families  # type: ignore[attr-defined]
        for name in families.keys() & vars(cls).keys():
            delattr(cls, name)
        cls.__annotations__ = dict.fromkeys(fields, Any)
        for name, field in fields.items():
            setattr(cls, name, field)
        dataclasses.dataclass(init=False, repr=False, eq=False)(cls)

    def __new__(cls, **values: Any) -> Self:
        return object.__new__(cls.including(values))

    def __init__(self, **values: Any) -> None:
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        vars(self).update(defaults | self.checked(values))

    @classmethod
    def family_of(cls, name: str) -> str | None:
        """Such as "env__" for "env__price". None for a setting that is declared by itself."""
        head, separator, rest = name.partition("__")
        family = head + separator
        return family if rest and family in getattr(cls, "__families__", ()) else None

    @classmethod
    def declares(cls, name: str) -> bool:
        """Whether there is such a setting, by itself or in a family."""
        return name in cls.including([name]).__dataclass_fields__

    @classmethod
    def including(cls, names: Iterable[str]) -> type[Self]:
        """This class, or a subclass that also declares the families' members among these names."""
        members = {name for name in names if cls.family_of(name)}
        if members <= cls.__dataclass_fields__.keys():
            return cls
        members |= set(filter(cls.family_of, cls.__dataclass_fields__))
        return cast(type[Self], _with_members(_as_written(cls), frozenset(members)))

    def members(self, family: str) -> Values:
        """The settings of a family, by the rest of their names: {"price": 3} for "env__"."""
        names = [name for name in self.__dataclass_fields__ if name.startswith(family)]
        return {name.removeprefix(family): getattr(self, name) for name in names}

    def without_members(self, family: str) -> Self:
        """A copy that has no setting of this family."""
        rest = {k: x for k, x in self.to_dict().items() if self.family_of(k) != family}
        return cast(Self, _as_written(type(self))(**rest))

    def check(self) -> None:
        """Refuse values that are each in range but do not go together."""

    def check_parts(self, parts: Sequence[object]) -> None:
        """Refuse a value that needs a part which the algorithm's `build` has not made."""

    @classmethod
    def adapt_preset(cls, preset: Values, given: Values, python_task: bool) -> Values:
        """The values of a preset to change, so that it suits the settings that the user has given.

        `preset` has every setting. `python_task` says that Python steps the task. An override
        adds to the result of `super()`. Whatever it returns, a given setting stays as it is.
        """
        return {}

    @classmethod
    def probe_settings(cls) -> Values:
        """The settings that the algorithm needs to learn the exact answers of `rlnb.check`."""
        return {}

    @classmethod
    def probe_names(cls, usual: tuple[str, ...]) -> tuple[str, ...]:
        """The probes that `rlnb.check` runs, given those that it runs for any algorithm."""
        return usual

    @classmethod
    def declared_with(cls, keyword: str) -> Values:
        """By the name of each setting that has one, the value of this keyword of `setting`."""
        values = {name: field.metadata[keyword] for name, field in cls.__dataclass_fields__.items()}
        return {name: value for name, value in values.items() if value}

    def with_role(self, *roles: Role) -> Values:
        """The settings that have one of these roles."""
        declared = self.declared_with("role")
        return {name: getattr(self, name) for name, role in declared.items() if role in roles}

    @classmethod
    def own_paths(cls, values: Mapping[str, Any], label: str) -> dict[str, Path]:
        """For each path among the values, one for a single run, with this label in its name."""
        paths = {}
        for name, what in cls.declared_with("path").items():
            if not values.get(name):
                continue
            path = Path(values[name])
            if what == "file" and path.suffix:
                paths[name] = path.with_stem(f"{path.stem}-{label}")
            else:
                paths[name] = path / label
        return paths

    def apart_from(self, original: "Settings", label: str) -> Self:
        """For a fork: a copy with a path of its own for each that it may not share."""
        shared = self.declared_with("shared")
        clashing = {
            name: value
            for name, value in self.to_dict().items()
            if name not in shared and value == getattr(original, name)
        }
        paths = self.own_paths(clashing, label)
        return self.replace(**paths) if paths else self

    @classmethod
    def kinds(cls) -> dict[str, Kind]:
        return {name: field.metadata["kind"] for name, field in cls.__dataclass_fields__.items()}

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values in their standard forms, or an error that names the wrong one."""
        fields = cls.including(values).__dataclass_fields__
        values = sb3.translated(values, fields)
        for name in values:
            if name not in fields:
                raise TypeError(_unknown(name, list(fields)))
        return {name: _checked(name, x, fields[name].metadata) for name, x in values.items()}

    def replace(self, **values: Any) -> Self:
        changed: Self = _as_written(type(self))(**self.to_dict() | values)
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
        values = start + (end - start) * done
        live = copy.copy(self)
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
        return _as_written(type(other)) is _as_written(type(self)) and vars(other) == vars(self)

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


@functools.lru_cache(256)
def _with_members(cls: type, members: frozenset[str]) -> type:
    """A subclass of some `Settings` that declares each of these as its family is declared."""
    namespace: dict[str, object] = {"__qualname__": cls.__qualname__, "_has_members": True}
    for name in sorted(members):
        head, separator, rest = name.partition("__")
        family = cls.__families__[head + separator]  # type: ignore[attr-defined]
        facts = {**family.metadata, "doc": family.metadata["doc"].replace("NAME", rest)}
        namespace[name] = dataclasses.field(default=family.default, metadata=facts)
    return type(cls.__name__, (cls,), namespace)


def _as_written(cls: type) -> type:
    """The class as its author wrote it, without the members that `_with_members` has added."""
    return cls.__mro__[1] if "_has_members" in vars(cls) else cls


def along(knots: Sequence[float], done: Tensor) -> Tensor:
    """The value the share `done` of the way along evenly spaced knots."""
    values = tf.constant(knots, done.dtype)
    place = done * (len(knots) - 1)
    before = tf.minimum(tf.floor(place), len(knots) - 2)
    low, high = (tf.gather(values, tf.cast(before, tf.int32) + k) for k in (0, 1))
    return low + (high - low) * (place - before)


def _checked(name: str, value: Any, facts: Mapping[str, Any]) -> Any:
    if isinstance(value, keras.Optimizer) and name == "optimizer":
        value = KerasOptimizer.of(value)
    if isinstance(value, keras.optimizers.schedules.LearningRateSchedule):
        value = KerasSchedule.of(value)
    if isinstance(value, KerasSchedule) and name != "learning_rate":
        raise ValueError(
            "A Keras schedule counts an optimiser's updates, so it is only for learning_rate. For "
            f"{name}, use rlnb.linear(start, end, steps)."
        )
    can_follow_a_schedule = facts["kind"] in ("scalar", "task")
    if can_follow_a_schedule and callable(value) and not isinstance(value, Linear):
        try:
            value = Curve.of(value)
        except Exception as error:
            raise ValueError(
                f"As a function, {name} must take the share of training that remains, from 1 down "
                f"to 0, and return a number. It raised {error!r}."
            ) from error
    if not isinstance(value, Linear):
        return check_argument(name, value, facts["check"])
    if not can_follow_a_schedule:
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
