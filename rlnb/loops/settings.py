"""Settings: declared with a sentence and a range each, checked, and read-only."""

import copy
import dataclasses
import difflib
import functools
import html
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar, dataclass_transform

import numpy as np

from rlnb.maths.optimizers import OPTIMIZERS, Optimizer
from rlnb.maths.schedules import Linear
from rlnb.runtime.backend import Tensor, tf
from rlnb.runtime.checks import (
    COUNT,
    FRACTION,
    OPTIONAL_COUNT,
    Check,
    Choice,
    Number,
    check_argument,
    convolutions,
    flag,
    history_sizes,
    one_of,
    optional_path,
    sizes,
    text,
)

# What it takes to change a setting:
#   scalar  nothing: compiled code reads it from a variable, and it may be a schedule
#   host    nothing: only Python reads it
#   switch  a new compilation
#   shape   a fork, as it fixes a shape of the program
#   fixed   a new agent, as it fixes a shape of the stored state
Kind = Literal["scalar", "host", "switch", "shape", "fixed"]
T = TypeVar("T")
_NO_LIMIT = 1e30


def setting(default: Any, kind: Kind, check: Check, doc: str) -> Any:
    return dataclasses.field(default=default, metadata={"kind": kind, "check": check, "doc": doc})


def override(base: type, name: str, default: Any) -> Any:
    """A setting of a base class, with another default."""
    (field,) = (field for field in dataclasses.fields(base) if field.name == name)
    return dataclasses.field(default=default, metadata=field.metadata)


_OPTIMIZER = Choice(
    tuple(OPTIMIZERS),
    lambda value: isinstance(value, Optimizer),
    ", or an object such as rlnb.Adam(beta_1=0.8)",
)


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
    optimizer: str | Optimizer = setting("adam", "switch", _OPTIMIZER,
        "'adam', 'rmsprop', 'sgd', 'adadelta', or an object such as rlnb.Adam(beta_1=0.8).")
    hidden: tuple[int, ...] = setting((64, 64), "fixed", sizes,
        "The sizes of the default model's dense layers.")
    convolutions: Any = setting(None, "fixed", convolutions,
        "(filters, kernel size, stride) of its layers for pictures, and optionally a size of "
        "max pooling. None is the Nature network's.")
    pad_pictures: bool = setting(True, "fixed", flag,
        "It pads a picture whose last rows or columns the strides would otherwise leave out.")
    center_pictures: bool = setting(False, "fixed", flag,
        "It takes a picture's bytes as (x − 150) / 50, not x / 255. That suits pale scenes.")
    activation: str = setting("relu", "fixed", one_of("relu", "tanh", "elu", "silu"),
        "The activation of its dense layers.")
    normalize_observations: bool = setting(False, "fixed", flag,
        "Standardise Box observations, pictures apart, by their running mean and variance. Left "
        "out, it is turned on for the default model if they are far from 1 in size.")
    history_sizes: Any = setting((1, 0, 0), "fixed", history_sizes,
        "How many of the last observations, actions and rewards the network sees.")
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
    stop_accuracy: float | None = setting(None, "host", Number(0, 1, optional=True),
        "Stop when each accuracy that such an evaluation measures is at least this.")
    weights_every: int | None = setting(None, "host", OPTIONAL_COUNT,
        "Steps between copies of the weights, which go to history.weights.")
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
    conventions: int = setting(2, "fixed", Number(1, 2, whole=True),
        "How pictures, masks and a model's outputs are read. 1 is for checkpoints of version 1.")
    # fmt: on

    def check(self) -> None:
        """Refuse values that are each in range but do not go together."""
        if self.save_every and not self.save_dir:
            raise ValueError("save_every needs a folder to save in: set save_dir too.")
        if self.stop_accuracy is not None and not self.eval_every:
            raise ValueError("stop_accuracy is judged by evaluations: set eval_every too.")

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

    def at(self, step: int) -> dict[str, Any]:
        """The settings by name, with each schedule's value at this step."""
        return {k: v(step) if isinstance(v, Linear) else v for k, v in self.to_dict().items()}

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
