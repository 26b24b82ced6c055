"""Takes in a user's Keras model: checks it, and keeps a private copy."""

import contextlib
import functools
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from rlnb.backend.code import is_library
from rlnb.backend.compiler.canonical import canonical_library
from rlnb.backend.compiler.watch import Watch
from rlnb.backend.frameworks import Nest, Tensor, keras, tf
from rlnb.models.copying import copy_model, layers_in, reseed
from rlnb.models.encoding import encoded_zeros
from rlnb.models.normalization import normalize_by_weights

_CHANGEABLE: tuple[str, ...]
_CHANGEABLE = "function", "arguments", "activation", "rate", "stddev", "scale", "offset", "momentum"
_CHANGEABLE += "use_bias", "activity_regularizer"


class Call(NamedTuple):
    """What a call of a model gives."""

    outputs: Nest
    values: list[Tensor]  # of `model.variables`, afterwards
    penalties: list[Tensor]  # from regularisers and `add_loss`
    drops_writes: bool  # whether it set a variable that is not the model's, to no effect


def call_with(model: keras.Model, values: Sequence[Tensor], inputs: Nest, training: bool) -> Call:
    """Call the model as if `model.variables` had these values. It changes none of them.

    Before Keras 3.16, `stateless_call` fails on a model whose `call` does not take `training`.
    """
    variables = model.variables
    mapping = list(zip(variables, values, strict=True))
    with keras.StatelessScope(mapping, collect_losses=True) as scope:
        outputs = model(inputs, training=training)
        penalties = model.losses
    known = {id(v) for v in (*variables, *model.metrics_variables)}
    drops_writes = not known.issuperset(scope.state_mapping)
    return Call(outputs, [scope.get_current_value(v) for v in variables], penalties, drops_writes)


def random_inputs(example: Nest) -> Nest:
    """Always the same numbers from 0 to 1, which a model that takes indices can take too."""
    random = np.random.default_rng(0)
    return tf.nest.map_structure(lambda x: tf.cast(random.random(x.shape), x.dtype), example)


def private_copy(model: object, example: Nest) -> keras.Model:
    """A built copy that takes inputs like `example`, and is checked to be a true one."""
    if not isinstance(model, keras.Model):
        raise TypeError(
            "model must be a keras.Model, or a function of (observation_space, action_space) "
            f"that returns one; got {type(model).__name__}."
        )
    duplicate = copy_model(model)
    _check_same_parts(model, duplicate)
    try:
        duplicate(example)
    except (ValueError, TypeError, tf.errors.InvalidArgumentError) as error:
        shapes = tf.nest.map_structure(lambda x: str((None, *x.shape[1:])), example)
        raise ValueError(
            f"The model does not take this task's observations, which reach it with shape {shapes} "
            "(Discrete ones as one-hot vectors). Make its input match."
        ) from error
    normalize_by_weights(duplicate)

    inputs = random_inputs(example)
    _check_independent(model, duplicate, inputs)
    # A model that is not built yet has no outputs of its own, and is left unbuilt.
    if model.built and len(model.variables) == len(duplicate.variables):
        duplicate.set_weights(model.get_weights())  # a layer may have counted that first call
        _check_same_outputs(model, duplicate, inputs)
    reseed(duplicate)
    return duplicate


def _no_true_copy(model: keras.Model, why: str) -> TypeError:
    return TypeError(f"The agent cannot make a true copy of this {type(model).__name__}: {why}")


def _check_same_parts(model: keras.Model, duplicate: keras.Model) -> None:
    """As many layers and weights, so that what is shared still is, and the same ones frozen."""

    def description(x: keras.Model) -> list[object]:
        layers = [(type(layer), layer.trainable) for layer in layers_in(x)]
        return [layers, [(v.shape, v.dtype, v.trainable) for v in x.variables]]

    if description(model) != description(duplicate):
        raise _no_true_copy(model, "the copy has other layers or weights.")


def _check_independent(model: keras.Model, duplicate: keras.Model, inputs: Nest) -> None:
    """With NaN for the original's weights, a copy that still reads one of them gives NaN."""

    def count_nans(values: list[tuple[keras.Variable, Tensor]]) -> int:
        with keras.StatelessScope(values):
            outputs = tf.nest.flatten(duplicate(inputs, training=True))
        return sum(int(np.isnan(tf.cast(x, tf.float32)).sum()) for x in outputs)

    floats = [v for v in model.variables if tf.as_dtype(v.dtype).is_floating]
    spoilt = count_nans([(v, tf.fill(v.shape, tf.cast(np.nan, v.dtype))) for v in floats])
    if spoilt and spoilt > count_nans([]):
        raise _no_true_copy(
            model,
            "it reaches one of its layers or weights through a global variable or another object, "
            "so a copy would go on using the original's. Reach it through self, or as a layer.",
        )


def _check_same_outputs(model: keras.Model, duplicate: keras.Model, inputs: Nest) -> None:
    def results(x: keras.Model, training: bool) -> np.ndarray:
        call = call_with(x, model.variables, inputs, training)
        return as_one_array((call.outputs, call.penalties))

    def agree(a: np.ndarray, b: np.ndarray) -> bool:
        return a.shape == b.shape and np.allclose(a, b, rtol=1e-3, atol=1e-5, equal_nan=True)

    for training in False, True:
        wanted = results(model, training)
        if agree(results(duplicate, training), wanted):
            continue
        if agree(results(model, training), wanted):  # or else it is random, and nothing can agree
            raise _no_true_copy(
                model,
                "with the same weights, the copy gives other outputs. If you have used set_weights "
                "on a Normalization layer, call its finalize_state() too. If a layer depends on "
                "something that is not one of its attributes, make it one.",
            )


