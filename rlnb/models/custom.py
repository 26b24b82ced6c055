"""Takes in a user's Keras model: checks it, and keeps a private copy."""

import contextlib
import functools
import hashlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space

from rlnb.compiler.canonical import canonical_library
from rlnb.models.encoding import encoded_zeros
from rlnb.runtime.backend import Nest, keras, tf
from rlnb.runtime.code import is_library

_CHANGEABLE: tuple[str, ...]
_CHANGEABLE = "function", "arguments", "activation", "rate", "stddev", "scale", "offset", "momentum"
_CHANGEABLE += "use_bias", "activity_regularizer"


def private_copy(model: Any, example: Nest) -> keras.Model:
    """A built copy with the same weights, after checking that it takes inputs like `example`."""
    if not isinstance(model, keras.Model):
        raise TypeError(
            "model must be a keras.Model, or a function of (observation_space, action_space) "
            f"that returns one; got {type(model).__name__}."
        )
    try:
        duplicate = _clone_layer(model, {})
    except Exception as error:
        raise TypeError(
            f"Keras cannot copy this {type(model).__name__}: give it and its layers a "
            f"get_config() that returns their constructor's arguments. ({error})"
        ) from error
    try:
        duplicate(example)
    except (ValueError, TypeError, tf.errors.InvalidArgumentError) as error:
        shapes = tf.nest.map_structure(lambda x: str((None, *x.shape[1:])), example)
        raise ValueError(
            f"The model does not take this task's observations, which reach it with shape {shapes} "
            "(Discrete ones as one-hot vectors). Make its input match."
        ) from error
    if model.built and len(duplicate.weights) != len(model.weights):
        raise TypeError(
            f"A copy of this {type(model).__name__} has {len(duplicate.weights)} weights, not "
            f"{len(model.weights)}. A layer is probably shared with one that Keras rebuilds from "
            "its get_config(), such as TimeDistributed: call the shared layer directly instead."
        )
    if model.weights:
        duplicate.set_weights(model.get_weights())
    return duplicate


def check_outputs(model: keras.Model, space: Space, widths: dict[str, int | None]) -> None:
    """Raise unless the model has one output of shape (batch, width) for each entry, in order."""
    found = [(None, *x.shape[1:]) for x in tf.nest.flatten(model(encoded_zeros(space, 2)))]
    if found != [(None, width or found[0][-1]) for width in widths.values()]:
        wanted = ", then ".join(f"{what}, shape (None, {n or 'n'})" for what, n in widths.items())
        raise ValueError(
            f"The model's output must be {wanted}; it has shape {', '.join(map(str, found))}. "
            "Change its last layer to match."
        )


def call_with(
    model: keras.Model, weights: Nest, others: Nest, inputs: Nest, training: bool
) -> tuple[Nest, Nest, Nest]:
    """The outputs for these weights, the new values of the untrained ones, and the penalties.

    Before Keras 3.16, `stateless_call` fails on a model whose `call` does not take `training`.
    """
    variables = *model.trainable_variables, *model.non_trainable_variables
    values = list(zip(variables, (*weights, *others), strict=True))
    with keras.StatelessScope(values, collect_losses=True) as scope:
        outputs, penalties = model(inputs, training=training), model.losses
    return outputs, [*map(scope.get_current_value, model.non_trainable_variables)], penalties


def ends_in_softmax(model: keras.Model, space: Space) -> list[bool]:
    """For each output: whether it is probabilities, whatever the weights and the input."""
    random = np.random.default_rng(0)

    def noise(like: Any) -> Any:
        return tf.cast(0.1 * random.standard_normal(tuple(like.shape)), like.dtype)

    weights = [noise(v) for v in model.trainable_variables]
    inputs = tf.nest.map_structure(noise, encoded_zeros(space, 3))
    outputs, *_ = call_with(model, weights, model.non_trainable_variables, inputs, False)
    found = map(np.asarray, tf.nest.flatten(outputs))
    slack = {2: 1e-2}  # for numbers of 2 bytes
    return [
        bool((x >= 0).all() and abs(np.float32(x).sum(-1) - 1).max() < slack.get(x.itemsize, 1e-4))
        for x in found
    ]


def refuse_softmax(what: str) -> ValueError:
    return ValueError(
        f"The model's output for {what} ends in softmax, so it always sums to 1 and cannot be "
        "learned. Give that layer no activation."
    )


