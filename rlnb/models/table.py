"""A table of action values as a Keras model, so that tabular agents are agents like the others."""

from typing import Any

from gymnasium import Space, spaces

from rlnb.models.defaults import inputs_for, model_of
from rlnb.runtime.backend import Nest, Tensor, keras, tf


def table_shape(space: Space) -> tuple[int, ...] | None:
    """An axis for each discrete part of an observation. None if it has any other part."""
    if isinstance(space, spaces.Discrete):
        return (int(space.n),)
    if isinstance(space, spaces.MultiDiscrete):
        return tuple(space.nvec.ravel().tolist())
    if not isinstance(space, spaces.Tuple):
        return None
    parts = [table_shape(part) for part in space]
    return None if None in parts else tuple(n for part in parts for n in part or ())


def row_of(one_hots: Nest, shape: tuple[int, ...]) -> Tensor:
    """The number of each encoded observation's row."""
    joined, row, start = tf.concat(tf.nest.flatten(one_hots), axis=1), 0, 0
    for size in shape:
        row = row * size + tf.argmax(joined[:, start : start + size], axis=1)
        start += size
    return row


class Table(keras.Layer):
    def __init__(self, shape: tuple[int, ...], n_actions: int, start: float, **keywords: Any):
        super().__init__(**keywords)
        self.shape, self.n_actions, self.start = tuple(shape), n_actions, start
        filled = keras.initializers.Constant(start)
        self.values = self.add_weight(shape=(*shape, n_actions), initializer=filled)

    def call(self, one_hots: Nest) -> Tensor:
        rows = tf.reshape(self.values, [-1, self.n_actions])
        return tf.gather(rows, row_of(one_hots, self.shape))

    def get_config(self) -> dict[str, Any]:
        own = {"shape": self.shape, "n_actions": self.n_actions, "start": self.start}
        return super().get_config() | own


def table_model(space: Space, n_actions: int, start: float) -> keras.Model:
    inputs, shape = inputs_for(space), table_shape(space)
    assert shape is not None
    table = Table(shape, n_actions, start, name="table")
    return model_of(inputs, table(tf.nest.flatten(inputs)), "q_table")
