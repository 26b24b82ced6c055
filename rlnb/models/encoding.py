"""Turns observations into the floats that a network takes."""

from gymnasium import Space, spaces

from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.spaces import map_space, zeros


def encode(space: Space, observation: Nest) -> Nest:
    """Discrete values become one-hot. The rest keep their shapes and values, pixels included."""
    return map_space(_encode_part, space, observation)


def encoded_zeros(space: Space, n: int) -> Nest:
    """A batch of the shapes that `encode` gives."""
    return encode(space, tf.nest.map_structure(tf.constant, zeros(space, n)))


def _encode_part(space: Space, x: Tensor) -> Tensor:
    if isinstance(space, spaces.Discrete):
        return tf.one_hot(x - int(space.start), int(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        x = tf.reshape(tf.cast(x, tf.int64) - space.start.astype("i8"), [-1, space.nvec.size])
        return tf.concat([tf.one_hot(x[:, i], int(n)) for i, n in enumerate(space.nvec.flat)], 1)
    return tf.cast(x if space.shape else x[:, None], tf.float32)
