"""Looks at the hidden units of any Keras model, and says which are dead or saturated."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from rlnb.backend.frameworks import Nest, Tensor, keras, tf
from rlnb.models.copying import layers_in

_PROBES = -2000.0, -1000.0, 0.0, 1000.0, 2000.0  # inputs at which an activation shows its shape
_NEAR_A_LIMIT = 0.005  # of an activation's range, which for tanh means beyond ±0.99
_NEARLY_ALWAYS = 0.9  # of the observations


class Units(NamedTuple):
    """What one layer's activation gave for a batch. The last axis counts the units."""

    outputs: Tensor
    limits: Tensor | None  # the lowest and the highest output, if the activation has both


class _Recording:
    """The first call of each layer that applies an activation."""

    def __init__(self) -> None:
        self.units: list[Units] = []
        self._seen: set[int] = set()
        self._past_weights = False  # what comes before any weights only prepares the observation

    def add(self, layer: keras.Layer, inputs: Nest, outputs: Nest) -> None:
        self._past_weights |= bool(layer.weights)
        if id(layer) in self._seen or not self._past_weights or not _is_floats(outputs):
            return
        self._seen.add(id(layer))
        activation = getattr(layer, "activation", None)
        if not layer.weights and _is_floats(inputs) and inputs.shape == outputs.shape:
            activation = layer.call  # it may be an activation by itself, as `ReLU()` is
        if not callable(activation):
            return
        far_below, below, middle, above, far_above = values = _probed(activation, outputs)
        if np.allclose(np.diff(values), above - middle, rtol=0.05):  # a straight line
            return
        is_bounded = np.allclose([far_below, far_above], [below, above], atol=0.01)
        limits = tf.constant(sorted([far_below, far_above])) if is_bounded else None
        self.units.append(Units(tf.cast(outputs, tf.float32), limits))


_recording: ContextVar[_Recording | None] = ContextVar("recording", default=None)


@contextlib.contextmanager
def recording_units(models: Iterable[keras.Model]) -> Iterator[list[Units]]:
    """Gives a list, which gains the `Units` of these models as the block calls them.

    It sees an activation that is a layer, or a layer's `activation`. What that does is found by
    running it, so it may be the user's own.
    """
    leaves = {id(x): x for model in models for x in layers_in(model) if len(layers_in(x)) == 1}
    own_calls = {key: vars(layer).get("call") for key, layer in leaves.items()}
    for layer in leaves.values():
        vars(layer)["call"] = _recorded(layer, layer.call)
    recording = _Recording()
    token = _recording.set(recording)
    try:
        yield recording.units
    finally:
        _recording.reset(token)
        for key, layer in leaves.items():
            if own_calls[key] is None:
                del vars(layer)["call"]
            else:
                vars(layer)["call"] = own_calls[key]


def _recorded(layer: keras.Layer, call: Callable[..., Nest]) -> Callable[..., Nest]:
    @functools.wraps(call)
    def recorded(*arguments: Nest, **keywords: Nest) -> Nest:
        outputs = call(*arguments, **keywords)
        if recording := _recording.get():  # another thread may be using the same layer
            recording.add(layer, arguments[0] if len(arguments) == 1 else None, outputs)
        return outputs

    return recorded


def _is_floats(x: Nest) -> bool:
    return tf.is_tensor(x) and x.dtype.is_floating and x.shape.is_fully_defined()


def _probed(activation: Callable[[Tensor], Tensor], like: Tensor) -> list[float]:
    """What the activation gives for each of `_PROBES`."""
    with tf.init_scope():  # at once, even while a graph is being traced
        inputs = [tf.constant(x, like.dtype, (1, *like.shape[1:])) for x in _PROBES]
        return [float(np.ravel(activation(x))[0]) for x in inputs]


def dead_share(layers: list[Units]) -> float:
    """The share of the units that gave the same output for every observation."""
    dead = []
    for outputs, _ in layers:
        is_constant = np.ptp(outputs, axis=0) <= 1e-6 * (1 + np.abs(outputs[0]))
        # A convolution's unit is a filter, which has an output at each place in the picture.
        dead.append(is_constant.reshape(-1, outputs.shape[-1]).all(axis=0))
    return float(np.concatenate(dead).mean())


def saturated_share(layers: list[Units]) -> float | None:
    """Of the units that have two limits, the share that were nearly always at one of them."""
    saturated = []
    for outputs, limits in layers:
        if limits is None:
            continue
        low, high = limits
        at_a_limit = np.minimum(outputs - low, high - outputs) < _NEAR_A_LIMIT * (high - low)
        saturated.append(at_a_limit.reshape(-1, outputs.shape[-1]).mean(axis=0) >= _NEARLY_ALWAYS)
    return float(np.concatenate(saturated).mean()) if saturated else None
