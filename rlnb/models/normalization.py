"""Keras's `Normalization` layer: in a user's model, and in front of an agent's own."""

import functools
from typing import Any

from rlnb.backend.frameworks import Tensor, keras
from rlnb.maths.running import CLIP, EPSILON, RunningMoments
from rlnb.models.copying import layers_in


def normalization_layers(model: keras.Layer) -> list[keras.Layer]:
    """Those that keep their statistics in weights, as they were not given any to start with."""
    found = [x for x in layers_in(model) if isinstance(x, keras.layers.Normalization)]
    return [layer for layer in found if layer.input_mean is None]


def normalize_by_weights(model: keras.Layer) -> None:
    """Have each `Normalization` layer compute from its weights at every call.

    Keras's computes from constants, which only `adapt` and `finalize_state` renew. Those would
    be left behind by checkpoints and `set_weights`, and be baked into compiled programs.
    """
    for layer in normalization_layers(model):
        layer.call = functools.partial(_call_with_fresh_constants, layer)


def _call_with_fresh_constants(layer: keras.Layer, *arguments: Any, **keywords: Any) -> Tensor:
    # They go on a stand-in, as they may belong to a graph, and other threads use the layer.
    stand_in = object.__new__(type(layer))
    vars(stand_in).update(vars(layer))
    stand_in.finalize_state()
    return type(layer).call(stand_in, *arguments, **keywords)


def standardizer(moments: RunningMoments) -> keras.Model:
    """`moments.standardize` as a model, whose weights are the very variables of `moments`.

    It has only Keras's own layers, so that a file of it opens without rlnb.
    """
    shape = tuple(moments.mean.shape)
    layer = keras.layers.Normalization(tuple(range(1, len(shape) + 1)), dtype="float64")
    layer.build((None, *shape))
    variables = moments.mean, moments.variance, moments.count
    for weight, variable in zip(layer.weights, variables, strict=True):
        vars(weight).update(_value=variable, _dtype="float64")
    normalize_by_weights(layer)

    inputs = keras.Input(shape)
    x = keras.ops.cast(inputs, "float64")
    # The layer divides by σ, and the agent by √(σ² + ε). The layer's slope, 1 / σ, converts.
    z = layer(x)
    slope = layer(x + 1) - z
    z = z / keras.ops.sqrt(1 + EPSILON * keras.ops.square(slope))
    return keras.Model(inputs, keras.ops.clip(keras.ops.cast(z, "float32"), -CLIP, CLIP))
