"""Gradient descent with the details on show, as the virtual rat's solver has them."""

import math

import numpy as np

from rlnb.backend.checks import OPTIONAL_COUNT, Named, one_of, text
from rlnb.backend.flow import Figures, when
from rlnb.backend.frameworks import Tensor, keras, tf
from rlnb.backend.read_only import read_only
from rlnb.backend.state import variable
from rlnb.maths.optimizers import OPTIMIZERS, Optimizer
from rlnb.models.parameters import Mixed, chosen_for, initialize, parameter_names
from rlnb.parts import settings
from rlnb.parts.context import HasContext
from rlnb.parts.descent import Descent, flatten
from rlnb.parts.keras_stepper import KerasStepper
from rlnb.parts.network import Network
from rlnb.parts.settings import setting


class Solver(Descent):
    """A `Descent` that can average gradients, and treat each of a network's weights its own way."""

    class Settings(settings.Settings):
        # fmt: off
        n_steps = setting(None,
            "Longer training episodes are truncated. None means the task's time limit, or else "
            "1,000.",
            check=OPTIONAL_COUNT, kind="shape")
        update_every = setting(1,
            "Average the gradients of this many episodes of each environment before taking a step.",
            low=1, kind="fixed")
        l2_coef = setting(0.0, "The loss gains ½ × this × ‖weights‖².", slider=(0, 0.1))
        initializers = setting((),
            "A Keras initialiser's name for any of agent.parameters(), as {'kernel': 'he_normal'}.",
            check=Named(text, "{'bias': 'ones'}"), kind="fixed")
        optimizers = setting((),
            "Another optimiser's name for any of agent.parameters(), as {'policy/bias': 'sgd'}.",
            check=Named(one_of(*OPTIMIZERS), "{'bias': 'sgd'}"), kind="fixed")
        # fmt: on

    def __init__(self, agent: HasContext, network: Network) -> None:
        super().__init__(agent, network)
        self._network = network
        initialize(network.model, self.config.initializers)
        self.reset()  # a Keras optimiser may start from the weights' values
        self.optimizer()  # a wrong name is refused now, not when training starts
        if self.config.update_every > 1:
            self._gradient_sum = variable(tf.zeros_like(flatten(self.weights())))

    def apply(self, gradient: Tensor, figures: Figures, learning_rate: Tensor = None) -> Figures:
        apply, clock = super().apply, self._context.live_clock or self._context.clock
        if (every := self.config.update_every) == 1:
            return apply(gradient, figures, learning_rate)
        total, due = self._gradient_sum + gradient, clock.iterations % every == 0
        self._gradient_sum.assign(tf.where(due, 0.0, total))
        return when(due, lambda: apply(total / every, figures, learning_rate))

    def follow_freezing(self, earlier: list[tf.Variable]) -> None:
        super().follow_freezing(earlier)
        if self.config.update_every > 1:
            self._gradient_sum = self._rearranged(self._gradient_sum, earlier)

    def l2_loss(self) -> Tensor:
        return self.config.l2_coef * tf.reduce_sum(flatten(self._network.weights) ** 2) / 2

    def parameters(self) -> dict[str, np.ndarray]:
        """A read-only copy of each trained weight, by name."""
        model = self._network.model
        weights = (read_only(w.numpy()) for w in model.trainable_variables)
        return dict(zip(parameter_names(model), weights, strict=True))

    def stepper_for(self, optimizer: object) -> KerasStepper | None:
        stepper = super().stepper_for(optimizer)
        if stepper is not None and self.config.optimizers:
            raise ValueError(
                "optimizers= mixes rlnb's own optimisers, so it cannot go with a Keras one. Leave "
                "it out, and give a keras.optimizers.MultiOptimizer as optimizer=."
            )
        return stepper

    def optimizer(self) -> Optimizer | keras.Optimizer:
        usual = super().optimizer()
        if not self.config.optimizers:
            return usual
        chosen = chosen_for(self._network.model, "optimizers", self.config.optimizers)
        sizes = [math.prod(w.shape) for w in self.weights()]
        own = [OPTIMIZERS[name]() if name else usual for name in chosen]
        return Mixed(own + [usual] * (len(sizes) - len(own)), sizes)
