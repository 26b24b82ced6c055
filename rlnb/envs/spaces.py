"""How the values of a Gymnasium space are held as arrays."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import optree
from gymnasium import Space, spaces

from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.actions import Actions
from rlnb.envs.errors import BrokenContract

_SIMPLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_COUNTED = (spaces.Discrete, spaces.MultiDiscrete)
_FLOAT = np.dtype(np.float32)
_FAR = 1e20  # a bound beyond this stands for none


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
        "MultiBinary, Tuple or Dict, for example through gymnasium.wrappers.TransformObservation, "
        "or leave a part of a Dict out with gymnasium.wrappers.FilterObservation."
    )


def parts_of(space: Space) -> list[tuple[str, Any]]:
    """Each simple part with its name, such as "observation['speed']", in the order of a nest."""
    paths, parts, _ = optree.tree_flatten_with_path(map_space(lambda part: part, space))
    names = ("observation" + "".join(f"[{key!r}]" for key in path) for path in paths)
    return list(zip(names, parts, strict=True))


def keyed_parts(space: Space) -> list[tuple[tuple[Any, ...], Any]]:
    """Each simple part with the keys that lead to it, in the space's own order."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return [((key, *keys), part) for key, x in inner for keys, part in keyed_parts(x)]
    return [((), space)]


def dtype_of(space: Space) -> np.dtype:
    """Bytes stay bytes, so frames are small; other integers are int64, and floats float32."""
    dtype: Any = space.dtype
    if dtype.kind == "f":
        return _FLOAT
    return (
        dtype if dtype.itemsize == 1 and not isinstance(space, spaces.Discrete) else np.dtype("i8")
    )


def outside(part: Any, x: Any) -> Any:
    """Where an array or a tensor of a Discrete or MultiDiscrete part's values lies outside it."""
    count = part.n if isinstance(part, spaces.Discrete) else part.nvec.astype("i8")
    start = np.asarray(part.start, "i8")
    return (x < start) | (x >= start + count)


def counted_parts(space: Space, value: Nest) -> list[tuple[Any, Any]]:
    """The Discrete and MultiDiscrete parts, with their values."""
    pairs = zip(parts_of(space), optree.tree_leaves(value), strict=True)
    return [(part, x) for (_, part), x in pairs if isinstance(part, _COUNTED)]


class Stray(BrokenContract):
    """An observation that its space does not hold."""

    def __init__(self, value: Any, space: Space, when: str = "") -> None:
        self.value, self.space = value, space
        super().__init__(
            f"The environment gave the observation {value}{when and ' '}{when}, which is not in "
            f"{space}. Mend the observation, or the observation_space."
        )

    def at(self, when: str) -> "Stray":
        return Stray(self.value, self.space, when)


def check_inside(space: Space, observations: Nest) -> None:
    for part, x in counted_parts(space, observations):
        _check_part(part, x)


def _check_part(part: Space, x: np.ndarray) -> None:
    if (wrong := outside(part, x)).any():
        raise Stray(x[tuple(np.argwhere(wrong)[0][: x.ndim - len(part.shape or ())])], part)


def _as_array(part: Space, batch: Any) -> np.ndarray:
    dtype = dtype_of(part)
    try:
        array = np.array(batch, dtype if dtype.kind == "f" else None)
    except (ValueError, TypeError):
        array = None
    if array is None or array.shape[1:] != part.shape or array.dtype.kind not in "biuf":
        odd = f"that is no array of numbers of one shape ({batch[0]!r:.100})"
        raise BrokenContract(
            "The environment's reset() or step() gave an observation "
            f"{odd if array is None else f'of shape {array.shape[1:]}'}, but its "
            f"observation_space says {part.shape}, for {part}."
        )
    if array.dtype != dtype:  # 2.5 or 300 would silently become another byte
        with np.errstate(invalid="ignore"):
            given, array = array, array.astype(dtype)
        if (changed := given != array).any():
            raise Stray(given[changed][0], part)
    if isinstance(part, _COUNTED):
        _check_part(part, array)
    return array


def _checked_map(function: Callable[..., Any], space: Space, *values: Nest) -> Nest:
    try:
        return map_space(function, space, *values)
    except BrokenContract:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise BrokenContract(
            f"The environment's reset() or step() gave an observation without the parts of its "
            f"observation_space, {space}: {values[0]!r:.200}."
        ) from error


def as_arrays(space: Space, batch: Nest) -> Nest:
    """A checked copy in the dtypes that rlnb uses: environments may reuse their own arrays."""
    return _checked_map(_as_array, space, batch)


