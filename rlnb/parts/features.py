"""An observation as one vector, for an algorithm whose values are linear in it."""

import dataclasses
import math
from typing import Any

import numpy as np
from gymnasium import spaces
from optree import tree_leaves

from rlnb.adapters.env_checker import observations
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.state import variable
from rlnb.envs.spaces import parts_of
from rlnb.maths.random import Random
from rlnb.models.encoding import encode, encoded_zeros
from rlnb.parts.action_values import count_actions
from rlnb.parts.common_settings import CommonSettings
from rlnb.parts.context import HasContext
from rlnb.parts.part import Part
from rlnb.parts.settings import setting

_SAMPLE = 4096  # first observations of a tensor environment
_MOST_NUMBERS = 50_000_000  # in a square matrix of the features for each action


def _not_in_use(name: str) -> Any:
    """A setting of every agent's, declared again so that the dashboard and `advise` pass it by."""
    usual = CommonSettings.__dataclass_fields__[name]
    facts = {**usual.metadata, "in_use": lambda config: False, "tunable": False}
    return dataclasses.field(default=usual.default, metadata=facts)


class Features(Part):
    """Gives [batch, size]: a constant 1, and then the observation's numbers, categories one-hot.

    With `normalize_observations`, each number is standardised by its mean and deviation in a sample
    of the task's observations. Those never change, so what has been learned stays true.
    """

    class Settings(CommonSettings):
        gamma = _not_in_use("gamma")
        optimizer = _not_in_use("optimizer")
        max_grad_norm = _not_in_use("max_grad_norm")
        hidden = _not_in_use("hidden")
        activation = _not_in_use("activation")
        # fmt: off
        normalize_observations = setting(True,
            "Standardise Box observations by their mean and deviation in a sample from the task.",
            kind="fixed")
        # fmt: on

    def __init__(self, agent: HasContext) -> None:
        super().__init__(agent)
        context = self._context
        if context.window.reach:
            raise ValueError(
                f"{context.name} looks at one observation, so leave history_sizes out."
            )
        self._space = context.task.observation_space
        widths = [math.prod(x.shape[1:]) for x in tree_leaves(encoded_zeros(self._space, 1))]
        self.size = 1 + sum(widths)
        if (numbers := count_actions(context) * self.size**2) > _MOST_NUMBERS:
            raise ValueError(
                f"{self.size:,} features are too many for {context.name}, which would keep "
                f"{numbers:,} numbers. Each value of a category is a feature: leave out any column "
                "that names the rows, or use DQN."
            )
        mean, std = np.zeros(self.size - 1), np.ones(self.size - 1)
        if self.config.normalize_observations and (seen := self._sample()) is not None:
            is_box = [isinstance(part, spaces.Box) for _, part in parts_of(self._space)]
            is_number, sample = np.repeat(is_box, widths), np.float64(self._encoded(seen))
            mean = np.where(is_number, sample.mean(axis=0), 0)
            varies = np.ptp(sample, axis=0) > 0
            std = np.where(is_number & varies, sample.std(axis=0), 1)
        self.mean, self.std = variable(mean), variable(std)

    def __call__(self, observation: Nest) -> Tensor:
        standard = (self._encoded(observation) - self.mean) / self.std
        return tf.concat([tf.ones_like(standard[:, :1]), standard], axis=1)

    def _encoded(self, observation: Nest) -> Tensor:
        parts = tree_leaves(encode(self._space, observation))
        return tf.concat([tf.reshape(x, [-1, math.prod(x.shape[1:])]) for x in parts], axis=1)

    def _sample(self) -> Nest:
        task = self._context.task
        if (env := task.tensor_env) is not None:
            return env.observe(env.reset(_SAMPLE, Random(0)))
        return observations(task.trial.run) if task.trial.run else None
