"""A table of action values as a Keras model, so that tabular agents are agents like the others.

A table has an *axis* for each number of the observation. A continuous number is *tile coded*: its
range is cut into tiles, several times over, each tiling shifted a little from the last. The value
is the sum over the one tile of each tiling that holds the observation, so near ones share most
of their tiles (Sutton and Barto 2018, section 9.5.4).
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from gymnasium import Space, spaces

from rlnb.backend.frameworks import Nest, Tensor, keras, tf
from rlnb.envs.spaces import bounds, parts_of
from rlnb.models.defaults import inputs_for, model_of


class Axis(NamedTuple):
    size: int
    low: float = 0
    tile_width: float = 0  # 0 for a discrete number


def axes_of(space: Space, tiles: int = 0) -> list[Axis] | None:
    """None if a part of the observation is neither discrete nor, with `tiles`, a bounded Box."""
    axes: list[Axis] = []
    for _, part in parts_of(space):
        if isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
            counts = np.ravel(part.n if isinstance(part, spaces.Discrete) else part.nvec)
            axes += map(Axis, counts.tolist(), np.ravel(part.start).tolist())
        elif tiles and isinstance(part, spaces.Box) and np.isfinite(bounds(part)).all():
            ends = zip(*(x.ravel().tolist() for x in bounds(part)), strict=True)
            # One tile more than the range needs leaves room for the shifts.
            axes += [Axis(tiles + 1, low, (high - low) / tiles or 1) for low, high in ends]
        elif _is_whole_and_bounded(part):  # such as a board
            ends = zip(*(x.ravel().tolist() for x in bounds(part)), strict=True)
            axes += [Axis(int(high - low) + 1, low, tile_width=1) for low, high in ends]
        else:
            return None
    return axes


def _is_whole_and_bounded(part: Space) -> TypeGuard[spaces.Box]:
    if not isinstance(part, spaces.Box) or np.issubdtype(part.dtype, np.floating):
        return False
    return bool(np.isfinite(bounds(part)).all())


def active_rows(numbers: Sequence[Tensor], axes: Sequence[Axis], tilings: int) -> Tensor:
    """[batch, tilings], from the observations' numbers, of which there is one for each axis."""
    row = tiling = np.arange(tilings)
    stride = 1  # shifts of 1, 3, 5... along the axes keep the tilings from lining up on a diagonal
    for x, axis in zip(numbers, axes, strict=True):
        if axis.tile_width:
            shift = np.float32(tiling * stride % tilings / tilings)
            place = (tf.cast(x[:, None], tf.float32) - axis.low) / axis.tile_width + shift
            place, stride = tf.clip_by_value(tf.floor(place), 0, axis.size - 1), stride + 2
        else:
            place = tf.cast(x[:, None], tf.int64) - int(axis.low)
        row = tf.cast(place, tf.int64) + row * axis.size
    return row


class Table(keras.Layer):
    """It takes encoded observations. With several tilings, or if `flat`, its weights are rows."""

    def __init__(
        self,
        shape: Sequence[Any],
        n_actions: int,
        start: float,
        tilings: int = 1,
        flat: bool = False,
        **keywords: Any,
    ) -> None:
        super().__init__(**keywords | {"dtype": "float32"})  # at any precision
        self.shape = tuple((int(x),) if np.isscalar(x) else tuple(x) for x in shape)  # type: ignore[arg-type]
        self.n_actions, self.start, self.tilings, self.flat = n_actions, start, tilings, flat
        sizes = [axis[0] for axis in self.shape]
        sizes = [tilings * math.prod(sizes)] if tilings > 1 or flat else sizes
        filled = keras.initializers.Constant(start / tilings)
        self.values = self.add_weight(shape=(*sizes, n_actions), initializer=filled)

    def call(self, encoded: Nest) -> Tensor:
        flat = [tf.reshape(x, [-1, math.prod(x.shape[1:])]) for x in tf.nest.flatten(encoded)]
        axes = [Axis(*axis) for axis in self.shape]
        columns = tf.split(tf.concat(flat, 1), [1 if a.tile_width else a.size for a in axes], 1)
        numbers = [
            x[:, 0] if axis.tile_width else tf.argmax(x, axis=1) + int(axis.low)
            for x, axis in zip(columns, axes, strict=True)
        ]
        return look_up(self.values.value, active_rows(numbers, axes, self.tilings))

    def get_config(self) -> dict[str, Any]:
        names = "shape", "n_actions", "start", "tilings", "flat"
        own = {name: getattr(self, name) for name in names}
        return super().get_config() | own


def look_up(values: Tensor, rows: Tensor) -> Tensor:
    """Q for each action: the sum of these rows."""
    values = tf.convert_to_tensor(values)  # export cannot translate a gather from a variable
    if len(values.shape) > 2:
        values = tf.reshape(values, [-1, values.shape[-1]])
    return tf.reduce_sum(tf.gather(values, rows), axis=1)


def table_model(
    space: Space, axes: Sequence[Axis], n_actions: int, start: float, tilings: int, flat: bool
) -> keras.Model:
    inputs, table = inputs_for(space), Table(axes, n_actions, start, tilings, flat, name="table")
    return model_of(inputs, table(tf.nest.flatten(inputs)), "q_table")
