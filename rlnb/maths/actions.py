"""Choosing among discrete actions. A mask is True for the allowed ones; None allows all."""

from rlnb.backend.frameworks import Tensor, tf
from rlnb.maths.random import Random

_FORBIDDEN = -1e30  # not −∞, which times a probability of 0 would be NaN


def masked(values: Tensor, mask: Tensor | None) -> Tensor:
    """The values, with those of forbidden actions made too low ever to be chosen."""
    if mask is None:
        return values
    # A final state often allows nothing. Its value is never used, but it must stay finite.
    stuck = ~tf.reduce_any(mask, axis=-1, keepdims=True)
    return tf.where(mask | stuck, values, _FORBIDDEN)


def greedy(values: Tensor, mask: Tensor | None = None) -> Tensor:
    """The allowed action with the highest value."""
    return tf.argmax(masked(values, mask), axis=-1)


def random_action(random: Random, n: int, n_actions: int, mask: Tensor | None = None) -> Tensor:
    """For each of n rows, an allowed action, all equally likely."""
    if mask is None:
        return random.integers([n], n_actions)
    return greedy(random.uniform([n, n_actions]), mask)


def pick(values: Tensor, action: Tensor) -> Tensor:
    """Each row's entry for its action. The actions' axis is the first that `action` lacks."""
    axis = len(action.shape)
    chosen = tf.range(values.shape[axis], dtype=action.dtype) == action[..., None]
    for _ in values.shape[axis + 1 :]:  # such as a distribution's quantiles
        chosen = chosen[..., None]
    return tf.reduce_sum(tf.where(chosen, values, 0.0), axis=axis)


def allowed_or(action: Tensor, otherwise: Tensor, n_actions: int, mask: Tensor | None) -> Tensor:
    """`action` in the rows where it exists and is allowed, and `otherwise` in the rest."""
    chosen = tf.range(n_actions, dtype=tf.int64) == action[:, None]
    return tf.where(tf.reduce_any(chosen if mask is None else chosen & mask, 1), action, otherwise)
