"""V and Q for learning from data, whatever the units of its rewards."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.backend.checks import Number
from rlnb.backend.frameworks import Nest, Tensor
from rlnb.backend.state import variable
from rlnb.envs.interface import Percept
from rlnb.maths.actions import masked, pick
from rlnb.memory.storage import Storage
from rlnb.parts import settings
from rlnb.parts.action_values import QNetwork
from rlnb.parts.actor import Critic
from rlnb.parts.context import Context, HasContext
from rlnb.parts.dataset import Dataset
from rlnb.parts.network import Network
from rlnb.parts.part import Appraisal
from rlnb.parts.settings import setting

Units = tuple[float, float]  # what a network's output of 0 stands for, and what 1 more does


def typical_return(reward: np.ndarray, terminated: np.ndarray, gamma: float) -> Units:
    """Roughly the mean and the standard deviation of the returns that follow these steps.

    The mean is the one value for all states that makes the mean TD error 0. The deviation is that
    of a discounted sum of those TD errors, if they were independent.
    """
    mean, errors, discount = _one_value_for_all(reward, terminated, gamma)
    std = errors.std() / math.sqrt(1 - np.mean(discount**2))
    never_varies = std <= 1e-7 * abs(mean)  # but for rounding
    return mean, float((abs(mean) or 1) if never_varies else std)


def typical_step(reward: np.ndarray, terminated: np.ndarray, gamma: float) -> Units:
    """The mean return, and how much one step changes it, which is at most a reward's usual size.

    If every step pays the same, values are counted from 0, in those payments.
    """
    if reward.min() == reward.max():
        return 0.0, abs(float(reward[0])) or 1.0
    mean, errors, _ = _one_value_for_all(reward, terminated, gamma)
    size = math.sqrt(np.mean(reward.astype(float) ** 2))
    never_varies = errors.std() <= 1e-7 * abs(mean)
    return mean, size if never_varies else min(float(errors.std()), size)


def _one_value_for_all(
    reward: np.ndarray, terminated: np.ndarray, gamma: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """The value that makes the mean TD error 0, and each step's error and discount."""
    discount = min(gamma, 0.999) * (1 - terminated.astype(float))  # so that the sums are finite
    mean = float(reward.mean(dtype=float) / (1 - discount.mean()))
    return mean, reward + discount * mean - mean, discount


class _InUnitsOfTheData(Network):
    """Its layers give numbers near 1 in size, and it gives `mean` + `std` × those."""

    mean: Tensor
    std: Tensor

    class Settings(settings.Settings):
        # fmt: off
        value_mean = setting(None,
            "The value that a network's output of 0 stands for. Left out, it is found from the "
            "data's rewards.", check=Number(-math.inf, optional=True), kind="fixed", tunable=False)
        value_std = setting(None, "The same, for how much more an output of 1 stands for.",
            check=Number(above=True, optional=True), kind="fixed", tunable=False)
        # fmt: on

    def _units(
        self, data: Dataset, find: Callable[[np.ndarray, np.ndarray, float], Units]
    ) -> Units:
        """They are kept among the settings, as a loaded agent is built before it has its data."""
        config, storage = self.config, Storage.of(data.memory)
        mean, std = config.value_mean, config.value_std
        if None in (mean, std):
            terminated = np.asarray(storage.ring().terminated)[: len(data.memory)]
            gamma = self._context.settings.at(0)["gamma"]
            found = find(storage.rewards(), terminated, gamma) if data.held() else (0, 1)
            mean = found[0] if mean is None else mean
            std = found[1] if std is None else std
            self._context.settle(value_mean=mean, value_std=std)
        return float(mean), float(std)

    def run_model(self, observation: Nest, *more_inputs: Nest, **mode: Any) -> Nest:
        return self.mean + self.std * super().run_model(observation, *more_inputs, **mode)


class DataQNetwork(_InUnitsOfTheData, QNetwork):
    """Q(s, ·), to act by. Its `std` is about what one step can change, and not a whole return."""

    def __init__(self, agent: HasContext, data: Dataset) -> None:
        super().__init__(agent)
        # Not variables, which the checkpoints of earlier releases would lack.
        self.mean, self.std = self._units(data, typical_step)


class DataValue(_InUnitsOfTheData):
    """V(s): one number for each observation. Divide its errors by its `std` in a loss."""

    used_in_acting = False

    def __init__(self, agent: HasContext, data: Dataset) -> None:
        super().__init__(agent, ())
        self.mean, self.std = map(variable, self._units(data, typical_return))

    def appraise(self, percept: Percept, state: Nest, so_far: Appraisal) -> Appraisal:
        return so_far._replace(value=self(percept.observation))


class DataCritic(_InUnitsOfTheData, Critic):
    """Q(s, a): one number for each observation and action, Discrete or continuous."""

    class Settings(_InUnitsOfTheData.Settings, Critic.Settings):
        """Its units, and its layers."""

    def __init__(self, agent: HasContext, data: Dataset) -> None:
        actions = Context.of(agent).task.action_space
        if isinstance(actions, spaces.Discrete):  # an output for each learns sooner than an input
            Network.__init__(self, agent, int(actions.n))
        else:
            Critic.__init__(self, agent)
        self.mean, self.std = map(variable, self._units(data, typical_return))

    def __call__(self, observation: Nest, action: Tensor = None, *, training: bool = False) -> Nest:
        if self._action_space is not None:
            return super().__call__(observation, action, training=training)
        all_q = super().__call__(observation, training=training)
        return all_q if action is None else pick(all_q, action)

    def appraise(self, percept: Percept, state: Nest, so_far: Appraisal) -> Appraisal:
        if so_far.q is not None or self._action_space is not None:
            return so_far
        return so_far._replace(q=masked(self(percept.observation), percept.action_mask))
