"""Makes a batch's transitions anew, from steps that the user's function has changed.

The function sees single steps with the task's own observations. Windows and returns of several
steps are worked out after it, so they agree with whatever it changed.
"""

from collections.abc import Callable
from typing import Any

from optree import tree_map, tree_structure

from rlnb.backend.frameworks import Nest, Tensor
from rlnb.memory.rollout import Batch, Sequences
from rlnb.memory.window import Window

Change = Callable[[Sequences], Sequences]


def relabelled(steps: Sequences, change: Change, window: Window, gamma: Tensor, xp: Any) -> Batch:
    """`steps` are those behind a batch: `window.reach` earlier ones, and then its own."""
    copy = tree_map(lambda x: x, steps)  # so that the function may assign to its dicts
    steps = _shaped_like(steps, change(copy), xp)
    own = tree_map(lambda x: x[window.reach :], steps)

    # A transition stops at its episode's end, which may now come earlier.
    ends_before = xp.cumsum(own.terminated, 0) - own.terminated
    counts = (own.valid > 0) & (ends_before == 0)
    n_steps = xp.maximum(xp.sum(xp.cast(counts, "int64"), 0), 1)
    discounts = gamma ** xp.cast(xp.arange(counts.shape[0])[:, None], "float32")
    first, last = tree_map(lambda x: x[0], own), _rows(own, n_steps - 1, xp)

    observation, next_observation = first.observation, last.next_observation
    if window.reach:
        start = 0 * n_steps + window.reach
        observation = _window_before(steps, start, observation, window, xp)
        next_observation = _window_before(steps, start + n_steps, next_observation, window, xp)
    return Batch(
        observation=observation,
        action=first.action,
        reward=xp.sum(xp.where(counts, own.reward * discounts, 0.0), 0),
        terminated=last.terminated,
        truncated=last.truncated,
        next_observation=next_observation,
        next_action_mask=last.next_action_mask,
        steps=xp.cast(n_steps, "float32"),
        weight=first.weight,
        position=first.position,
        action_mask=first.action_mask,
        extras=first.extras,
    )


def _shaped_like(old: Sequences, new: Sequences, xp: Any) -> Sequences:
    """The function's result, checked, with the shapes and dtypes that it was given."""
    if not isinstance(new, Sequences):
        raise TypeError(f"To relabel, return steps._replace(...); got {type(new).__name__}.")

    def field(name: str, was: Nest, now: Nest) -> Nest:
        def fitted(a: Tensor, b: Tensor) -> Tensor:
            b = xp.cast(b, a.dtype)
            if tuple(b.shape) not in (tuple(a.shape), tuple(a.shape[1:])):
                raise ValueError(
                    f"A relabelled {name} must have shape {tuple(a.shape)}, or "
                    f"{tuple(a.shape[1:])} to be the same at every step; got {tuple(b.shape)}."
                )
            return xp.broadcast_to(b, a.shape)

        if not tree_structure(was).is_prefix(tree_structure(now)):
            raise ValueError(f"A relabelled {name} must have the same parts as it had.")
        return tree_map(fitted, was, now)

    new = Sequences(*map(field, Sequences._fields, old, new))
    # An episode that no longer terminates was cut off there, as its next steps were never taken.
    ended = xp.maximum(old.terminated, old.truncated)
    return new._replace(truncated=xp.maximum(ended, new.truncated) * (1 - new.terminated))


def _rows(nest: Nest, time: Tensor, xp: Any) -> Nest:
    """From [time, batch, ...], each sequence's values at its own `time`: [batch] or [batch, k]."""
    n = time.shape[0]
    column = xp.reshape(xp.arange(n), [n] + [1] * (len(time.shape) - 1))
    return tree_map(lambda x: xp.take(xp.reshape(x, [-1, *x.shape[2:]]), time * n + column), nest)


def _window_before(steps: Sequences, time: Tensor, newest: Nest, window: Window, xp: Any) -> Nest:
    """The window of the observation `newest`, which follows the steps before `time`."""

    def recent(values: Nest, count: int) -> Nest:
        return _rows(values, time[:, None] - count + xp.arange(count), xp)

    def real(values: Tensor, count: int, nothing: Any) -> Tensor:
        values, valid = recent((values, steps.valid), count)
        valid = xp.reshape(valid, [-1, count] + [1] * (len(values.shape) - 2))
        return xp.where(valid > 0, values, nothing)

    earlier = recent(steps.observation, window.n_observations - 1)
    past = {"observations": tree_map(lambda a, b: xp.concat([a, b[:, None]], 1), earlier, newest)}
    if window.n_actions:
        past["actions"] = real(steps.action, window.n_actions, window.no_action)
    if window.n_rewards:
        past["rewards"] = real(steps.reward, window.n_rewards, 0.0)
    return window.view(past, xp)
