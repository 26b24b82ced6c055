"""Gradient descent on some weights, and the state that it keeps."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rlnb.backend import notes
from rlnb.backend.flow import Figures
from rlnb.backend.frameworks import Tensor, tf
from rlnb.backend.state import variable
from rlnb.maths.optimizers import OPTIMIZERS, Optimizer, clip_by_norm
from rlnb.maths.schedules import KerasSchedule
from rlnb.maths.shapes import no_outer_broadcast
from rlnb.models.copying import layers_in
from rlnb.parts.context import HasContext
from rlnb.parts.network import Network
from rlnb.parts.part import Part

Loss = Callable[..., Tensor | tuple[Tensor, Figures]]
NOTED = "first step of "  # before a descent's prefix, in the notes


def flatten(tensors: list[Tensor]) -> Tensor:
    """One long vector: a few large operations are much faster than many small ones."""
    return tf.concat([tf.reshape(x, [-1]) for x in tensors], axis=0)


class Descent(Part):
    """Trains the networks and variables that it is given, with the agent's `optimizer`.

    It refuses a step that is not finite, and training then stops with an error.
    """

    used_in_acting = False

    def __init__(self, agent: HasContext, *trained: Network | tf.Variable) -> None:
        super().__init__(agent)
        self.trained = tf.nest.flatten(trained)
        if not trained or not all(isinstance(x, Network | tf.Variable) for x in self.trained):
            raise TypeError("Descent takes the agent, and then the networks or variables to train.")
        for network in self._networks():
            network.is_trained = True
        self.prefix = ""  # of its figures, where an agent has several
        # If this is a list, `step` only adds its gradient to it.
        self.deferred: list[tuple[Tensor, Figures]] | None = None
        size = sum(math.prod(w.shape) for w in self.weights())
        self.moments = [variable(tf.zeros([size])) for _ in range(2)]
        self.count = variable(0, tf.int64)
        self.diverged = variable(False)
        # Small gradients round to 0 in float16, so the loss is scaled up while they are computed.
        layers = (layer for network in self._networks() for layer in layers_in(network.model))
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
        return flatten(dense), figures

    def gradients(self, loss: Loss, *arguments: Any) -> tuple[list[Tensor], Figures]:
        """The same, with a gradient for each weight as TensorFlow gives it."""
        if not callable(loss):
            raise TypeError("Give the function and its arguments, as in step(self.loss, batch).")
        weights, networks = self.weights(), self._networks()
        for network in networks:
            network.penalties, network.auxiliary = [], ([], {})
        with tf.GradientTape() as tape, no_outer_broadcast():
            tape.watch(weights)
            result = loss(*arguments)
            total, figures = result if isinstance(result, tuple) else (result, {})
            if not tf.is_tensor(total) or total.shape.rank != 0:
                raise ValueError(
                    f"{getattr(loss, '__name__', 'loss')}() must return a scalar tensor, such as a "
                    f"mean; got {total!r}."
                )
            for network in networks:
                total = sum(network.auxiliary[0] + network.penalties, total)
                figures = figures | network.auxiliary[1]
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
        config, weights = self.config, self.weights()
        rate = self.learning_rate() if learning_rate is None else tf.cast(learning_rate, tf.float32)
        gradient, norm = clip_by_norm(gradient, config.max_grad_norm)
        if self.loss_scale is None:
            finite = self.admit(figures["loss"], rate * norm)
        else:
            finite, norm = self._admit_scaled(figures["loss"], rate, norm, self.loss_scale)

        old = self.moments[0].read_value(), self.moments[1].read_value()
        direction, new = self.optimizer().direction(gradient, old, tf.cast(self.count, tf.float32))
        for kept, before, after in zip(self.moments, old, new, strict=True):
            kept.assign(tf.where(finite, after, before))
        steps = self._by_weight(tf.where(finite, rate * direction, 0.0))
        for weight, step in zip(weights, steps, strict=True):
            weight.assign_sub(tf.reshape(step, weight.shape))
        for network in self._networks():
            network.apply_constraints()
        return {**figures, "grad_norm": norm, "learning_rate": rate}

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
        groups = (x.trained_weights() if isinstance(x, Network) else [x] for x in self.trained)
        return [weight for group in groups for weight in group]

    def optimizer(self) -> Optimizer:
        rule = self.config.optimizer
        return OPTIMIZERS[rule]() if isinstance(rule, str) else rule

    def own_variables(self) -> list[tf.Variable]:
        return [*self.moments, self.count, self.diverged]

    def reset(self) -> None:
        """Forget the moments, which mean nothing to another optimiser."""
        for kept in [*self.moments, self.count]:
            kept.assign(tf.zeros_like(kept))

    def follow_freezing(self, earlier: list[tf.Variable]) -> None:
        """Fit the moments, which are those of the `earlier` weights, to the present weights."""
        if not {*map(id, self.weights())} <= {*map(id, earlier)}:
            self.reset()  # the optimiser's corrections take all its moments to be of one age
        self.moments = [self._rearranged(moment, earlier) for moment in self.moments]

    def _rearranged(self, vector: tf.Variable, earlier: list[tf.Variable]) -> tf.Variable:
        """A flat vector for the present weights, with zeros for those that are not in `earlier`."""
        parts = np.split(
            vector.numpy(), np.cumsum([math.prod(w.shape) for w in earlier], dtype=int)
        )
        known = {id(weight): part for weight, part in zip(earlier, parts, strict=False)}
        new = [known.get(id(w), np.zeros(math.prod(w.shape))) for w in self.weights()]
        return variable(np.concatenate([[], *new]))

    def traced_facts(self) -> Any:
        rate = self._context.settings.learning_rate
        if isinstance(rate, KerasSchedule):  # which is traced into the program
            return super().traced_facts() | {"schedule": rate}
        return super().traced_facts()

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


def as_figures(figures: Any) -> Figures:
    """Each as one float32: the mean, if it has several numbers."""
    if not isinstance(figures, dict):
        raise TypeError(f"Figures must be a dict of names and numbers; got {figures!r}.")
    floats = {name: tf.cast(x, tf.float32) for name, x in figures.items()}
    return {name: tf.reduce_mean(x) if x.shape.rank else x for name, x in floats.items()}
