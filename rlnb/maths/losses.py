"""Losses for each sample, and the mean that leaves padding out."""

from rlnb.backend.frameworks import Tensor, tf
from rlnb.maths.shapes import check_same_shape


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Σ w x / Σ w. With weights of 0 and 1, the mean of the real samples."""
    check_same_shape(values=values, weights=weights)
    return tf.reduce_sum(weights * values) / tf.maximum(tf.reduce_sum(weights), 1e-8)


def squared(error: Tensor) -> Tensor:
    """½ e², whose minimiser is the mean of the targets."""
    return 0.5 * error**2


def huber(error: Tensor) -> Tensor:
    """½ e² for |e| ≤ 1 and |e| − ½ beyond, so no one sample has a gradient above 1 (Huber 1964)."""
    size = tf.abs(error)
    return tf.where(size <= 1, 0.5 * error**2, size - 0.5)


TD_LOSSES = {"huber": huber, "squared": squared}


def policy_gradient(log_prob: Tensor, advantage: Tensor) -> Tensor:
    """−A log π(a|s): descending it makes an action likelier if it did well (Williams 1992)."""
    check_same_shape(log_prob=log_prob, advantage=advantage)
    return -advantage * log_prob


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip_range: Tensor) -> Tensor:
    """−min(ρ A, clip(ρ, 1 ± ε) A), where ρ = π(a|s) / π_old(a|s) (Schulman et al. 2017).

    Once ρ has moved by ε in the direction that A asks for, the sample gives no more gradient.
    """
    check_same_shape(ratio=ratio, advantage=advantage)
    clipped = tf.clip_by_value(ratio, 1 - clip_range, 1 + clip_range)
    return -tf.minimum(ratio * advantage, clipped * advantage)


def bradley_terry(margin: Tensor) -> Tensor:
    """−log σ(margin), where that is the preferred one's score less the other's."""
    return tf.nn.softplus(-margin)


DEPTH_BINS = 8
_DEPTH_EDGES = [0.3 * 1.5**i for i in range(DEPTH_BINS - 1)]  # metres: 0.3, 0.45, ... 3.4


def depth_loss(guesses: list[Tensor], depth: Tensor, weights: Tensor) -> Tensor:
    """The mean of −log(the chance given to a pixel's true bin of depth) (Mirowski et al. 2017).

    Each guess holds `DEPTH_BINS` logits for each depth. `weights` has a number for each picture.
    """
    depth = tf.reshape(depth, [*weights.shape, -1])
    bins = tf.reduce_sum(tf.cast(depth[..., None] >= _DEPTH_EDGES, tf.int32), axis=-1)
    log_chances = tf.nn.log_softmax(tf.reshape(guesses, [len(guesses), *bins.shape, DEPTH_BINS]))
    surprise = -tf.reduce_sum(tf.one_hot(bins, DEPTH_BINS) * log_chances, axis=-1)
    return weighted_mean(tf.reduce_mean(surprise, axis=[0, -1]), weights)


def weighted_variance(values: Tensor, weights: Tensor) -> Tensor:
    return weighted_mean((values - weighted_mean(values, weights)) ** 2, weights)


def standardized(values: Tensor, weights: Tensor) -> Tensor:
    """The values shifted and scaled to mean 0 and variance 1. A single one is left as it is."""
    scaled = (values - weighted_mean(values, weights)) / (
        tf.sqrt(weighted_variance(values, weights)) + 1e-8
    )
    return tf.where(tf.reduce_sum(weights) > 1, scaled, values)
