"""Settings: declared with a sentence and a range each, checked, and read-only."""

import contextlib
import copy
import dataclasses
import difflib
import functools
import html
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, Self, TypeVar, dataclass_transform

import numpy as np

from rlnb.maths.optimizers import OPTIMIZERS, Optimizer
from rlnb.maths.schedules import Linear
from rlnb.runtime.backend import Tensor, tf

# What it takes to change a setting:
#   scalar  nothing: compiled code reads it from a variable, and it may be a schedule
#   host    nothing: only Python reads it
#   switch  a new compilation
#   shape   a fork, as it fixes a shape of the program
#   fixed   a new agent, as it fixes a shape of the stored state
Kind = Literal["scalar", "host", "switch", "shape", "fixed"]
Check = Callable[[Any], Any]  # returns the value to keep, or raises ValueError("what is wanted")
T = TypeVar("T")
_NO_LIMIT = 1e30


def setting(default: Any, kind: Kind, check: Check, doc: str) -> Any:
    return dataclasses.field(default=default, metadata={"kind": kind, "check": check, "doc": doc})


def override(base: type, name: str, default: Any) -> Any:
    """A setting of a base class, with another default."""
    (field,) = (field for field in dataclasses.fields(base) if field.name == name)
    return dataclasses.field(default=default, metadata=field.metadata)


@dataclass(frozen=True)
class Number:
    low: float = 0
    high: float = math.inf
    whole: bool = False
    above: bool = False  # whether `low` itself is excluded
    optional: bool = False

    def __call__(self, value: Any) -> Any:
        if value is None and self.optional:
            return None
        fits = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
        fits = fits and self.low <= value <= self.high and not (self.above and value == self.low)
        if not fits or (self.whole and value % 1):
            bounds = f"above {self.low}" if self.above else f"of at least {self.low}"
            bounds = bounds if self.high == math.inf else f"from {self.low} to {self.high}"
            none = ", or None" if self.optional else ""
            raise ValueError(f"a {'whole ' if self.whole else ''}number {bounds}{none}")
        return int(value) if self.whole else float(value)


def check_argument(name: str, value: Any, check: Check) -> Any:
    try:
        return check(value)
    except ValueError as error:
        raise ValueError(f"{name} must be {error}; got {value!r}.") from None


FRACTION, COUNT, OPTIONAL_COUNT = (
    Number(0, 1),
    Number(1, whole=True),
    Number(1, whole=True, optional=True),
)


def flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError("True or False")
    return bool(value)


