"""The parts of an algorithm that learns Q(s, a) for Box actions."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.backend.checks import one_of, sizes
from rlnb.backend.flow import where_rows
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.interface import Percept
from rlnb.envs.spaces import action_scale, bounds
from rlnb.maths.random import Random
from rlnb.models.defaults import Layout
from rlnb.models.probing import limits_are, output_limits
from rlnb.parts import settings
from rlnb.parts.context import Context, HasContext
from rlnb.parts.network import Network
from rlnb.parts.part import Part
from rlnb.parts.settings import setting

_OUTPUTS = one_of("unbounded", "half_ranges", "actions")
_ALMOST_1 = 1 - 1e-6  # where atanh is still finite


def _bounded_box(context: Context) -> spaces.Box:
    space, name = context.task.action_space, context.task.name
    if not isinstance(space, spaces.Box):
        raise ValueError(
            f"{context.name} needs continuous actions, a Box of floats, and {name} has "
            f"{context.task.actions.space}. For actions that are chosen from a list, use DQN or "
            "PPO."
        )
    if not np.isfinite(bounds(space)).all():
        raise ValueError(
            f"{context.name} needs two bounds for every action, and {name} has {space}. Give its "
            "action_space a finite low and high, or use PPO."
        )
    return space


class Actor(Network):
    """Gives a number for each part of an action. With `spread`: (those, a log σ for each).

    The numbers are always those that tanh is still to be applied to. If the user's model has
    bounded them itself, that is undone here, so that the action is the one that it gave.
    """

    class Settings(settings.Settings):
        # fmt: off
        actor_outputs = setting(None,
            "What your own model gives for an action: 'unbounded' numbers, to which the agent "
            "applies tanh; 'half_ranges', from −1 to 1; or 'actions' in the task's units. Left "
            "out, it is found from how far the model's outputs can go.",
            check=lambda x: x if x is None else _OUTPUTS(x), kind="fixed", tunable=False)
        # fmt: on

    def __init__(self, agent: HasContext, *, spread: bool = False) -> None:
        self._box, self._spread = _bounded_box(Context.of(agent)), spread
        super().__init__(agent, (1 + spread, *self._box.shape))
        self._outputs = "unbounded"
        if self.model is self._context.models.own:
            self._outputs = self.config.actor_outputs or self._find_outputs()
            self._context.settle(actor_outputs=self._outputs)

    def __call__(self, observation: Nest, action: Tensor = None, *, training: bool = False) -> Nest:
        outputs = super().__call__(observation, action, training=training)
        means = self._before_tanh(outputs[:, 0])
        if not self._spread:
            return means
        return means, tf.clip_by_value(outputs[:, 1], -20.0, 2.0)  # or exp would overflow

    def scaled(self, action: Tensor) -> Tensor:
        """In the task's own units, where −1 and 1 stand for the bounds."""
        middle, reach = action_scale(self._box)
        return middle + reach * action

    def _before_tanh(self, outputs: Tensor) -> Tensor:
        if self._outputs == "unbounded":
            return outputs
        if self._outputs == "actions":
            middle, reach = action_scale(self._box)
            outputs = (outputs - middle) / reach
        # The gradient passes the clip, or an output that had reached a bound could never return.
        clipped = tf.clip_by_value(outputs, -_ALMOST_1, _ALMOST_1)
        return tf.atanh(tf.stop_gradient(clipped) + (outputs - tf.stop_gradient(outputs)))

    def _find_outputs(self) -> str:
        limits = lowest, highest = output_limits(self.model, self.space, math.prod(self._box.shape))
        if limits_are(limits, -1, 1):
            return "half_ranges"
        if limits_are(limits, *bounds(self._box)):
            return "actions"
        if (lowest < -3).all() and (highest > 3).all():  # tanh takes these to the bounds
            return "unbounded"
        raise ValueError(
            f"The model's outputs go only from {lowest.round(2)} to {highest.round(2)}, so it "
            f"could not reach all of {self._box}. End it in tanh or in no activation, or say what "
            "its outputs mean with actor_outputs='actions', 'half_ranges' or 'unbounded'."
        )


class Critic(Network):
    """Q(s, a): one number for each observation and action."""

    used_in_acting = False

    class Settings(settings.Settings):
        # fmt: off
        critic_hidden = setting(None,
            "The sizes of each critic's dense layers. Left out, they are `hidden`.",
            check=lambda x: x if x is None else sizes(x), kind="fixed", role="layers")
        # fmt: on

    def __init__(self, agent: HasContext) -> None:
        super().__init__(agent, (), with_action=True)

    def _layout(self) -> Layout:
        layout, hidden = super()._layout(), self.config.critic_hidden
        return layout if hidden is None else layout._replace(hidden=hidden)


class ActionNoise(Part):
    """A standard normal number for each part of an action, which may drift rather than jump."""

    class Settings(Actor.Settings):  # the noise is for an actor, so one base gives an agent both
        # fmt: off
        noise_correlation = setting(0.0,
            "How much of its last value the exploring noise keeps. Near 1 it drifts, which "
            "explores farther.", high=1, slider=(0, 1, "near 1"), explores=True)
        # fmt: on

    def __init__(self, agent: HasContext, **given: Any) -> None:
        super().__init__(agent, **given)
        self._shape = _bounded_box(self._context).shape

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
