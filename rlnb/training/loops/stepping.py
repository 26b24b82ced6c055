"""The stepped loop: one iteration, with its intermediate values kept.

Keeping them takes another program, whose rounding may differ in the last bit. So that program
only rehearses the iteration. The state is then put back, and the loop's own program does it for
real, which leaves exactly what `learn` would.
"""

import functools
from typing import Any

from rlnb.backend.compiler.program import Program
from rlnb.backend.flow import when
from rlnb.backend.frameworks import Nest, Tensor
from rlnb.backend.notes import taking_notes
from rlnb.memory.rollout import Rollout
from rlnb.parts.context import ACTING
from rlnb.training.loops.base import undoing
from rlnb.training.loops.collectors import TensorCollector
from rlnb.training.loops.learner import Learner


def noted(learner: Learner, rollout: Rollout, steps: Tensor = None) -> dict[str, Nest]:
    """Learn from the rollout, and return it with the notes, the figures and what changed."""
    algorithm = learner.algorithm
    seen = learner.seen(rollout)
    before = algorithm.step_view.look_at_rollout(algorithm, seen)
    with taking_notes(functools.partial(algorithm.step_view.look_at_batch, algorithm)) as notes:
        figures = learner.learn_from(rollout, steps)
    after = None
    if algorithm.step_view.looks_twice:
        after = algorithm.step_view.look_at_rollout(algorithm, seen)
    record = {"rollout": rollout, "before": before, "after": after}
    return record | {"notes": notes, "figures": figures}


def noted_update(learner: Learner, rollout: Rollout, real: Tensor) -> Nest:
    with learner.live():
        return when(real, lambda: noted(learner, rollout))


def noted_iteration(learner: Learner, collector: TensorCollector, real: Tensor) -> Nest:
    with learner.live():
        return when(
            real, lambda: noted(learner, collector.collect(learner, learner.clock.random(ACTING)))
        )


def rehearse(program: Program, *arguments: Any) -> Nest:
    """Run the program, and undo what it did to the agent."""
    undo = undoing(program.variables)
    try:
        return program(*arguments)
    finally:
        undo()
