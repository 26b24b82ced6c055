"""Readies the plain Keras models that an algorithm holds, as opposed to those of its networks.

One that has no weights yet is built. If a descent trains any, those from outside are copied.
"""

import contextlib
import functools
import types
from collections.abc import Callable, Collection, Iterator
from typing import Any

import optree

from rlnb.backend.compiler.program import tracing
from rlnb.backend.frameworks import keras, tf
from rlnb.backend.state import Stateful, copy_state, find, variables_of
from rlnb.models.copying import copy_together, layers_in, reseed
from rlnb.models.normalization import normalize_by_weights
from rlnb.parts.context import ACTING, UPDATING
from rlnb.parts.plain_model import PlainModel
from rlnb.training.loops.collectors import blank_rollout
from rlnb.training.loops.learner import Learner
from rlnb.training.loops.policy import blank_percept

_CALLABLES = types.FunctionType, types.MethodType, functools.partial  # which may use a model


@contextlib.contextmanager
def noting_variables() -> Iterator[list[tf.Variable]]:
    """The list gains each variable that the block makes."""
    made: list[tf.Variable] = []

    def note(create: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        made.append(create(**arguments))
        return made[-1]

    with tf.variable_creator_scope(note):
        yield made


def take_in(learner: Learner, made_in_build: Collection[tf.Variable]) -> None:
    """Call this after the algorithm's `build`."""
    descents = [descent for descent in learner.descents if descent.plain_models()]
    trained = [plain for descent in descents for plain in descent.plain_models()]
    if not trained:
        with contextlib.suppress(Exception):  # `learn` will meet the mistake, if it is one
            _build_by_tracing(learner)
        return

    _check_held(learner, trained)
    _copy_those_from_outside(learner, trained, made_in_build)
    _build_by_tracing(learner)
    for model in _held_models(learner):
        normalize_by_weights(model)
    for plain in trained:
        if not plain.model.weights:
            raise ValueError(
                f"The {type(plain.model).__name__} that a Descent is to train has no weights, as "
                "update() never calls it. Give it a keras.Input, or call it once in build()."
            )
        plain.follow_freezing()
        learner.context.models.add(plain)
    for descent in descents:
        descent.reset()


def _held_models(learner: Learner) -> list[keras.Layer]:
    held: dict[str, keras.Layer] = find(learner.algorithm, keras.Layer)
    return list(held.values())


def _layer_ids(models: list[keras.Layer]) -> set[int]:
    return {id(layer) for model in models for layer in layers_in(model)}


def _is_built(model: keras.Layer) -> bool:
    return all(layer.built for layer in layers_in(model))


def _check_held(learner: Learner, trained: list[PlainModel]) -> None:
    held = _layer_ids(_held_models(learner))
    for plain in trained:
        if id(plain.model) not in held:
            raise ValueError(
                f"Keep the {type(plain.model).__name__} that a Descent trains in an attribute, as "
                "in self.dynamics = model, and call it from there. Otherwise it cannot be saved "
                "or forked. For a Network, give the Descent the network and not its model."
            )


def _copy_those_from_outside(
    learner: Learner, trained: list[PlainModel], made_in_build: Collection[tf.Variable]
) -> None:
    """The user's own stay as they are. One with no weights yet may be theirs, so it counts too."""
    held, own = _held_models(learner), set(map(id, made_in_build))
    from_outside = [
        model
        for model in held
        if not _is_built(model) or any(id(v.value) not in own for v in model.variables)
    ]
    layers = _layer_ids(from_outside)
    models = [model for model in held if layers & _layer_ids([model])]  # with any that share one
    if not models:
        return
    copy_of, copied = copy_together(models), _layer_ids(models)
    learner.context.models.note_originals(variables_of(models).values())
    for model in models:
        reseed(copy_of(model))

    def copy_other(value: object) -> object:
        return copy_of(value) if id(value) in copied or isinstance(value, _CALLABLES) else value

    holders = {id(x): x for x in find(learner.algorithm, Stateful).values()}  # it and its parts
    for holder in holders.values():
        for name, value in vars(holder).copy().items():
            inside: dict[str, keras.Layer] = find(value, keras.Layer)
            if isinstance(value, _CALLABLES) or copied & set(map(id, inside.values())):
                vars(holder)[name] = copy_state(value, lambda v: v, copy_other, holders)
    for plain in trained:
        plain.model = copy_other(plain.model)


def _build_by_tracing(learner: Learner) -> None:
    """Keras makes a model's weights at its first call. Tracing makes that, and runs nothing."""
    if all(map(_is_built, _held_models(learner))):
        return
    n_envs = learner.settings.n_envs
    blanks = *blank_percept(learner, n_envs), blank_rollout(learner, n_envs)

    def act_and_update() -> None:
        percept, state, rollout = optree.tree_map(tf.constant, blanks)
        with learner.live():
            learner.act(percept, state, learner.clock.random(ACTING), explore=True)
            learner.update(learner.seen(rollout), learner.clock.random(UPDATING))

    for descent in learner.descents:
        descent.rehearsing = True
    try:
        with tracing(for_cpu=False):
            tf.function(act_and_update, autograph=False).get_concrete_function()
    except Exception as error:
        error.add_note(
            "This came up while tracing act() and update(), to build a Keras model that has no "
            "weights yet. One that has a keras.Input, or that build() calls, does not need that."
        )
        raise
    finally:
        for descent in learner.descents:
            del descent.rehearsing
