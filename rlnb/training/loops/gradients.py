"""An update in two halves, so that many threads can compute gradients while one applies them."""

from rlnb.backend.flow import Figures, when
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.memory.rollout import Rollout
from rlnb.parts.context import UPDATING
from rlnb.parts.descent import flatten
from rlnb.training.loops.learner import Learner


def compute_gradient(learner: Learner, rollout: Rollout) -> tuple[Tensor, Figures]:
    """Run the agent's own `update`, with a descent that keeps the gradient and takes no step."""
    learner = learner.with_variables(lambda v: v)  # a copy, so that no other thread's is deferred
    kept: list[tuple[Tensor, Figures]] = []
    for descent in learner.descents:
        descent.deferred = kept
    with learner.live():
        figures = learner.update(learner.seen(rollout), learner.clock.random(UPDATING))
    in_a_loop = not tf.executing_eagerly() and any(
        g.graph is not tf.constant(0).graph for g, _ in kept
    )
    if len(kept) != 1 or len(learner.descents) != 1 or in_a_loop:
        raise ValueError(
            "On an asynchronous loop, an agent must have one Descent, and update() must take one "
            "step with it."
        )
    return kept[0][0], kept[0][1] | figures


def apply_gradient(
    learner: Learner, gradient: Tensor, figures: Figures, rollout: Rollout, real: Tensor
) -> Nest:
    """The figures, and whether the step was refused. Does nothing unless `real`."""
    (descent,) = learner.descents

    def step() -> Figures:
        result = descent.apply(gradient, figures)
        learner.track(learner.seen(rollout))
        return {**result, "weight_norm": tf.norm(flatten(descent.weights()))}

    with learner.live():
        return when(real, step), learner.diverged()
