"""Takes in a user's Keras model: builds it under the agent's seed, and keeps a private copy."""

import contextlib
import hashlib
import random
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space

from rlnb.models.encoding import encoded_zeros
from rlnb.runtime.backend import Nest, keras, tf

_seeding = threading.RLock()  # threads may make agents at once


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators that Keras initialisers draw from, then put them back."""
    with _seeding:
        python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002


def private_copy(model: Any, example: Nest) -> keras.Model:
    """A built copy with the same weights, after checking that it takes inputs like `example`."""
    if not isinstance(model, keras.Model):
        raise TypeError(
            "model must be a keras.Model, or a function of (observation_space, action_space) "
            f"that returns one; got {type(model).__name__}."
        )
    try:
        twin = _clone_layer(model)
    except Exception as error:
        raise TypeError(
            f"Keras cannot copy this {type(model).__name__}: give it and its layers a "
            f"get_config() that returns their constructor's arguments. ({error})"
        ) from error
    try:
        twin(example)
    except (ValueError, TypeError, tf.errors.InvalidArgumentError) as error:
        shapes = tf.nest.map_structure(lambda x: str((None, *x.shape[1:])), example)
        raise ValueError(
            f"The model does not take this task's observations, which reach it with shape {shapes} "
            "(Discrete ones as one-hot vectors). Make its input match."
        ) from error
    if model.weights:
        twin.set_weights(model.get_weights())
    return twin


def check_outputs(model: keras.Model, space: Space, widths: dict[str, int | None]) -> None:
    """Raise unless the model has one output of shape (batch, width) for each entry, in order."""
    found = [(None, *x.shape[1:]) for x in tf.nest.flatten(model(encoded_zeros(space, 2)))]
    if found != [(None, width or found[0][-1]) for width in widths.values()]:
        wanted = ", then ".join(f"{what}, shape (None, {n or 'n'})" for what, n in widths.items())
        raise ValueError(
            f"The model's output must be {wanted}; it has shape {', '.join(map(str, found))}. "
            "Change its last layer to match."
        )


def _clone_layer(layer: Any) -> Any:
    if isinstance(layer, keras.Sequential | keras.Function):
        return keras.models.clone_model(layer, clone_function=_clone_layer)
    if isinstance(layer, keras.layers.Lambda):  # its config would need unsafe deserialisation
        options = {"output_shape": layer._output_shape, "arguments": layer.arguments}
        return keras.layers.Lambda(layer.function, name=layer.name, **options)
    try:
        with warnings.catch_warnings(action="ignore"):  # about saving, which this is not
            config = layer.get_config()
    except NotImplementedError:
        return _clone_attributes(layer)
    if "activation" in config and hasattr(layer, "activation"):
        config["activation"] = layer.activation  # the config has no more than its name
    return type(layer).from_config(config)


def _clone_attributes(layer: keras.Layer) -> keras.Layer:
    """Copy a subclass whose constructor's arguments Keras has not kept."""

    def clone(value: Any) -> Any:
        if isinstance(value, keras.Variable):
            return keras.Variable(value.numpy(), dtype=value.dtype, trainable=value.trainable)
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(clone, value))
        if isinstance(value, dict):
            return {key: clone(item) for key, item in value.items()}
        return _clone_layer(value) if isinstance(value, keras.Layer) else value

    cls: Any = type(layer)
    twin = cls.__new__(cls)
    (keras.Model if isinstance(layer, keras.Model) else keras.Layer).__init__(twin, name=layer.name)
    for name, value in vars(layer).items():
        if name not in vars(twin):
            setattr(twin, name, clone(value))
    twin.built = layer.built  # what its `build` made has been copied with the rest
    return twin


def computation_hash(model: keras.Model, example: Nest) -> bytes:
    """The same for two models that compute the same thing from their weights."""

    def forward(weights: Nest, others: Nest) -> Nest:
        return [
            model.stateless_call(weights, others, example, training=training, return_losses=True)
            for training in (False, True)
        ]

    specs = [
        [tf.TensorSpec(v.shape, v.dtype) for v in group]
        for group in (model.trainable_variables, model.non_trainable_variables)
    ]
    graph = tf.function(forward, autograph=False).get_concrete_function(*specs).graph
    # Names differ between copies of a model, so nodes are identified by their positions.
    nodes = graph.as_graph_def().node
    position = {node.name: str(i) for i, node in enumerate(nodes)}
    digest = hashlib.blake2b()
    for node in nodes:
        sources = (source.lstrip("^").partition(":") for source in node.input)
        node.input[:] = [position[name] + colon + port for name, colon, port in sources]
        node.name = ""
        digest.update(node.SerializeToString(deterministic=True))
    return digest.digest()


def user_code_in(model: keras.Model) -> list[Any]:
    """The classes and functions in a model, any of which may read the user's globals."""
    return [
        (type(layer), getattr(layer, "function", None), getattr(layer, "activation", None))
        for layer in model._flatten_layers()
    ]
