"""V and Q for learning from data, whatever the units of its rewards."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.backend.checks import Number
from rlnb.backend.frameworks import Nest, Tensor
from rlnb.backend.state import variable
from rlnb.envs.interface import Percept
from rlnb.maths.actions import masked, pick
from rlnb.memory.storage import Storage
from rlnb.parts.actor import Critic
from rlnb.parts.context import Context, HasContext
from rlnb.parts.dataset import Dataset
from rlnb.parts.network import Network
from rlnb.parts.part import Appraisal
from rlnb.parts.settings import setting


def typical_return(reward: np.ndarray, terminated: np.ndarray, gamma: float) -> tuple[float, float]:
    """Roughly the mean and the standard deviation of the returns that follow these steps.

    The mean is the one value for all states that makes the mean TD error 0. The deviation is that
    of a discounted sum of those TD errors, if they were independent.
    """
    discount = min(gamma, 0.999) * (1 - terminated.astype(float))  # so that the sums are finite
    mean = reward.mean(dtype=float) / (1 - discount.mean())
    errors = reward + discount * mean - mean
    std = errors.std() / math.sqrt(1 - np.mean(discount**2))
    never_varies = std <= 1e-7 * abs(mean)  # but for rounding
    return float(mean), float((abs(mean) or 1) if never_varies else std)


class _InUnitsOfTheData(Network):
    """Its layers give numbers near 1 in size, and it gives `mean` + `std` × those."""

    used_in_acting = False

    class Settings(Critic.Settings):
        # fmt: off
        value_mean = setting(None,
            "The value that a network's output of 0 stands for. Left out, it is found from the "
            "data's rewards.", check=Number(-math.inf, optional=True), kind="fixed", tunable=False)
        value_std = setting(None, "The same, for how much more an output of 1 stands for.",
            check=Number(above=True, optional=True), kind="fixed", tunable=False)
        # fmt: on

    def _take_units(self, data: Dataset) -> None:
        """They are kept among the settings, as a loaded agent is built before it has its data."""
        config, storage = self.config, Storage.of(data.memory)
        mean, std = config.value_mean, config.value_std
        if None in (mean, std):
            terminated = np.asarray(storage.ring().terminated)[: len(data.memory)]
            gamma = self._context.settings.at(0)["gamma"]
            found = typical_return(storage.rewards(), terminated, gamma) if data.held() else (0, 1)
            mean = found[0] if mean is None else mean
            std = found[1] if std is None else std
            self._context.settle(value_mean=mean, value_std=std)
        self.mean, self.std = variable(float(mean)), variable(float(std))

    def run_model(self, observation: Nest, *more_inputs: Nest, **mode: Any) -> Nest:
        return self.mean + self.std * super().run_model(observation, *more_inputs, **mode)


class DataValue(_InUnitsOfTheData):
    """V(s): one number for each observation. Divide its errors by its `std` in a loss."""

    def __init__(self, agent: HasContext, data: Dataset) -> None:
        super().__init__(agent, ())
        self._take_units(data)

    def appraise(self, percept: Percept, state: Nest, so_far: Appraisal) -> Appraisal:
        return so_far._replace(value=self(percept.observation))


class DataCritic(_InUnitsOfTheData, Critic):
    """Q(s, a): one number for each observation and action, Discrete or continuous."""

    def __init__(self, agent: HasContext, data: Dataset) -> None:
        actions = Context.of(agent).task.action_space
        if isinstance(actions, spaces.Discrete):  # an output for each learns sooner than an input
            Network.__init__(self, agent, int(actions.n))
        else:
            Critic.__init__(self, agent)
        self._take_units(data)

    def __call__(self, observation: Nest, action: Tensor = None, *, training: bool = False) -> Nest:
        if self._action_space is not None:
            return super().__call__(observation, action, training=training)
        all_q = super().__call__(observation, training=training)
        return all_q if action is None else pick(all_q, action)

    def appraise(self, percept: Percept, state: Nest, so_far: Appraisal) -> Appraisal:
        if so_far.q is not None or self._action_space is not None:
            return so_far
        return so_far._replace(q=masked(self(percept.observation), percept.action_mask))