def as_one_array(nest: Nest) -> np.ndarray:
    """All the numbers of some tensors, in a row."""
    return np.concatenate([np.ravel(tf.cast(x, tf.float32)) for x in tf.nest.flatten(nest)])


def check_outputs(model: keras.Model, space: Space, widths: dict[str, int | None]) -> None:
    """Raise unless the model has one output of shape (batch, width) for each entry, in order."""
    found = [(None, *x.shape[1:]) for x in tf.nest.flatten(model(encoded_zeros(space, 2)))]
    if found != [(None, width or found[0][-1]) for width in widths.values()]:
        wanted = ", then ".join(f"{what}, shape (None, {n or 'n'})" for what, n in widths.items())
        raise ValueError(
            f"The model's output must be {wanted}; it has shape {', '.join(map(str, found))}. "
            "Change its last layer to match."
        )


def computation_hash(model: keras.Model, example: Nest) -> bytes:
    """The same for two models that compute the same thing from their weights."""
    variables = model.variables

    def forward(values: list[Tensor]) -> Nest:
        calls = [call_with(model, values, example, training) for training in (False, True)]
        pairs = zip(variables, values, strict=True)
        constrained = [v.constraint(value) for v, value in pairs if v.constraint is not None]
        return [(call.outputs, call.values, call.penalties) for call in calls], constrained

    specs = [tf.TensorSpec(v.shape, v.dtype) for v in variables]
    traced = tf.function(forward, autograph=False).get_concrete_function(specs)
    if {id(v.value.handle) for v in variables} & set(map(id, traced.captured_inputs)):
        raise TypeError(
            "The model reads its weights in a way that leaves no room for those of a target "
            "network or a fork. Take @tf.function off its methods: the agent compiles them itself."
        )
    # A resource, such as a look-up table or a tf.Variable, is only ever the same as itself.
    captured = [
        str(id(x)).encode() if x.dtype == tf.resource else x.numpy().tobytes()
        for x in traced.captured_inputs
    ]
    return hashlib.blake2b(b"".join([canonical_library(traced), *captured])).digest()


@contextlib.contextmanager
def in_precision(name: str) -> Iterator[None]:
    """Layers that are made inside take this policy. Keras keeps one for each thread."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def owners(model: keras.Model) -> list[keras.Layer]:
    """The innermost layer that holds each trainable weight."""
    by_size = sorted(layers_in(model), key=lambda layer: -len(layers_in(layer)))
    owner = {id(w): layer for layer in by_size for w in layer.trainable_variables}
    return [owner[id(weight)] for weight in model.trainable_variables]


def user_code_in(model: keras.Model) -> list[Any]:
    """Each layer's class and attributes, which may change, or read the user's globals.

    Also which layers are frozen, and each weight's constraint and regulariser.
    """

    def attributes(layer: keras.Layer) -> dict[str, Any]:
        if is_library(type(layer).__module__):
            return {name: x for name in _CHANGEABLE if (x := vars(layer).get(name)) is not None}
        return {name: _with_places(x, places) for name, x in _users_attributes(layer).items()}

    layers = layers_in(model)
    places = {id(part): f"part {i}" for i, part in enumerate([*layers, *model.variables])}
    facts: list[Any] = [(type(layer), attributes(layer)) for layer in layers]
    # A frozen BatchNormalization layer stays in inference mode.
    facts += [("frozen", i) for i, layer in enumerate(layers) if not layer.trainable]
    for i, weight in enumerate(model.trainable_variables):
        if weight.constraint is not None or weight.regularizer is not None:
            facts.append((i, _rule(weight.constraint), _rule(weight.regularizer)))
    return facts


def _users_attributes(layer: keras.Layer) -> dict[str, Any]:
    return {name: x for name, x in vars(layer).items() if name not in _kept_by_keras()}


def _holds_only_parts(value: object) -> bool:
    """Whether it is a layer, a weight, or a list or a dict of nothing else."""
    leaves = tf.nest.flatten(value)
    return bool(leaves) and all(isinstance(x, keras.Layer | keras.Variable) for x in leaves)


def _with_places(value: object, places: dict[int, str]) -> object:
    """The model's own layers and weights are told by their places, which its copies share."""
    if not _holds_only_parts(value):
        return value
    return tf.nest.map_structure(lambda part: places.get(id(part), part), value)


def watch_layers(model: keras.Model, watch: Watch) -> None:
    """Add the attributes that `user_code_in` copies out, and which layers there are."""
    for layer in layers_in(model):
        if is_library(type(layer).__module__):
            # A Sequential makes a new `_functional` when a layer is added or removed.
            watch.add_entries(vars(layer), [*_CHANGEABLE, "_trainable", "_functional"])
        else:
            watch.add(layer)
            for value in filter(_holds_only_parts, _users_attributes(layer).values()):
                _watch_nest(value, watch)


def _watch_nest(nest: object, watch: Watch) -> None:
    if isinstance(nest, dict | list | tuple):
        watch.add(nest)
        for item in nest.values() if isinstance(nest, dict) else nest:
            _watch_nest(item, watch)


def _rule(rule: object) -> object:
    """A constraint or a regulariser, in a form that is equal for a model's copies."""
    if isinstance(rule, keras.constraints.Constraint | keras.Regularizer):
        return type(rule), vars(rule)
    return rule


@functools.cache
def _kept_by_keras() -> set[str]:
    (layer := keras.layers.Identity())(tf.zeros([1, 1]))
    model = keras.Model()
    model.inner = layer  # TensorFlow adds attributes in which to keep track of this one
    return {*vars(layer), *vars(model), "_build_shapes_dict", "_parent_path"} - {"inner"}
