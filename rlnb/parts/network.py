"""A Keras model as a compiled program sees it: a function of weights that are passed in."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Self

from gymnasium import Space, spaces

from rlnb.backend.checks import check_argument, sizes
from rlnb.backend.flow import Figures
from rlnb.backend.frameworks import Nest, Tensor, keras, tf
from rlnb.backend.state import clone, variables_of
from rlnb.envs.interface import Percept
from rlnb.envs.spaces import action_scale, map_space, zeros
from rlnb.maths.running import RunningMoments
from rlnb.memory.rollout import Rollout, merge_time, without_past
from rlnb.models.custom import (
    call_with,
    check_outputs,
    computation_hash,
    private_copy,
    user_code_in,
)
from rlnb.models.defaults import Layout, plain_model, with_standardizers
from rlnb.models.encoding import encode, encoded_zeros
from rlnb.models.fast_gradients import for_a_loss, speed_up_gradients
from rlnb.models.freezing import trainable_mask
from rlnb.models.normalization import standardizer
from rlnb.models.parameters import parameter_names
from rlnb.parts.context import HasContext
from rlnb.parts.part import Part

_measuring: ContextVar[bool] = ContextVar("measuring", default=False)


@contextlib.contextmanager
def only_measuring() -> Iterator[None]:
    """Networks ignore `training=True` in the block, so that no statistics take in its steps."""
    token = _measuring.set(True)
    try:
        yield
    finally:
        _measuring.reset(token)


class Network(Part):
    """Call it on a batch of observations, or on a rollout's, which start with [time, environment].

    Args:
        outputs: How many numbers it gives for an observation, or their shape, with () for a single
            one. Or else a Keras model, or a function of the two spaces that returns one.
        with_action: It is called as `network(observation, action)`.

    The agent's `model=` takes the place of its first network's layers.
    """

    lends_variables = True
    _shape: tuple[int, ...] | None = None  # of one output, if the model's own is not kept
    _action_space: Any = None  # if it takes an action
    _follows = False  # whether it is a copy, which takes its statistics from its source
    _is_users = False  # whether it was made with a Keras model of the user's
    is_trained = False  # whether a `Descent` has been given it

    def __init__(
        self,
        agent: HasContext,
        outputs: int | tuple[int, ...] | keras.Model | Callable[..., keras.Model],
        *,
        with_action: bool = False,
    ) -> None:
        super().__init__(agent)
        context = self._context
        space, actions = context.window.space, context.task.action_space
        own = context.models.claim()
        self._action_space = actions if with_action else None
        example = encoded_zeros(space, 2)
        example = (example, encoded_action(actions, zeros(actions, 2))) if with_action else example
        if own is not None and with_action:
            raise ValueError("model= is for the first network, and that must not take an action.")
        if callable(outputs):
            if own is None:
                made = outputs if isinstance(outputs, keras.Layer) else outputs(space, actions)
                own = private_copy(made, example)
            self._is_users = True
            self._hold(own, computation_hash(own, example))
            return
        self._shape = check_argument("outputs", outputs, sizes)
        if own is not None:
            check_outputs(own, space, {"the network's outputs": math.prod(self._shape)})
        width = example[1].shape[1] if with_action else 0
        self._hold(own or plain_model(space, math.prod(self._shape), self._layout(), width))

    def _layout(self) -> Layout:
        """What the default model is built from."""
        return self._context.layout

    def _hold(self, model: keras.Model, design: Any = None) -> None:
        """`design` is whatever the model's layers depend on, beside the agent's settings."""
        context = self._context
        self.model = model
        self.space = context.window.space
        self._design = design
        speed_up_gradients(model)
        self._sort([v.value for v in model.variables])
        context.models.add(self)
        # A call in training leaves these for the `Descent` to add to the loss and its figures.
        self.penalties: list[Tensor] = []  # the layers' regularisers
        self.auxiliary: tuple[list[Tensor], Figures] = [], {}  # the losses of extra heads

        def moments_for(part: Space) -> RunningMoments | None:
            wanted = isinstance(part, spaces.Box) and not context.layout.picture_axes(part)
            wanted = wanted and context.settings.normalize_observations
            return RunningMoments(part.shape or (1,), weight=1e-30) if wanted else None

        self.moments = map_space(moments_for, self.space)

    def _sort(self, variables: list[tf.Variable]) -> None:
        """Divide variables, in the order of `model.variables`, into the trainable and the rest."""
        self._trainable = trainable_mask(self.model)
        pairs = list(zip(variables, self._trainable, strict=True))
        self.weights = [v for v, trainable in pairs if trainable]
        # BatchNormalization's statistics, Dropout's random state, and frozen weights.
        self.others = [v for v, trainable in pairs if not trainable]

    def _in_model_order(self, weights: Sequence[Tensor], others: Sequence[Tensor]) -> list[Tensor]:
        remaining = iter(others), iter(weights)
        return [next(remaining[trainable]) for trainable in self._trainable]

    def variables(self) -> list[tf.Variable]:
        """Its own variable for each of `model.variables`."""
        return self._in_model_order(self.weights, self.others)

    def freezing_has_changed(self) -> bool:
        return trainable_mask(self.model) != self._trainable

    def follow_freezing(self) -> None:
        """From here on, train the weights that the model says are trainable."""
        self._sort(self.variables())

    def standalone_model(self) -> keras.Model:
        """The model itself, or its own layers behind the standardising of observations."""
        if not any(tf.nest.flatten(self.moments)):
            return self.model
        made = self._context.models.standalone
        if id(self.model) not in made:
            first = tf.nest.map_structure(lambda x: x and standardizer(x), self.moments)
            whole = with_standardizers(self.model, self.space, first, self._other_inputs())
            made[id(self.model)] = whole
        return made[id(self.model)]

    def _other_inputs(self) -> list[Nest]:
        """Keras inputs for what the model takes after the observation."""
        if (actions := self._action_space) is None:
            return []
        return [keras.Input(encoded_action(actions, zeros(actions, 1)).shape[1:])]

    def __call__(self, observation: Nest, action: Tensor = None, *, training: bool = False) -> Nest:
        """Only with `training` are Dropout, BatchNormalization and regularisers at work."""
        actions, observation = self._action_space, without_past(observation)
        if (action is None) != (actions is None):
            raise TypeError("A network takes an action if, and only if, it is made with_action.")
        first, like = (tf.nest.flatten(x)[0] for x in (observation, zeros(self.space)))
        leading = list(first.shape)[: len(first.shape) - like.ndim]
        if len(leading) == 2:
            observation, action = merge_time((observation, action))
        more = [] if actions is None else [encoded_action(actions, action)]
        outputs = self.run_model(observation, *more, training=training)
        if (shape := self._shape) is not None:
            return tf.reshape(outputs, [*(-1 if n is None else n for n in leading), *shape])
        if len(leading) == 2:
            return tf.nest.map_structure(lambda x: tf.reshape(x, [*leading, *x.shape[1:]]), outputs)
        return outputs

    def run_on(self, observation: Nest, action: Tensor) -> None:
        """Pass some steps through the layers, so that their units can be watched."""
        self(observation, None if self._action_space is None else action)

    def recall(self, percept: Percept, state: Nest) -> Nest:
        """What to call it on in `act`. Without recurrent layers, that is just the observation."""
        if getattr(self._context.settings, "recurrent", ()):
            raise ValueError(
                "recurrent is set, but build has made a network without recurrent layers. Make a "
                "RecurrentQNetwork and a RecurrentReplay, as DQN's file does."
            )
        return percept.observation

    def run_model(
        self, observation: Nest, *more_inputs: Nest, training: bool = False, as_acting: bool = False
    ) -> Nest:
        """With `training`, the call is for a loss. `as_acting` keeps it in inference mode."""
        training = training and not _measuring.get()
        inputs = tf.nest.map_structure(
            lambda x, moments: x if moments is None else moments.standardize(x),
            encode(self.space, observation),
            self.moments,
        )
        others = [v.read_value() for v in self.others]
        values = self._in_model_order([v.read_value() for v in self.weights], others)
        inputs = (inputs, *more_inputs) if more_inputs else inputs
        in_training_mode = training and not as_acting
        token = for_a_loss.set(training)
        try:
            call = call_with(self.model, values, inputs, in_training_mode)
        finally:
            for_a_loss.reset(token)
        if training and call.drops_writes:
            raise ValueError(
                "The model changes a variable that is not its own, which training cannot keep. If "
                "it draws from keras.random, it would get the same numbers for ever: give the "
                "layer self.seeds = keras.random.SeedGenerator(), and draw with seed=self.seeds."
            )
        if training:
            self.penalties = _in_float32(list(call.penalties))
        if in_training_mode:
            for kept, old, new in zip(self.variables(), values, call.values, strict=True):
                if new is not old:
                    finite = tf.math.is_finite(tf.cast(new, tf.float32))
                    kept.assign(tf.where(finite, new, old))
        return _in_float32(call.outputs)

    def apply_constraints(self) -> None:
        """What a Keras optimiser does after each step, for `kernel_constraint` and the like."""
        for weight, kept in zip(self.model.trainable_variables, self.weights, strict=True):
            if weight.constraint is not None:
                kept.assign(weight.constraint(kept.read_value()))

    def copy(self) -> Self:
        """A target network: the same layers, with weights of its own that change by `follow`."""
        target = clone(self)
        vars(target).update(used_in_acting=False, _follows=True, is_trained=False)
        return target

    def follow(self, source: "Network", tau: Tensor = None, *, where: Tensor = None) -> None:
        """Move the weights the share `tau` of the way to those of `source`: by default all of it.

        With `where`, it happens only if that is true.
        """
        values, weights = variables_of(source), set(map(id, self.trained_weights()))
        for path, kept in variables_of(self).items():
            new = values[path]
            if tau is not None and id(kept) in weights:
                new = (1 - tau) * kept + tau * new
            kept.assign(new if where is None else tf.where(where, new, kept))

    def trained_weights(self) -> list[tf.Variable]:
        return self.weights

    def weight_paths(self) -> list[str]:
        """The names by which a Keras optimiser knows the model's trainable weights."""
        if self._is_users or self.model is self._context.models.own:
            return [weight.path for weight in self.model.trainable_variables]
        return parameter_names(self.model)  # Keras would number a fork's layers differently

    def track(self, rollout: Rollout) -> None:
        if any(tf.nest.flatten(self.moments)) and rollout.valid.shape[0]:
            self.observe(*merge_time((rollout.observation, rollout.valid)))

    def observe(self, observation: Nest, valid: Tensor) -> None:
        """Add a batch to the statistics that normalise observations."""
        encoded = tf.nest.flatten(encode(self.space, without_past(observation)))
        for x, moments in zip(encoded, tf.nest.flatten(self.moments), strict=True):
            if moments is not None and not self._follows:
                moments.update(x, valid)

    def traced_facts(self) -> Any:
        passing = {"penalties": None, "auxiliary": None, "space": None}
        return super().traced_facts() | passing | {"model": user_code_in(self.model)}


def _in_float32(nest: Nest) -> Nest:
    """Whatever precision the layers have, losses and returns are worked out in this."""
    return tf.nest.map_structure(lambda x: tf.cast(x, tf.float32), nest)


def encoded_action(space: Any, action: Tensor) -> Tensor:
    """One-hot, or from −1 to 1."""
    if isinstance(space, spaces.Discrete):
        return tf.one_hot(action, int(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        return encode(space, action)
    middle, reach = action_scale(space)
    return tf.reshape((action - middle) / reach, [-1, math.prod(space.shape)])
