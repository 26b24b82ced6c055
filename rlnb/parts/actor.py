"""The parts of an algorithm that learns Q(s, a) for Box actions."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.envs.interface import Percept
from rlnb.envs.spaces import action_scale, bounds
from rlnb.maths.random import Random
from rlnb.models.defaults import Layout
from rlnb.parts import settings
from rlnb.parts.network import Network
from rlnb.parts.part import Part
from rlnb.parts.settings import setting
from rlnb.parts.setup import Setup
from rlnb.runtime.backend import Nest, Tensor, tf
from rlnb.runtime.checks import sizes
from rlnb.runtime.flow import where_rows


def _bounded_box(setup: Setup) -> spaces.Box:
    space, name = setup.task.action_space, setup.task.name
    if not isinstance(space, spaces.Box):
        raise ValueError(
            f"{setup.name} needs continuous actions, a Box of floats, and {name} has "
            f"{setup.task.actions.space}. For actions that are chosen from a list, use DQN or PPO."
        )
    if not np.isfinite(bounds(space)).all():
        raise ValueError(
            f"{setup.name} needs two bounds for every action, and {name} has {space}. Give its "
            "action_space a finite low and high, or use PPO."
        )
    return space


class Actor(Network):
    """Gives a number for each part of an action. With `spread`: (those, a log σ for each)."""

    def __init__(self, agent: Any, *, spread: bool = False) -> None:
        self._box, self._spread = _bounded_box(Setup.of(agent)), spread
        super().__init__(agent, (1 + spread, *self._box.shape))

    def __call__(self, observation: Nest, action: Tensor = None, *, training: bool = False) -> Nest:
        outputs = super().__call__(observation, action, training=training)
        if not self._spread:
            return outputs[:, 0]
        return outputs[:, 0], tf.clip_by_value(outputs[:, 1], -20.0, 2.0)  # or exp would overflow

    def scaled(self, action: Tensor) -> Tensor:
        """In the task's own units, where −1 and 1 stand for the bounds."""
        middle, reach = action_scale(self._box)
        return middle + reach * action


class Critic(Network):
    """Q(s, a): one number for each observation and action."""

    used_in_acting = False

    class Settings(settings.Settings):
        # fmt: off
        critic_hidden = setting(None,
            "The sizes of each critic's dense layers. Left out, they are `hidden`.",
            check=lambda x: x if x is None else sizes(x), kind="fixed")
        # fmt: on

    def __init__(self, agent: Any) -> None:
        super().__init__(agent, (), with_action=True)

    def _layout(self) -> Layout:
        layout, hidden = super()._layout(), self.config.critic_hidden
        return layout if hidden is None else layout._replace(hidden=hidden)


class ActionNoise(Part):
    """A standard normal number for each part of an action, which may drift rather than jump."""

    class Settings(settings.Settings):
        # fmt: off
        noise_correlation = setting(0.0,
            "How much of its last value the exploring noise keeps. Near 1 it drifts, which "
            "explores farther.", high=1)
        # fmt: on

    def __init__(self, agent: Any, **given: Any) -> None:
        super().__init__(agent, **given)
        self._shape = _bounded_box(self._setup).shape

    def initial_state(self, n: int) -> dict[str, Nest]:
        return {"_noise": tf.zeros([n, *self._shape])}

    def draw(self, percept: Percept, state: Nest, random: Random) -> tuple[Tensor, Nest]:
        """The noise and the next state. It is an Ornstein-Uhlenbeck process of variance 1."""
        fresh = random.normal([percept.reward.shape[0], *self._shape])
        if "_noise" not in state:  # outside training
            return fresh, state
        kept = self.config.noise_correlation
        drifted = kept * state["_noise"] + tf.sqrt(1 - kept * kept) * fresh
        noise = where_rows(percept.episode_start, fresh, drifted)
        return noise, state | {"_noise": noise}