def _clone_layer(layer: Any, made: dict[int, Any]) -> Any:
    """`made` has the copies so far, so that a layer used in two places stays one layer."""
    if id(layer) not in made:
        made[id(layer)] = _new_layer(layer, made)
    return made[id(layer)]


def _new_layer(layer: Any, made: dict[int, Any]) -> Any:
    if isinstance(layer, keras.Sequential | keras.Function):
        return keras.models.clone_model(layer, clone_function=lambda x: _clone_layer(x, made))
    if isinstance(layer, keras.layers.Lambda):  # its config would need unsafe deserialisation
        options = {"output_shape": vars(layer)["_output_shape"], "arguments": layer.arguments}
        options["dtype"] = layer.dtype_policy
        return keras.layers.Lambda(layer.function, name=layer.name, **options)
    try:
        with warnings.catch_warnings(action="ignore"):  # about saving, which this is not
            config = layer.get_config()
    except NotImplementedError:
        return _clone_attributes(layer, made)
    if getattr(layer, "_layers", ()) and not is_library(type(layer).__module__) and layer.built:
        return _clone_attributes(layer, made)  # its constructor would make the shared ones anew
    if "activation" in config and hasattr(layer, "activation"):
        config["activation"] = layer.activation  # the config has no more than its name
    return type(layer).from_config(config)


def _clone_attributes(layer: keras.Layer, made: dict[int, Any]) -> keras.Layer:
    """Copy a subclass whose constructor's arguments Keras has not kept."""

    def clone(value: Any) -> Any:
        if isinstance(value, keras.Variable):
            return keras.Variable(value.numpy(), dtype=value.dtype, trainable=value.trainable)
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(clone, value))
        if isinstance(value, dict):
            return {key: clone(item) for key, item in value.items()}
        return _clone_layer(value, made) if isinstance(value, keras.Layer) else value

    cls: Any = type(layer)
    duplicate = cls.__new__(cls)
    (keras.Model if isinstance(layer, keras.Model) else keras.Layer).__init__(
        duplicate, name=layer.name, dtype=layer.dtype_policy
    )
    for name, value in vars(layer).items():
        if name not in vars(duplicate):
            setattr(duplicate, name, clone(value))
    duplicate.built = layer.built  # what its `build` made has been copied with the rest
    return duplicate


def computation_hash(model: keras.Model, example: Nest) -> bytes:
    """The same for two models that compute the same thing from their weights."""

    def forward(weights: Nest, others: Nest) -> Nest:
        return [call_with(model, weights, others, example, training) for training in (False, True)]

    specs = [
        [tf.TensorSpec(v.shape, v.dtype) for v in group]
        for group in (model.trainable_variables, model.non_trainable_variables)
    ]
    traced = tf.function(forward, autograph=False).get_concrete_function(*specs)
    constants = [x.numpy().tobytes() for x in traced.captured_inputs if x.dtype != tf.resource]
    return hashlib.blake2b(b"".join([canonical_library(traced), *constants])).digest()


@contextlib.contextmanager
def in_precision(name: str) -> Iterator[None]:
    """Layers that are made inside take this policy. Keras keeps one for each thread."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def layers_in(model: keras.Model) -> list[keras.Layer]:
    """The model, and its layers at every depth."""
    return model._flatten_layers()  # noqa: SLF001


def owners(model: keras.Model) -> list[keras.Layer]:
    """The innermost layer that holds each trainable weight."""
    by_size = sorted(layers_in(model), key=lambda layer: -len(layers_in(layer)))
    owner = {id(w): layer for layer in by_size for w in layer.trainable_variables}
    return [owner[id(weight)] for weight in model.trainable_variables]


def user_code_in(model: keras.Model) -> list[Any]:
    """Each layer's class and attributes, which may change, or read the user's globals."""

    def attributes(layer: keras.Layer) -> dict[str, Any]:
        if is_library(type(layer).__module__):
            return {name: x for name in _CHANGEABLE if (x := vars(layer).get(name)) is not None}
        return {
            name: x
            for name, x in vars(layer).items()
            if name not in _kept_by_keras()
            if not any(isinstance(y, keras.Layer | keras.Variable) for y in tf.nest.flatten(x))
        }

    return [(type(layer), attributes(layer)) for layer in layers_in(model)]


@functools.cache
def _kept_by_keras() -> set[str]:
    (layer := keras.layers.Identity())(tf.zeros([1, 1]))
    return {*vars(layer), *vars(keras.Model()), "_build_shapes_dict", "_parent_path"}
