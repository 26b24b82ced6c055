"""Extra fields, which an algorithm declares and a replay memory keeps with each step."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlnb.backend.frameworks import Tensor, tf

# There is no int32, as such variables stay on the host and break compilation for a GPU.
_DTYPES = "bool", "uint8", "int64", "float16", "float32", "float64"
_EXAMPLE = "extras={'log_prob': ((), 'float32'), 'state': ((64,), 'float32')}"

Declared = Mapping[str, tuple[Sequence[int], Any]]  # by name: one step's shape, and the dtype


class Extra(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str


def declared_extras(declared: Declared | None) -> tuple[Extra, ...]:
    """The user's declaration, checked, in the order of the names."""
    if not isinstance(declared, Mapping | None):
        raise TypeError(f"extras must give each name a shape and a dtype, as in {_EXAMPLE}.")
    return tuple(sorted(_extra(name, form) for name, form in (declared or {}).items()))


def as_declared(extras: Sequence[Extra]) -> dict[str, tuple[tuple[int, ...], str]]:
    return {name: (shape, dtype) for name, shape, dtype in extras}


def _extra(name: str, form: Any) -> Extra:
    if not (isinstance(name, str) and name.isidentifier()):
        raise ValueError(f"An extra field's name must be a word such as 'log_prob'; got {name!r}.")
    try:
        sizes, dtype = form
        shape, dtype = tuple(tf.TensorShape(sizes).as_list()), tf.as_dtype(dtype).name
    except (TypeError, ValueError):
        raise ValueError(
            f"extras[{name!r}] must be a shape and a dtype, as in {_EXAMPLE}; got {form!r}."
        ) from None
    if not all(shape):
        raise ValueError(f"Each size in the shape of extras[{name!r}] must be 1 or more: {shape}.")
    if dtype not in _DTYPES:
        raise ValueError(f"The dtype of extras[{name!r}] must be one of {_DTYPES}; got {dtype}.")
    return Extra(name, shape, dtype)


def _check_names(extras: Sequence[Extra], given: Mapping[str, Any] | None) -> Mapping[str, Any]:
    names, given = [extra.name for extra in extras], given or {}
    if unknown := [name for name in given if name not in names]:
        raise ValueError(
            f"The memory has no extra field {unknown[0]!r}. Declare it when you make the memory, "
            f"as in {_EXAMPLE}."
        )
    if missing := [name for name in names if name not in given]:
        raise ValueError(f"This memory keeps {missing} with each step: give them as extras=.")
    return given


def extras_as_tensors(
    extras: Sequence[Extra], given: Mapping[str, Tensor] | None, leading: Sequence[int]
) -> dict[str, Tensor] | None:
    """The values for a rollout, whose shapes must start with `leading`."""
    given, tensors = _check_names(extras, given), {}
    for name, shape, dtype in extras:
        tensor = tensors[name] = tf.convert_to_tensor(given[name], dtype_hint=dtype)
        if tensor.shape != (*leading, *shape) or tensor.dtype != dtype:
            raise ValueError(
                f"extras[{name!r}] must be {dtype} with shape {(*leading, *shape)}, which is "
                f"[time, environment] and then as declared; got {tensor.dtype.name} with shape "
                f"{tensor.shape}."
            )
    return tensors or None


def extras_as_arrays(
    extras: Sequence[Extra], given: Mapping[str, Any] | None, rows: int
) -> dict[str, np.ndarray] | None:
    """The values for so many steps. For one step, the axis of the rows may be left out."""
    given, arrays = _check_names(extras, given), {}
    for name, shape, dtype in extras:
        value = np.asarray(given[name])
        if rows == 1 and value.shape == shape:
            value = value[None]
        if value.shape != (rows, *shape) or value.dtype.kind not in "biuf":
            raise ValueError(
                f"extras[{name!r}] must be numbers of shape {(rows, *shape)}; got {value.dtype} "
                f"with shape {value.shape}."
            )
        with np.errstate(invalid="ignore", over="ignore"):
            kept = arrays[name] = value.astype(dtype)
        is_float = kept.dtype.kind == "f"
        fits = np.isfinite(kept) == np.isfinite(value) if is_float else kept == value
        if not fits.all():
            raise ValueError(f"extras[{name!r}] is {dtype}, which cannot hold {value[~fits][0]}.")
    return arrays or None
