"""The agents' default networks, as plain Keras models that take a task's own observations."""

import contextlib
import math
from collections.abc import Sequence

from gymnasium import Space, spaces

from rlnb.backend import checks
from rlnb.backend.checks import check_argument
from rlnb.backend.frameworks import keras
from rlnb.backend.global_rng import seeded
from rlnb.envs.actions import Actions, mask_width
from rlnb.envs.spaces import action_scale
from rlnb.models.defaults import (
    Layout,
    actor_critic_model,
    dueling_model,
    model_of,
    plain_model,
    q_model,
)
from rlnb.models.raw_inputs import raw_inputs, taking_raw_observations
from rlnb.parts.common_settings import CommonSettings
from rlnb.training.validation import check_room

Sizes = int | Sequence[int]
Convolutions = Sequence[tuple[int, ...]] | None


def q_network(
    observation_space: Space,
    action_space: Space,
    *,
    hidden: Sizes = (64, 64),
    activation: str = "relu",
    convolutions: Convolutions = None,
    dueling: bool = False,
    seed: int | None = None,
) -> keras.Model:
    """DQN's network, which gives a Q-value for each action: [batch, actions].

    For a Box of floats it is SAC's critic, which takes `(observation, action)` and gives [batch].
    The keywords are the agents' settings of the same names. `seed` fixes the first weights.
    """
    layout = _layout(observation_space, hidden, activation, convolutions)
    actions = _view(action_space, in_parts=False)
    dueling = check_argument("dueling", dueling, checks.flag)
    with _seeding(seed):
        if isinstance(actions, spaces.Box):
            if dueling:
                raise ValueError(f"dueling needs actions that can be counted, not {actions}.")
            return _critic(observation_space, actions, layout)
        if dueling:
            model = dueling_model(observation_space, mask_width(actions), layout, None)
        else:
            model = q_model(observation_space, mask_width(actions), layout)
    return taking_raw_observations(model, observation_space)


def policy_network(
    observation_space: Space,
    action_space: Space,
    *,
    hidden: Sizes = (64, 64),
    activation: str = "relu",
    convolutions: Convolutions = None,
    seed: int | None = None,
) -> keras.Model:
    """PPO's policy, which gives a logit for each action, and starts with all about equally likely.

    For an action with parts, it gives the logits of the first part, then of the second, and so on.
    For a Box of floats, it gives the mean action in the task's units, which starts in the middle.
    """
    layout = _layout(observation_space, hidden, activation, convolutions)
    actions = _view(action_space, in_parts=True)
    width = mask_width(actions) or math.prod(actions.shape or ())
    with _seeding(seed):
        both = actor_critic_model(observation_space, width, layout, (), None)
    policy = both.outputs[0]
    if isinstance(actions, spaces.Box):
        middle, reach = action_scale(actions)
        policy = keras.layers.Rescaling(reach.ravel().tolist(), middle.ravel().tolist())(policy)
        policy = keras.layers.Reshape(actions.shape)(policy)
    model = model_of(both.input, policy, "policy_network")
    return taking_raw_observations(model, observation_space)


def value_network(
    observation_space: Space,
    *,
    hidden: Sizes = (64, 64),
    activation: str = "relu",
    convolutions: Convolutions = None,
    seed: int | None = None,
) -> keras.Model:
    """PPO's value network, which gives one number for each observation: [batch]."""
    layout = _layout(observation_space, hidden, activation, convolutions)
    with _seeding(seed):
        both = actor_critic_model(observation_space, 1, layout, (), None)
    model = model_of(both.input, _one_each(both.outputs[1]), "value_network")
    return taking_raw_observations(model, observation_space)


def _critic(space: Space, actions: spaces.Box, layout: Layout) -> keras.Model:
    """It sees each part of an action from −1 to 1, as an agent's does."""
    inputs, seen = raw_inputs(space)
    action = keras.Input(actions.shape)
    middle, reach = (x.ravel() for x in action_scale(actions))
    flat = keras.layers.Reshape((len(middle),))(action)
    scaled = keras.layers.Rescaling((1 / reach).tolist(), (-middle / reach).tolist())(flat)
    q = plain_model(space, 1, layout, action_width=len(middle))((seen, scaled))
    return model_of((inputs, action), _one_each(q), "q_network")


def _one_each(column: keras.KerasTensor) -> keras.KerasTensor:
    """[batch, 1] → [batch]. Less a [batch] of targets, the former would be [batch, batch]."""
    return keras.layers.Reshape((), dtype="float32")(column)


def _layout(space: Space, hidden: Sizes, activation: str, convolutions: Convolutions) -> Layout:
    """Checked as an agent's settings are, and otherwise with an agent's defaults."""
    _require_space("observation_space", space)
    settings = CommonSettings(hidden=hidden, activation=activation, convolutions=convolutions)
    check_room(settings, space, rollout_length=1, own_model=False)
    return Layout.of(settings)


def _view(space: Space, in_parts: bool) -> Space:
    _require_space("action_space", space)
    return Actions(space, in_parts).view


def _require_space(name: str, space: object) -> None:
    if not isinstance(space, Space):
        raise TypeError(f"{name} must be a Gymnasium space, such as env.{name}; got {space!r}.")


def _seeding(seed: int | None) -> contextlib.AbstractContextManager[None]:
    seed = check_argument("seed", seed, checks.SEED)
    return contextlib.nullcontext() if seed is None else seeded(seed)