def one_of(*choices: str) -> Check:
    def check(value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            raise ValueError(f"one of {', '.join(map(repr, choices))}")
        return value.lower()

    return check


def sizes(value: Any) -> tuple[int, ...]:
    try:
        return tuple(map(COUNT, [value] if isinstance(value, Integral) else value or ()))
    except (TypeError, ValueError):
        raise ValueError("layer sizes, such as (64, 64)") from None


def convolutions(value: Any) -> tuple[tuple[int, ...], ...] | None:
    with contextlib.suppress(TypeError):
        if value is None or all(len(layer) == 3 for layer in value):
            return value and tuple(map(sizes, value))
    raise ValueError("(filters, kernel size, stride) for each layer, such as [(16, 8, 4)]")


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("a string")
    return value


def optional_path(value: Any) -> str | None:
    if value is not None and not isinstance(value, str | os.PathLike):
        raise ValueError("a path, or None")
    return None if value is None else os.fspath(value)


def optimizer(value: Any) -> str | Optimizer:
    try:
        return value if isinstance(value, Optimizer) else one_of(*OPTIMIZERS)(value)
    except ValueError as error:
        raise ValueError(f"{error}, or an object such as rlnb.Adam(beta_1=0.8)") from None


@dataclass(frozen=True, repr=False)
class Settings:
    """The settings that every agent has."""

    # fmt: off
    learning_rate: Any = setting(1e-3, "scalar", Number(), "The size of each gradient step.")
    gamma: Any = setting(0.99, "scalar", FRACTION, "What a reward one step later is worth now.")
    max_grad_norm: Any = setting(10.0, "scalar", Number(above=True, optional=True),
        "Longer gradients are shortened to this length.")
    clip_rewards: Any = setting(None, "scalar", Number(above=True, optional=True),
        "Learn from rewards clipped to ± this. Reported rewards are never clipped.")
    optimizer: str | Optimizer = setting("adam", "switch", optimizer,
        "'adam', 'rmsprop', 'sgd', 'adadelta', or an object such as rlnb.Adam(beta_1=0.8).")
    hidden: tuple[int, ...] = setting((64, 64), "fixed", sizes,
        "The sizes of the default model's dense layers.")
    convolutions: Any = setting(None, "fixed", convolutions,
        "(filters, kernel size, stride) of its layers for pictures. None is the Nature network's.")
    activation: str = setting("relu", "fixed", one_of("relu", "tanh", "elu", "silu"),
        "The activation of its dense layers.")
    normalize_observations: bool = setting(False, "fixed", flag,
        "Standardise Box observations, pictures apart, by their running mean and variance.")
    n_envs: int = setting(1, "fixed", COUNT, "How many environments run side by side.")
    max_episode_steps: int | None = setting(None, "shape", OPTIONAL_COUNT,
        "Truncate episodes at this length, in place of the task's own limit.")
    budget: int = setting(100_000, "host", COUNT, "The steps that learn() takes when given none.")
    log_every: int = setting(500, "host", COUNT,
        "Each row of history.updates is the mean over this many steps.")
    callback_every: int = setting(1000, "host", COUNT, "Steps between calls of the callback.")
    eval_every: int | None = setting(None, "host", OPTIONAL_COUNT,
        "Steps between evaluations, which go to history.evaluations.")
    eval_episodes: int = setting(10, "host", COUNT, "The episodes in each of those evaluations.")
    eval_epsilon: float = setting(0.0, "host", FRACTION, "The chance of a random action in them.")
    save_every: int | None = setting(None, "host", OPTIONAL_COUNT,
        "Steps between numbered checkpoints in save_dir.")
    save_dir: str | None = setting(None, "host", optional_path,
        "The folder for those checkpoints, the history as CSV, and the best evaluated agent.")
    print_every: int | None = setting(None, "host", OPTIONAL_COUNT, "Steps between log lines.")
    tensorboard_log: str | None = setting(None, "host", optional_path,
        "A folder for TensorBoard logs of the history.")
    loop: str = setting("auto", "fixed", one_of("auto", "compiled", "hosted", "asynchronous"),
        "'compiled' or 'hosted' forces that loop.")
    device: str = setting("auto", "shape", text,
        "'cpu', 'gpu', 'gpu:1' and so on. 'auto' takes a GPU if there is one.")
    eager: bool = setting(False, "switch", flag,
        "Run without compiling, slowly, so that print and breakpoints work in overrides.")
    # fmt: on

    def check(self) -> None:
        """Refuse values that are each in range but do not go together."""
        if self.save_every and not self.save_dir:
            raise ValueError("save_every needs a folder to save in: set save_dir too.")

    @classmethod
    @functools.cache
    def kinds(cls) -> dict[str, Kind]:
        return {field.name: field.metadata["kind"] for field in dataclasses.fields(cls)}

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values in their standard forms, or an error that names the wrong one."""
        fields = {field.name: field.metadata for field in dataclasses.fields(cls)}
        result = {}
        for name, value in values.items():
            if name not in fields:
                raise TypeError(_unknown(name, list(fields)))
            check, kind = fields[name]["check"], fields[name]["kind"]
            if not isinstance(value, Linear):
                result[name] = check_argument(name, value, check)
            elif kind == "scalar":
                for end in value.start, value.end:
                    check_argument(f"Each end of the schedule for {name}", end, check)
                result[name] = value
            else:
                raise ValueError(f"{name} cannot follow a schedule: only scalar settings can.")
        return result

    def replace(self, **values: Any) -> Self:
        changed = dataclasses.replace(self, **self.checked(values))
        changed.check()
        return changed

    def to_dict(self, *kinds: Kind) -> dict[str, Any]:
        """The settings by name: all of them, or those of these kinds."""
        names = [name for name, kind in self.kinds().items() if kind in kinds or not kinds]
        return {name: getattr(self, name) for name in names}

    def scalar_table(self) -> np.ndarray:
        """Rows of start, end and steps for the scalars. A constant is a flat schedule."""
        values = [_NO_LIMIT if v is None else v for v in self.to_dict("scalar").values()]
        rows = [dataclasses.astuple(v) if isinstance(v, Linear) else (v, v, 1) for v in values]
        return np.array(rows, np.float64).T

    def as_tensors(self, table: Tensor, step: Tensor) -> Self:
        """A copy in which each scalar is a tensor, with its value at this step."""
        start, end, steps = tf.unstack(table)
        values = start + (end - start) * tf.minimum(tf.cast(step, tf.float64) / steps, 1.0)
        twin = copy.copy(self)
        scalars = [f for f in dataclasses.fields(self) if f.metadata["kind"] == "scalar"]
        for field, value in zip(scalars, tf.unstack(values), strict=True):
            whole = field.metadata["check"].whole
            vars(twin)[field.name] = tf.cast(value, tf.int64 if whole else tf.float32)
        return twin

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self.to_dict().items())
        return f"{type(self).__name__}({listed})"

    def _repr_html_(self) -> str:
        rows = [
            (field.name, repr(getattr(self, field.name)), field.metadata["doc"])
            for field in dataclasses.fields(self)
        ]
        cell = '<td style="text-align:left">{}</td>'
        body = "".join(f"<tr>{''.join(cell.format(html.escape(c)) for c in r)}</tr>" for r in rows)
        return f"<table>{body}</table>"


def _refuse_assignment(self: Settings, name: str, value: Any) -> None:
    raise dataclasses.FrozenInstanceError(f"The config is read-only: use agent.set({name}=...).")


@dataclass_transform(frozen_default=True)
def settings_class(cls: type[T]) -> type[T]:
    """Declares a subclass of `Settings`."""
    cls = dataclass(frozen=True, repr=False)(cls)
    cls.__setattr__ = _refuse_assignment  # type: ignore[method-assign,assignment]
    return cls


_OTHER_NAMES = {
    "lr": "learning_rate",
    "discount": "gamma",
    "net_arch": "hidden",
    "policy_kwargs": "hidden",
    "exploration_fraction": "epsilon",
    "exploration_initial_eps": "epsilon",
    "exploration_final_eps": "epsilon",
    "verbose": "print_every",
}


def _unknown(name: str, names: list[str]) -> str:
    close = [_OTHER_NAMES[name]] if _OTHER_NAMES.get(name) in names else []
    close = close or difflib.get_close_matches(name.lower(), names, n=2)
    hint = f"Did you mean {' or '.join(close)}?" if close else f"The settings: {', '.join(names)}."
    return f"There is no setting {name!r}. {hint}"
