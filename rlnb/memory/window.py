"""Windows: what the network sees of the last few steps.

Acting keeps a *past*, and replay gathers one: a dict of "observations", and if they are wanted
"actions" and "rewards", each [batch, steps, ...] with the newest last. Both make the network's
input from it with `view`. Before an episode's start, a past repeats the first observation, and
has no action and no reward.
"""

from typing import Any

import numpy as np
from gymnasium import Space, spaces
from optree import tree_map

from rlnb.backend.compiler.program import computed_once
from rlnb.backend.flow import where_rows
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.actions import parts_of_action
from rlnb.envs.spaces import is_image, map_space, zeros
from rlnb.memory.arrays import TENSORS


class Window:
    """`space` is that of the network's input. `reach` is how many steps back it looks."""

    def __init__(
        self, observation_space: Space, action_space: Space, sizes: tuple[int, int, int]
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.n_observations, self.n_actions, self.n_rewards = self.sizes = sizes
        self.reach = max(self.n_observations - 1, self.n_actions, self.n_rewards)
        self._values = max(parts_of_action(action_space)[0], default=0)  # of a part, if one-hot
        self.no_action = zeros(action_space) - bool(self._values)  # −1 is one-hot nowhere

        parts = {"observations": _stacked_space(observation_space, self.n_observations)}
        if self.n_actions:
            width = self.no_action.size * (self._values or 1)
            parts["actions"] = spaces.Box(-np.inf, np.inf, (self.n_actions, width))
        if self.n_rewards:
            parts["rewards"] = spaces.Box(-np.inf, np.inf, (self.n_rewards,))
        self._parts = parts
        self.space: Space = spaces.Dict(parts) if len(parts) > 1 else parts["observations"]

    def view(self, past: Nest, xp: Any = TENSORS) -> Nest:
        """The network's input, a value of `space` for each row."""

        def stacked(part: Space, x: Any) -> Any:
            if is_image(part) and self.n_observations > 1:  # side by side, as channels
                # Merged with the work before and after it, this is done a pixel at a time.
                x = xp.transpose(*computed_once(x), [0, 2, 3, 1, 4][: len(x.shape)])
                (x,) = computed_once(x)
            return xp.reshape(x, [x.shape[0], *_stacked_shape(part, self.n_observations)])

        seen = {"observations": map_space(stacked, self.observation_space, past["observations"])}
        if self.n_actions:
            actions, shape = past["actions"], self._parts["actions"].shape or ()
            if self._values:
                actions = actions[..., None] == xp.arange(self._values)
            seen["actions"] = xp.reshape(xp.cast(actions, "float32"), [actions.shape[0], *shape])
        if self.n_rewards:
            seen["rewards"] = past["rewards"]
        return seen if len(seen) > 1 else seen["observations"]

    # ---- While acting, the past is an entry of the agent's state ----

    def blank(self, n: int) -> dict[str, Nest]:
        """The entries for a state, before `n` episodes start."""
        if not self.reach:
            return {}
        past = {"observations": zeros(self.observation_space, n, self.n_observations)}
        if self.n_actions:
            past["actions"] = zeros(self.action_space, n, self.n_actions)
        if self.n_rewards:
            past["rewards"] = np.zeros((n, self.n_rewards), np.float32)
        last = {"last_action": zeros(self.action_space, n)} if self.n_actions else {}
        return tree_map(tf.constant, {"input_window": past, **last})

    def push(self, state: Nest, observation: Nest, reward: Tensor, start: Tensor) -> Nest:
        """The state's past, one step later."""

        def shifted(old: Tensor, new: Tensor, padding: Any) -> Tensor:
            fresh = tf.broadcast_to(padding, old.shape)
            return where_rows(start, fresh, tf.concat([old[:, 1:], new[:, None]], axis=1))

        old = state["input_window"]
        past = {
            "observations": tree_map(
                lambda kept, x: shifted(kept, x, x[:, None]), old["observations"], observation
            )
        }
        if self.n_actions:
            past["actions"] = shifted(old["actions"], state["last_action"], self.no_action)
        if self.n_rewards:
            past["rewards"] = shifted(old["rewards"], reward, 0.0)
        return past

    def acted(self, state: Nest, action: Tensor) -> Nest:
        """The state, with the action that the next `push` will add."""
        return state | {"last_action": action} if self.n_actions else state


def _stacked_shape(part: Any, k: int) -> tuple[int, ...]:
    shape = tuple(part.shape)
    if k == 1:
        return shape
    if is_image(part):
        return *shape[:2], k * (shape[2] if len(shape) == 3 else 1)
    if isinstance(part, spaces.Box) and is_image(spaces.Box(0, 1, (k, *shape), part.dtype)):
        return (k * int(np.prod(shape)),)  # flat, so as not to be taken for a picture
    return k, *shape


def _stacked_space(space: Any, k: int) -> Space:
    if k == 1:
        return space
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _stacked_space(part, k)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_stacked_space(part, k) for part in space])

    def repeated(x: Any) -> np.ndarray:
        return np.stack([x] * k, 2 if is_image(space) else 0).reshape(_stacked_shape(space, k))

    if isinstance(space, spaces.Box):
        return spaces.Box(repeated(space.low), repeated(space.high), dtype=space.dtype.type)
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary(_stacked_shape(space, k))
    count = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return spaces.MultiDiscrete(repeated(count), start=repeated(space.start))
