"""Gradient descent on some weights, and the state that it keeps."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from rlnb.backend import notes
from rlnb.backend.flow import Figures
from rlnb.backend.frameworks import Tensor, keras, tf
from rlnb.backend.state import variable
from rlnb.maths.keras_optimizers import KerasOptimizer
from rlnb.maths.optimizers import OPTIMIZERS, Optimizer, clip_by_norm
from rlnb.maths.schedules import KerasSchedule
from rlnb.maths.shapes import no_outer_broadcast
from rlnb.models.copying import layers_in
from rlnb.parts import plain_model
from rlnb.parts.context import HasContext
from rlnb.parts.keras_stepper import KerasStepper
from rlnb.parts.network import Network
from rlnb.parts.part import Part
from rlnb.parts.plain_model import PlainModel

Loss = Callable[..., Tensor | tuple[Tensor, Figures]]
Trained: TypeAlias = Network | keras.Layer | tf.Variable | keras.Variable
NOTED = "first step of "  # before a descent's prefix, in the notes


def flatten(tensors: list[Tensor]) -> Tensor:
    """One long vector: a few large operations are much faster than many small ones."""
    return tf.concat([tf.reshape(x, [-1]) for x in tensors], axis=0)


class Descent(Part):
    """Trains the networks, Keras models and variables given to it, with the agent's `optimizer`.

    It refuses a step that is not finite, and training then stops with an error.
    """

    used_in_acting = False
    rehearsing = False  # if so, it calls each loss only so that Keras builds the models in it
    moments: list[tf.Variable]  # two long vectors, or else all the variables of a Keras optimiser

    def __init__(self, agent: HasContext, *trained: Trained) -> None:
        super().__init__(agent)
        given = tf.nest.flatten(trained)
        if not given or not all(isinstance(x, Trained) for x in given):
            raise TypeError(
                "Descent takes the agent, and then the networks, Keras models or variables to "
                "train."
            )
        self.trained = [_as_trained(x) for x in given]
        for network in self._networks():
            network.is_trained = True
        self.prefix = ""  # of its figures, where an agent has several
        # If this is a list, `step` only adds its gradient to it.
        self.deferred: list[tuple[Tensor, Figures]] | None = None
        self._stepper: KerasStepper | None = None
        self.moments = []
        self._start_moments()
        self.count = variable(0, tf.int64)
        self.diverged = variable(False)
        # Small gradients round to 0 in float16, so the loss is scaled up while they are computed.
        layers = (layer for holder in self._holders() for layer in layers_in(holder.model))
        in_float16 = any(layer.compute_dtype == "float16" for layer in layers)
        self.loss_scale = variable(2.0**15) if in_float16 else None

    def step(self, loss: Loss, *arguments: Any, learning_rate: Tensor = None) -> Figures:
        """One step down the gradient of `loss(*arguments)`: a scalar, or (scalar, figures).

        It returns those figures, with "loss", "grad_norm" and "learning_rate".
        """
        if self.deferred is not None:
            self.deferred.append(self.gradient(loss, *arguments))
            return self.deferred[-1][1]
        if book := notes.open_notebook():
            figures = self._step_with_notes(book, loss, arguments, learning_rate)
        else:
            figures = self.apply(*self.gradient(loss, *arguments), learning_rate)
        own = "loss", "grad_norm", "learning_rate"
        return {self.prefix + name if name in own else name: x for name, x in figures.items()}

    def gradient(self, loss: Loss, *arguments: Any) -> tuple[Tensor, Figures]:
        """The first half of `step`: the gradient as one long vector, and the loss's figures."""
        gradients, figures = self.gradients(loss, *arguments)
        dense = [
            tf.zeros_like(w) if g is None else tf.convert_to_tensor(g)
            for g, w in zip(gradients, self.weights(), strict=True)
        ]
        return flatten(dense or [tf.zeros([0])]), figures

    def gradients(self, loss: Loss, *arguments: Any) -> tuple[list[Tensor], Figures]:
        """The same, with a gradient for each weight as TensorFlow gives it."""
        if not callable(loss):
            raise TypeError("Give the function and its arguments, as in step(self.loss, batch).")
        weights, networks = self.weights(), self._networks()
        for network in networks:
            network.penalties, network.auxiliary = [], ([], {})
        with tf.GradientTape() as tape, no_outer_broadcast():
            tape.watch(weights)
            with plain_model.in_a_loss(self.plain_models()) as penalties:
                result = loss(*arguments)
            total, figures = result if isinstance(result, tuple) else (result, {})
            if not tf.is_tensor(total) or total.shape.rank != 0:
                raise ValueError(
                    f"{getattr(loss, '__name__', 'loss')}() must return a scalar tensor, such as a "
                    f"mean; got {total!r}."
                )
            total = sum(penalties, total)
            for network in networks:
                total = sum(network.auxiliary[0] + network.penalties, total)
                figures = figures | network.auxiliary[1]
        if self.rehearsing:
            return [None] * len(weights), {"loss": total, **as_figures(figures)}
        self._context.models.refuse_originals(tape.watched_variables())
        scale = None if self.loss_scale is None else self.loss_scale.read_value()
        gradients = tape.gradient(total, weights, scale)
        if scale is not None:
            gradients = [g if g is None else tf.convert_to_tensor(g) / scale for g in gradients]
        if all(g is None for g in gradients):
            raise ValueError(
                "The loss does not depend on the weights: compute it, inside the function, from "
                "the network that this descent trains."
            )
        return gradients, {"loss": total, **as_figures(figures)}

    def apply(self, gradient: Tensor, figures: Figures, learning_rate: Tensor = None) -> Figures:
        """The second half: clip the gradient, and move the weights."""
        rate = self.learning_rate() if learning_rate is None else tf.cast(learning_rate, tf.float32)
        gradient, norm = clip_by_norm(gradient, self.config.max_grad_norm)
        if self.loss_scale is None:
            finite = self.admit(figures["loss"], rate * norm)
        else:
            finite, norm = self._admit_scaled(figures["loss"], rate, norm, self.loss_scale)

        if not self.rehearsing:
            self._move(gradient, rate, finite)
        return {**figures, "grad_norm": norm, "learning_rate": rate}

    def _move(self, gradient: Tensor, rate: Tensor, finite: Tensor) -> None:
        if self._stepper is None:
            self._move_as_one_vector(gradient, rate, finite)
        else:
            self._move_by_keras(self._stepper, gradient, rate, finite)
        for network in self._networks():
            network.apply_constraints()
        plain_model.apply_constraints(self.plain_models())

    def _move_as_one_vector(self, gradient: Tensor, rate: Tensor, finite: Tensor) -> None:
        old = self.moments[0].read_value(), self.moments[1].read_value()
        direction, new = self.optimizer().direction(gradient, old, tf.cast(self.count, tf.float32))
        for kept, before, after in zip(self.moments, old, new, strict=True):
            kept.assign(tf.where(finite, after, before))
        steps = self._by_weight(tf.where(finite, rate * direction, 0.0))
        for weight, step in zip(self.weights(), steps, strict=True):
            weight.assign_sub(tf.reshape(step, weight.shape))

    def _move_by_keras(
        self, stepper: KerasStepper, gradient: Tensor, rate: Tensor, finite: Tensor
    ) -> None:
        """The optimiser takes its step, and then whatever should not have moved is put back."""
        weights = self.weights()
        parts = zip(self._by_weight(gradient), weights, strict=True)
        gradients = [tf.reshape(part, weight.shape) for part, weight in parts]
        old_weights = [weight.read_value() for weight in weights]
        old_moments = [moment.read_value() for moment in self.moments]
        stepper.apply(gradients, weights, self.moments, rate, self.count - 1)

        sound = tf.reduce_all(tf.math.is_finite(flatten(weights)))
        moving = rate != 0  # some optimisers would move at a rate of 0, and Ftrl divides by it
        for moment, old in zip(self.moments, old_moments, strict=True):
            moment.assign(tf.where(finite & sound, moment, old))
        for weight, old in zip(weights, old_weights, strict=True):
            weight.assign(tf.where(finite & sound & moving, weight, old))
        refused = finite & moving & ~sound
        self.diverged.assign(self.diverged | refused)
        self.count.assign_sub(tf.cast(refused, tf.int64))

    def learning_rate(self) -> Tensor:
        """For the next step. A Keras schedule is a function of the steps that it has taken."""
        rate = self.config.learning_rate
        return rate.after(self.count.read_value()) if isinstance(rate, KerasSchedule) else rate

    def admit(self, loss: Tensor, length: Tensor) -> Tensor:
        """Whether a step of this length may be taken. If so, it is counted."""
        finite = tf.math.is_finite(loss) & tf.math.is_finite(length) & ~self.diverged
        self.diverged.assign(~finite)
        self.count.assign_add(tf.cast(finite, tf.int64))
        return finite

    def _admit_scaled(self, loss: Tensor, rate: Tensor, norm: Tensor, scale: tf.Variable) -> Any:
        """An overflow is no divergence: it skips the step and halves the scale, which creeps up."""
        skip = ~tf.math.is_finite(norm) & (scale > 2.0**-15)
        scale.assign(tf.where(skip, scale / 2, tf.minimum(scale * 2 ** (1 / 2000), 2.0**24)))
        finite = self.admit(loss, tf.where(skip, 0.0, rate * norm))
        self.count.assign_sub(tf.cast(finite & skip, tf.int64))
        return finite & ~skip, tf.where(skip, math.nan, norm)

    def weights(self) -> list[tf.Variable]:
        """Each once, though two models may share a layer."""
        groups = ([x] if isinstance(x, tf.Variable) else x.trained_weights() for x in self.trained)
        return list({id(weight): weight for group in groups for weight in group}.values())

    def plain_models(self) -> list[PlainModel]:
        """The Keras models that it trains, other than those of networks."""
        return [x for x in self.trained if isinstance(x, PlainModel)]

    def optimizer(self) -> Optimizer | keras.Optimizer:
        """For a Keras optimiser, this is the descent's own copy."""
        if self._stepper is not None:
            return self._stepper.optimizer
        rule = self.config.optimizer
        return OPTIMIZERS[rule]() if isinstance(rule, str) else rule

    def own_variables(self) -> list[tf.Variable]:
        return [*self.moments, self.count, self.diverged]

    def reset(self) -> None:
        """Forget the moments, which mean nothing to another optimiser."""
        with tf.device(self._context.device):
            self._start_moments()
        self.count.assign(0)

    def stepper_for(self, optimizer: object) -> KerasStepper | None:
        """For a value of the `optimizer` setting. None unless it is a Keras optimiser."""
        if not isinstance(optimizer, KerasOptimizer):
            return None
        paths: dict[int, str] = {}
        for holder in self._holders():
            paths |= zip(map(id, holder.trained_weights()), holder.weight_paths(), strict=False)
        weights = self.weights()
        return KerasStepper(optimizer, weights, [paths.get(id(w), "variable") for w in weights])

    def _start_moments(self) -> None:
        had_stepper = self._stepper is not None
        self._stepper = self.stepper_for(self.config.optimizer)
        size = sum(math.prod(w.shape) for w in self.weights())
        if self._stepper is not None:
            self.moments = list(self._stepper.variables)
        elif had_stepper or not self.moments or self.moments[0].shape != [size]:
            self.moments = [variable(tf.zeros([size])) for _ in range(2)]
        else:  # with the same variables, the programs can stay
            for moment in self.moments:
                moment.assign(tf.zeros_like(moment))

    def follow_freezing(self, earlier: list[tf.Variable]) -> None:
        """Fit the moments, which are those of the `earlier` weights, to the present weights."""
        now, before = {*map(id, self.weights())}, {*map(id, earlier)}
        if now == before:
            return
        # An optimiser takes all its moments to be of one age, and Keras's is built for its weights.
        if now < before and self._stepper is None:
            self.moments = [self._rearranged(moment, earlier) for moment in self.moments]
        else:
            self.reset()

    def _rearranged(self, vector: tf.Variable, earlier: list[tf.Variable]) -> tf.Variable:
        """A flat vector for the present weights, with zeros for those that are not in `earlier`."""
        parts = np.split(
            vector.numpy(), np.cumsum([math.prod(w.shape) for w in earlier], dtype=int)
        )
        known = {id(weight): part for weight, part in zip(earlier, parts, strict=False)}
        new = [known.get(id(w), np.zeros(math.prod(w.shape))) for w in self.weights()]
        return variable(np.concatenate([[], *new]))

    def traced_facts(self) -> Any:
        facts = super().traced_facts() | {"_stepper": self._stepper and self._stepper.paths}
        rate = self._context.settings.learning_rate
        if isinstance(rate, KerasSchedule):  # which is traced into the program
            return facts | {"schedule": rate}
        return facts

    def _holders(self) -> list[Network | PlainModel]:
        """All that it trains which has a model."""
        return [x for x in self.trained if not isinstance(x, tf.Variable)]

    def _networks(self) -> list[Network]:
        return [x for x in self.trained if isinstance(x, Network)]

    def _by_weight(self, vector: Tensor) -> list[Tensor]:
        return tf.split(vector, [math.prod(w.shape) for w in self.weights()])

    def _step_with_notes(
        self, book: notes.Notebook, loss: Loss, arguments: Any, learning_rate: Tensor
    ) -> Figures:
        with notes.taking_notes(book.look_at) as noted:
            before = book.look_at(*arguments)
            gradient, figures = self.gradient(loss, *arguments)
        norms = tf.stack([tf.norm(part) for part in self._by_weight(gradient)])
        result = self.apply(gradient, figures, learning_rate)
        with notes.taking_notes(book.look_at):  # which are not kept
            seen = {"before": before, "after": book.look_at(*arguments)}
        if (name := NOTED + self.prefix) not in book.notes:
            notes.note(**{name: seen | {"notes": noted, "figures": figures, "norms": norms}})
        return result


def _as_trained(given: Trained) -> Network | PlainModel | tf.Variable:
    if isinstance(given, keras.Layer):
        return PlainModel(given)
    return given.value if isinstance(given, keras.Variable) else given


def as_figures(figures: Any) -> Figures:
    """Each as one float32: the mean, if it has several numbers."""
    if not isinstance(figures, dict):
        raise TypeError(f"Figures must be a dict of names and numbers; got {figures!r}.")
    floats = {name: tf.cast(x, tf.float32) for name, x in figures.items()}
    return {name: tf.reduce_mean(x) if x.shape.rank else x for name, x in floats.items()}