def stack(space: Space, observations: Sequence[Nest]) -> Nest:
    """Single observations as one such batch."""
    if type(space) is spaces.Box:
        return _as_array(space, observations)
    return _checked_map(lambda part, *values: _as_array(part, values), space, *observations)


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
    """Whether it can be read as [height, width, channels], or as bytes in [height, width]."""
    if not isinstance(space, spaces.Box) or min(space.shape[:2], default=0) < 8:
        return False
    return len(space.shape) == 3 or (len(space.shape) == 2 and space.dtype == np.uint8)


def picture_axes(space: Space) -> tuple[int, int] | None:
    """The axes of height and width, if the space holds pictures. Any others are channels.

    They are two neighbouring axes of at least 8: the two that are equal, or else the largest.
    """
    shape = space.shape or ()
    if not isinstance(space, spaces.Box) or len(shape) < (2 if space.dtype == np.uint8 else 3):
        return None
    sides = [(a, b, i) for i, (a, b) in enumerate(itertools.pairwise(shape)) if min(a, b) >= 8]
    best = max(sides, key=lambda side: (side[0] == side[1], side[0] * side[1]), default=None)
    return best and (best[2], best[2] + 1)


def has_image(space: Space) -> bool:
    return any(picture_axes(part) for _, part in parts_of(space))


def bounds(space: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """Infinite where the space has none, or only the largest number of its type."""
    low, high = space.low.astype(float), space.high.astype(float)
    return np.where(low > -_FAR, low, -np.inf), np.where(high < _FAR, high, np.inf)


def action_scale(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The middle of each action's range, and half its width. Without two bounds, that is 1."""
    low, high = bounds(space)
    with np.errstate(invalid="ignore"):
        both = np.isfinite(high - low)
        middle = np.where(both, (low + high) / 2, np.clip(0, low + 1, high - 1))
    reach = np.where(both & (high > low), (high - low) / 2, 1)
    return middle.astype(np.float32), reach.astype(np.float32)


def to_env_action(actions: Actions, action: Tensor) -> Tensor:
    """Agents number their actions from 0 and draw real ones unbounded; environments do neither."""
    space = actions.space
    if isinstance(space, spaces.Discrete):
        return action + int(space.start) if space.start else action
    if len(actions.counts):
        parts = action[:, None] // actions.strides % actions.counts if actions.combined else action
        return tf.reshape(parts + actions.starts, [action.shape[0], *space.shape])
    # Rounding a float64 bound to float32 may put it just outside the space.
    low, high = space.low.astype(np.float32), space.high.astype(np.float32)
    low = np.where(low < space.low, np.nextafter(low, high), low)
    high = np.where(high > space.high, np.nextafter(high, low), high)
    action = tf.clip_by_value(action, low, high)
    return tf.cast(tf.round(action), tf.int64) if actions.rounded else action


def to_agent_mask(actions: Actions, mask: Tensor) -> Tensor:
    """A batch of the task's masks, of any shape and type, as the agent's actions need them."""
    mask = tf.reshape(tf.cast(mask, tf.bool), [mask.shape[0], -1])
    return actions.viewed_mask(mask, lambda x: tf.cast(x, tf.float32))


def _is_plainly_valid(space: Any, observation: Any) -> bool:
    """A quick test for the usual observations: finite floats for a Box, or a Discrete's number."""
    if type(space) is spaces.Discrete and isinstance(observation, int | np.integer):
        return space.start <= observation < space.start + space.n
    if type(space) is not spaces.Box or type(observation) is not np.ndarray:
        return False
    fits = space.shape in (observation.shape, observation.shape[1:])
    are_floats = observation.dtype.kind == space.dtype.kind == "f"
    return fits and are_floats and np.count_nonzero(np.isfinite(observation)) == observation.size


def as_batch(space: Space, observation: Nest) -> tuple[Nest, bool]:
    """Check a user's observation or batch. Returns a batch, and whether it was a single one."""
    if _is_plainly_valid(space, observation):
        array = np.array(observation, dtype_of(space), order="C")
        return (array[None], True) if array.shape == space.shape else (array, False)
    sizes: set[int | None] = set()

    def check(part: Space, value: Any) -> np.ndarray:
        array, shape = np.asarray(value), tuple(part.shape or ())
        if array.shape != shape and array.shape[1:] != shape:
            raise ValueError(f"its shape is {array.shape}, not {shape} or (batch, *{shape})")
        if array.dtype == object:  # as is a row of a frame whose columns differ in type
            array = np.array(array.tolist())
        if array.dtype.kind not in "biuf":
            raise ValueError("it holds something other than numbers")
        if not np.isfinite(array).all():
            raise ValueError("it holds NaN or infinity")
        whole = dtype_of(part).kind != "f"
        if (whole and np.any(array.astype(dtype_of(part)) != array)) or (
            isinstance(part, _COUNTED) and outside(part, array).any()
        ):
            raise ValueError(f"{value!s:.100} is not one of its values")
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
