"""What REINFORCE and Imitation share: learning from whole episodes, with the details on show."""

import math
from typing import Any

import numpy as np
import pandas as pd

from rlnb.agents.policy import PolicyAgent
from rlnb.agents.policy_settings import NetworkSettings
from rlnb.loops.algorithm import Figures
from rlnb.loops.settings import setting, settings_class
from rlnb.maths.optimizers import OPTIMIZERS, Optimizer
from rlnb.models.descent import flatten
from rlnb.models.parameters import Mixed, chosen_for, initialize, parameter_names
from rlnb.runtime.backend import Tensor, tf
from rlnb.runtime.checks import COUNT, OPTIONAL_COUNT, Named, Number, one_of, text
from rlnb.runtime.flow import when
from rlnb.runtime.read_only import read_only
from rlnb.runtime.state import variable


@settings_class
class SolverSettings(NetworkSettings):
    # fmt: off
    n_steps: int | None = setting(None, "shape", OPTIONAL_COUNT,
        "Longer training episodes are truncated. None means the task's time limit, or else 1,000.")
    update_every: int = setting(1, "fixed", COUNT,
        "Average the gradients of this many episodes of each environment before taking a step.")
    l2_coef: Any = setting(0.0, "scalar", Number(), "The loss gains ½ × this × ‖weights‖².")
    initializers: Any = setting((), "fixed", Named(text, "{'bias': 'ones'}"),
        "A Keras initialiser's name for any of agent.parameters(), as {'kernel': 'he_normal'}.")
    optimizers: Any = setting((), "fixed", Named(one_of(*OPTIMIZERS), "{'bias': 'sgd'}"),
        "The name of another optimiser for any of agent.parameters(), as {'policy/bias': 'sgd'}.")
    # fmt: on


class Solver(PolicyAgent):
    whole_episodes = True

    def descend(self, gradient: Tensor, figures: Figures) -> Figures:
        if (every := self.config.update_every) == 1:
            return super().descend(gradient, figures)
        total, due = self._gradient_sum + gradient, self._clock.iterations % every == 0
        self._gradient_sum.assign(tf.where(due, 0.0, total))
        return when(due, lambda: super(Solver, self).descend(total / every, figures))

    def l2_loss(self) -> Tensor:
        return self.config.l2_coef * tf.reduce_sum(flatten(self.network.weights) ** 2) / 2

    def parameters(self) -> dict[str, np.ndarray]:
        """A read-only copy of each trained weight, by name."""
        weights = (read_only(w.numpy()) for w in self.network.model.trainable_variables)
        return dict(zip(parameter_names(self.network.model), weights, strict=True))

    def running_reward(self) -> pd.Series:
        """After each episode, by step: 0.9 × what it was + 0.1 × that episode's reward."""
        rewards = self.history.episodes.set_index("step")["reward"]
        return rewards.ewm(alpha=0.1, adjust=False).mean()

    @property
    def rollout_length(self) -> int:
        return self.config.n_steps or self._task.time_limit or 1000

    def _optimizer(self) -> Optimizer:
        usual = super()._optimizer()
        if not self.config.optimizers:
            return usual
        chosen = chosen_for(self.network.model, "optimizers", self.config.optimizers)
        sizes = [math.prod(w.shape) for w in self.trained_weights()]
        own = [OPTIMIZERS[name]() if name else usual for name in chosen]
        return Mixed(own + [usual] * (len(sizes) - len(own)), sizes)

    def _build(self) -> None:
        super()._build()
        initialize(self.network.model, self.config.initializers)
        self._optimizer()  # a wrong name is refused now, not when training starts
        if self.config.update_every > 1:
            self._gradient_sum = variable(tf.zeros_like(flatten(self.trained_weights())))
