"""Puts the encoding of observations inside a model, for use with no agent to do it.

It is `encode` in Keras's own operations, so that a file of the model opens without rlnb.
"""

from gymnasium import Space, spaces

from rlnb.backend.frameworks import Nest, Tensor, keras
from rlnb.envs.spaces import map_space, parts_of
from rlnb.models.defaults import model_of

_COUNTED = spaces.Discrete, spaces.MultiDiscrete
_ENCODES = "rlnb_encodes"  # an attribute of a model whose last layer is all but the encoding


def raw_inputs(space: Space) -> tuple[Nest, Nest]:
    """Keras inputs for observations as the task gives them, and their encoded form."""
    inputs = map_space(_input, space)
    return inputs, map_space(_encoded, space, inputs)


def taking_raw_observations(model: keras.Model, space: Space) -> keras.Model:
    """The model, behind the one-hot encoding of any Discrete and MultiDiscrete parts."""
    if not any(isinstance(part, _COUNTED) for _, part in parts_of(space)):
        return model
    inputs, encoded = raw_inputs(space)
    whole = model_of(inputs, model(encoded), f"encoding_and_{model.name}")
    setattr(whole, _ENCODES, True)
    return whole


def without_encoding(model: keras.Model) -> keras.Model:
    """Undoes `taking_raw_observations`, for an agent, which encodes observations itself."""
    return model.layers[-1] if getattr(model, _ENCODES, False) else model


def _input(part: Space) -> Tensor:
    return keras.Input(part.shape, dtype="int64" if isinstance(part, _COUNTED) else "float32")


def _encoded(part: Space, x: Tensor) -> Tensor:
    if isinstance(part, spaces.Discrete):
        return _one_hot(x, part.start, part.n)
    if isinstance(part, spaces.MultiDiscrete):
        columns = keras.ops.unstack(
            keras.layers.Reshape((part.nvec.size,), dtype="int64")(x), axis=1
        )
        vectors = map(_one_hot, columns, part.start.flat, part.nvec.flat)
        return keras.ops.concatenate(list(vectors), axis=1)
    return x if part.shape else keras.ops.expand_dims(x, 1)


def _one_hot(x: Tensor, start: int, count: int) -> Tensor:
    return keras.ops.one_hot(x - int(start), int(count))
