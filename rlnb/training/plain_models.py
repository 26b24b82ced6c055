"""Readies the plain Keras models that an algorithm has handed to its descents.

They are copied if they come from outside `build`, and built if they have no weights yet.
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
from rlnb.parts.descent import Descent
from rlnb.parts.plain_model import PlainModel
from rlnb.training.loops.collectors import blank_rollout
from rlnb.training.loops.learner import Learner
from rlnb.parts.context import UPDATING

_CALLABLES = types.FunctionType, types.MethodType, functools.partial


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
    trained = [x for descent in descents for x in descent.plain_models()]
    if not trained:
        return
    _check_held(learner, trained)
    own = set(map(id, made_in_build))
    foreign = [
        x.model
        for x in trained
        if not _is_built(x.model) or any(id(v.value) not in own for v in x.model.variables)
    ]
    if foreign:
        _replace_by_copies(learner, foreign, trained)
    if not all(_is_built(x.model) for x in trained):
        _build_by_tracing(learner, descents)
    for plain in trained:
        if not plain.model.weights:
            raise ValueError(
                f"The {type(plain.model).__name__} that a Descent is to train has no weights, as "
                "update() never calls it. Give it a keras.Input, or call it once in build()."
            )
        normalize_by_weights(plain.model)
        plain.follow_freezing()
        learner.context.models.add(plain)
    for descent in descents:
        descent.reset()


def _is_built(model: keras.Layer) -> bool:
    return all(layer.built for layer in layers_in(model))


def _held_models(learner: Learner) -> list[keras.Layer]:
    held: dict[str, keras.Layer] = find(learner.algorithm, keras.Layer)
    return list(held.values())


def _check_held(learner: Learner, trained: list[PlainModel]) -> None:
    held = {id(layer) for model in _held_models(learner) for layer in layers_in(model)}
    for plain in trained:
        if id(plain.model) not in held:
            raise ValueError(
                f"Keep the {type(plain.model).__name__} that a Descent trains in an attribute, as "
                "in self.dynamics = model, and call it from there. Otherwise it cannot be saved "
                "or forked. For a Network, give the Descent the network and not its model."
            )


def _replace_by_copies(
    learner: Learner, foreign: list[keras.Layer], trained: list[PlainModel]
) -> None:
    """The user's own models stay as they are. Any model that shares a layer is copied with them."""
    agent = learner.algorithm
    layers = {id(layer) for model in foreign for layer in layers_in(model)}
    sharing = [x for x in _held_models(learner) if not layers.isdisjoint(map(id, layers_in(x)))]
    copy = copy_together(sharing)
    copied = {id(layer) for model in sharing for layer in layers_in(model)}
    learner.context.models.note_originals(variables_of(sharing).values())

    def copy_other(value: object) -> object:
        return copy(value) if id(value) in copied or isinstance(value, _CALLABLES) else value

    parts = {id(part): part for part in find(agent, Stateful).values()}
    for name, value in agent.own_attributes().items():
        inside = find(value, keras.Layer).values()
        if isinstance(value, _CALLABLES) or not copied.isdisjoint(map(id, inside)):
            vars(agent)[name] = copy_state(value, lambda v: v, copy_other, parts)
    for part in parts.values():  # a part of the user's own may hold one too
        vars(part).update({k: copy(x) for k, x in vars(part).items() if id(x) in copied})
    for plain in trained:
        plain.model = copy_other(plain.model)
    for model in sharing:
        reseed(copy(model))


def _build_by_tracing(learner: Learner, descents: list[Descent]) -> None:
    """Keras makes a model's weights at its first call. So trace `update`, which runs nothing."""
    rollout = blank_rollout(learner, learner.settings.n_envs)

    def update() -> None:
        with learner.live():
            seen = learner.seen(optree.tree_map(tf.constant, rollout))
            learner.update(seen, learner.clock.random(UPDATING))

    for descent in descents:
        descent.rehearsing = True
    try:
        with tracing(for_cpu=False):
            tf.function(update, autograph=False).get_concrete_function()
    except Exception as error:
        error.add_note(
            "This came up while tracing update(), to build a Keras model that has no weights yet. "
            "A model that has a keras.Input, or that build() calls once, does not need that."
        )
        raise
    for descent in descents:
        del descent.rehearsing
