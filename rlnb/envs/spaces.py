"""How the values of a Gymnasium space are held as arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlnb.runtime.backend import Nest, Tensor, tf

_SIMPLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def map_space(function: Callable[..., Any], space: Space, *values: Nest) -> Nest:
    """Apply `function(part, *values)` to each simple part of a space, keeping the structure."""
    if isinstance(space, _SIMPLE):
        return function(space, *values)
    if isinstance(space, spaces.Dict):
        return {
            key: map_space(function, part, *(value[key] for value in values))
            for key, part in space.spaces.items()
        }
    if isinstance(space, spaces.Tuple):
        return tuple(map_space(function, *parts) for parts in zip(space, *values, strict=True))
    raise TypeError(
        f"Observations of {space} are not supported. Use Box, Discrete, MultiDiscrete, "
        "MultiBinary, Tuple or Dict, for example through gymnasium.wrappers.TransformObservation."
    )


def dtype_of(space: Space) -> np.dtype:
    """Bytes stay bytes, so frames are small; other integers are int64, and floats float32."""
    dtype = np.dtype(space.dtype)
    if dtype.kind == "f":
        return np.dtype(np.float32)
    return (
        dtype if dtype.itemsize == 1 and not isinstance(space, spaces.Discrete) else np.dtype("i8")
    )


def as_arrays(space: Space, value: Nest) -> Nest:
    """A copy of `value` in the dtypes that rlnb uses: environments may reuse their own arrays."""
    return map_space(lambda part, x: np.array(x, dtype_of(part)), space, value)


def stack(space: Space, observations: Sequence[Nest]) -> Nest:
    """Single observations as one batch."""

    def stack_part(part: Space, *values: Any) -> np.ndarray:
        batch = np.array(values, dtype_of(part))
        if batch.shape[1:] != part.shape:
            raise ValueError(
                f"The environment gave an observation of shape {batch.shape[1:]}, but its "
                f"observation_space says {part.shape}."
            )
        return batch

    return map_space(stack_part, space, *observations)


def zeros(space: Space, *batch: int) -> Nest:
    return map_space(lambda part: np.zeros((*batch, *part.shape), dtype_of(part)), space)


def layout(*parts: Space) -> str:
    """What an agent relies on in some spaces, as text: all but the bounds of a Box."""

    def describe(part: Space) -> str:
        if isinstance(part, spaces.Discrete):
            return f"Discrete({part.n}, start={part.start})"
        if isinstance(part, spaces.MultiDiscrete):
            return f"MultiDiscrete({part.nvec.tolist()}, start={part.start.tolist()})"
        return f"{dtype_of(part)}{list(part.shape or ())}"

    return " → ".join(str(map_space(describe, part)) for part in parts)


def is_image(space: Space) -> bool:
    """Whether the space holds pictures: [height, width, channels], or bytes in [height, width]."""
    if not isinstance(space, spaces.Box) or min(space.shape[:2], default=0) < 8:
        return False
    return len(space.shape) == 3 or (len(space.shape) == 2 and space.dtype == np.uint8)


def has_image(space: Space) -> bool:
    return any(tf.nest.flatten(map_space(is_image, space)))


def to_env_action(space: Space, action: Tensor) -> Tensor:
    """Agents number their actions from 0 and draw real ones unbounded; environments do neither."""
    if isinstance(space, spaces.Discrete):
        return action + int(space.start) if space.start else action
    assert isinstance(space, spaces.Box)
    # Rounding a float64 bound to float32 may put it just outside the space.
    low, high = space.low.astype(np.float32), space.high.astype(np.float32)
    low = np.where(low < space.low, np.nextafter(low, high), low)
    high = np.where(high > space.high, np.nextafter(high, low), high)
    return tf.clip_by_value(action, low, high)


def as_batch(space: Space, observation: Nest) -> tuple[Nest, bool]:
    """Check a user's observation or batch. Returns a batch, and whether it was a single one."""
    sizes: set[int | None] = set()

    def check(part: Space, value: Any) -> np.ndarray:
        array, shape = np.asarray(value), tuple(part.shape or ())
        if array.shape != shape and array.shape[1:] != shape:
            raise ValueError(f"its shape is {array.shape}, not {shape} or (batch, *{shape})")
        if not np.isfinite(array).all():
            raise ValueError("it holds NaN or infinity")
        if isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
            count = part.n if isinstance(part, spaces.Discrete) else part.nvec
            if np.any((array < part.start) | (array >= part.start + count) | (array % 1 != 0)):
                raise ValueError(f"{value} is not one of its values")
        sizes.add(None if array.shape == shape else len(array))
        return array.astype(dtype_of(part)).reshape(-1, *shape)

    try:
        batch = map_space(check, space, observation)
        if len(sizes) > 1:
            raise ValueError("its parts have different batch sizes")
    except (ValueError, TypeError, KeyError, IndexError) as error:
        pair = isinstance(observation, tuple) and isinstance(observation[-1], dict)
        hint = " reset() returns (observation, info): pass only the first." if pair else ""
        raise ValueError(f"The observation does not fit {space}: {error}.{hint}") from None
    return batch, sizes == {None}


def space_to_data(space: Any) -> dict[str, Any]:
    """A space as data that JSON can hold."""
    if isinstance(space, spaces.Dict):
        return {"kind": "Dict", "parts": [[key, space_to_data(x)] for key, x in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"kind": "Tuple", "parts": [space_to_data(part) for part in space]}
    kind = next(cls.__name__ for cls in _SIMPLE if isinstance(space, cls))
    names = [name for name in ("n", "nvec", "start", "low", "high") if hasattr(space, name)]
    fields = {name: np.asarray(getattr(space, name)).tolist() for name in names}
    return {"kind": kind, "dtype": space.dtype.name, **fields}


def space_from_data(data: dict[str, Any]) -> Space:
    match data["kind"]:
        case "Dict":
            return spaces.Dict([(key, space_from_data(part)) for key, part in data["parts"]])
        case "Tuple":
            return spaces.Tuple(map(space_from_data, data["parts"]))
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], data["dtype"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
    low, high = (np.array(data[name], data["dtype"]) for name in ("low", "high"))
    return spaces.Box(low, high, dtype=data["dtype"])
