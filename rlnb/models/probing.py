"""Finds out what a user's model does by running it, whatever layers it is made of."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlnb.backend.frameworks import Nest, Tensor, keras, tf
from rlnb.envs.spaces import map_space, picture_axes
from rlnb.models.copying import copy_model, layers_in
from rlnb.models.custom import call_with, random_inputs
from rlnb.models.encoding import encoded_zeros

Limits = tuple[np.ndarray, np.ndarray]  # the lowest and the highest value of each number
_ROWS = 4


def _outputs_of_random_weights(
    model: keras.Model, space: Space, sizes: np.ndarray
) -> list[np.ndarray]:
    """Each output, with some rows for each size of weights. Rows that overflow are left out."""
    random = np.random.default_rng(0)
    inputs = random_inputs(encoded_zeros(space, _ROWS))
    trainable = {id(variable) for variable in model.trainable_variables}
    runs = []
    for size in sizes:
        values = [
            tf.cast(size * random.standard_normal(tuple(v.shape)), v.dtype)
            if id(v) in trainable
            else v
            for v in model.variables
        ]
        outputs = call_with(model, values, inputs, training=False).outputs
        runs.append([tf.cast(x, tf.float32).numpy() for x in tf.nest.flatten(outputs)])
    stacked = [np.concatenate(rows) for rows in zip(*runs, strict=True)]
    return [x[np.isfinite(x).reshape(len(x), -1).all(axis=1)] for x in stacked]


def ends_in_softmax(model: keras.Model, space: Space, counts: Sequence[int] = ()) -> list[bool]:
    """For each output: whether it is probabilities, whatever the weights and the input.

    With `counts`, the question is whether each run of that many numbers is.
    """

    def is_probabilities(x: np.ndarray) -> bool:
        sums = [run.sum(axis=-1) for run in np.split(x, np.cumsum(counts[:-1], dtype=int), -1)]
        sum_to_1 = np.allclose(sums, 1, atol=0.01)  # 16-bit layers need that much
        return bool(len(x) and sum_to_1 and (x >= 0).all())

    outputs = _outputs_of_random_weights(model, space, np.array([0.1, 1.0, 3.0]))
    return [is_probabilities(x) for x in outputs]


def ends_in_sigmoid(model: keras.Model, space: Space, n: int) -> bool:
    """Whether each of the first output's `n` numbers runs from 0 to 1."""
    first = _outputs_of_random_weights(model, space, np.array([3.0]))[0]
    may_do = bool(((first >= 0) & (first <= 1)).all())  # a quick look, which clears most models
    return may_do and limits_are(output_limits(model, space, n), 0, 1)


def refuse_softmax(what: str) -> ValueError:
    return ValueError(
        f"The model's output for {what} ends in softmax, so it always sums to 1 and cannot be "
        "learned. Give that layer no activation."
    )


def output_limits(model: keras.Model, space: Space, n: int) -> Limits:
    """How far the first `n` numbers of the first output go, with weights up to huge ones."""
    first = _outputs_of_random_weights(model, space, np.geomspace(1, 1000, 32))[0][:, :n]
    return first.min(axis=0, initial=np.inf), first.max(axis=0, initial=-np.inf)


def limits_are(limits: Limits, low: np.ndarray | float, high: np.ndarray | float) -> bool:
    """Whether they are these, to a hundredth of the range."""
    low, high = np.ravel(low), np.ravel(high)
    error = np.maximum(abs(limits[0] - low), abs(limits[1] - high))
    return bool(np.isfinite(high - low).all() and (error <= 0.01 * (high - low)).all())


def multiplies_raw_observations(model: keras.Model, space: Space) -> bool:
    """Whether each number that `normalize_observations` would change meets a matrix as it is.

    If not, the model scales it or takes it as an index, and standardising it would do harm.
    """
    model = copy_model(model)
    multiplied: list[np.ndarray] = []
    for layer in layers_in(model):
        is_leaf = len(layers_in(layer)) == 1
        if is_leaf and any(weight.ndim > 1 for weight in layer.weights):
            layer.call = functools.partial(_note_input, layer.call, multiplied)
    inputs = random_inputs(encoded_zeros(space, _ROWS))
    inputs = tf.nest.map_structure(lambda x: tf.round(x * 255) / 256, inputs)  # exact in 16 bits
    model(inputs, training=True)
    seen = np.concatenate([[], *multiplied])

    def is_raw(part: Space, x: Tensor) -> bool:
        would_change = isinstance(part, spaces.Box) and not picture_axes(part)
        return not would_change or bool(np.isin(x, seen).all())

    return all(tf.nest.flatten(map_space(is_raw, space, inputs)))


def _note_input(
    call: Callable[..., Nest], noted: list[np.ndarray], *arguments: Any, **keywords: Any
) -> Nest:
    """Call a layer. Note its input if the output is a smooth function of it, unlike a look-up."""
    tensors = [x for x in tf.nest.flatten(arguments) if tf.is_tensor(x) and x.dtype.is_floating]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        outputs = call(*arguments, **keywords)
    if tensors and tf.executing_eagerly() and tape.gradient(outputs, tensors[0]) is not None:
        noted.append(tf.cast(tensors[0], tf.float32).numpy().ravel())
    return outputs
