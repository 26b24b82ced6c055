"""Gradient descent on a list of weights, and the state that it keeps."""

import math

from rlnb.maths.optimizers import Optimizer, clip_by_norm
from rlnb.runtime.backend import Tensor, tf
from rlnb.runtime.state import Stateful, variable


def flatten(tensors: list[Tensor]) -> Tensor:
    """One long vector: a few large operations are much faster than many small ones."""
    return tf.concat([tf.reshape(x, [-1]) for x in tensors], axis=0)


class Descent(Stateful):
    """Applies flat gradients. It refuses a step that is not finite, and sets `diverged`."""

    def __init__(self, weights: list[tf.Variable]) -> None:
        self._sizes = [math.prod(w.shape) for w in weights]
        self.moments = [variable(tf.zeros([sum(self._sizes)])) for _ in range(2)]
        self.count = variable(0, tf.int64)
        self.diverged = variable(False)

    def reset(self) -> None:
        """Forget the moments, which mean nothing to another optimiser."""
        for kept in [*self.moments, self.count]:
            kept.assign(tf.zeros_like(kept))

    def apply(
        self,
        weights: list[tf.Variable],
        loss: Tensor,
        gradient: Tensor,
        optimizer: Optimizer,
        learning_rate: Tensor,
        max_norm: Tensor,
    ) -> Tensor:
        """Take one step. Returns the gradient's length before clipping."""
        gradient, norm = clip_by_norm(gradient, max_norm)
        finite = tf.math.is_finite(loss) & tf.math.is_finite(learning_rate * norm) & ~self.diverged
        self.diverged.assign(~finite)

        old = self.moments[0].read_value(), self.moments[1].read_value()
        count = self.count.assign_add(tf.cast(finite, tf.int64))
        direction, new = optimizer.direction(gradient, old, tf.cast(count, tf.float32))
        for kept, before, after in zip(self.moments, old, new, strict=True):
            kept.assign(tf.where(finite, after, before))
        step = tf.where(finite, learning_rate * direction, 0.0)
        for weight, part in zip(weights, tf.split(step, self._sizes), strict=True):
            weight.assign_sub(tf.reshape(part, weight.shape))
        return norm
