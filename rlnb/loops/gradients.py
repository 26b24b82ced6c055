"""An update in two halves, so that many threads can compute gradients while one applies them."""

from rlnb.loops.algorithm import Algorithm, Figures
from rlnb.memory.rollout import Rollout
from rlnb.models.descent import flatten
from rlnb.runtime.backend import Nest, Tensor, tf
from rlnb.runtime.flow import when


def compute_gradient(agent: Algorithm, rollout: Rollout) -> tuple[Tensor, Figures]:
    with agent._live():
        return agent._rollout_gradient(agent._prepared(rollout))


def apply_gradient(
    agent: Algorithm, gradient: Tensor, figures: Figures, rollout: Rollout, real: Tensor
) -> Nest:
    """The figures, and whether the step was refused. Does nothing unless `real`."""

    def step() -> Figures:
        result = agent.descend(gradient, figures)
        agent._track(rollout)
        return {**result, "weight_norm": tf.norm(flatten(agent.trained_weights()))}

    with agent._live():
        return when(real, step), agent._descent.diverged.read_value()
