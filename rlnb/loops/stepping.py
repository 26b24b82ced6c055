"""The stepped loop: one iteration, with its intermediate values kept.

Keeping them takes another program, whose rounding may differ in the last bit. So that program
only rehearses the iteration. The state is then put back, and the loop's own program does it for
real, which leaves exactly what `learn` would.
"""

from typing import Any

from optree import tree_map

from rlnb.loops.algorithm import Algorithm
from rlnb.loops.collectors import TensorCollector
from rlnb.memory.rollout import Rollout
from rlnb.runtime.backend import Nest, Tensor, tf
from rlnb.runtime.flow import when
from rlnb.runtime.notes import FIRST, taking_notes
from rlnb.runtime.program import Program
from rlnb.runtime.state import variables_of


def _noted(agent: Algorithm, rollout: Rollout) -> dict[str, Nest]:
    seen = agent._with_histories(rollout)
    before = agent._outputs(seen)
    with taking_notes() as notes:
        figures = agent._learn_from(rollout)
    record = {"rollout": rollout, "before": before, "after": agent._outputs(seen), "notes": notes}
    record |= {"first": figures.pop(FIRST, None), "figures": figures}
    return tree_map(tf.convert_to_tensor, record)


def noted_update(agent: Algorithm, rollout: Rollout, real: Tensor) -> Nest:
    with agent._live():
        return when(real, lambda: _noted(agent, rollout))


def noted_iteration(agent: Algorithm, collector: TensorCollector, real: Tensor) -> Nest:
    with agent._live():
        return when(real, lambda: _noted(agent, collector.collect(agent, agent._clock.random(1))))


def rehearse(agent: Algorithm, program: Program, *arguments: Any) -> Nest:
    """Run the program, and undo what it did to the agent."""
    kept = [(variable, variable.read_value()) for variable in variables_of(agent).values()]
    try:
        return program(*arguments)
    finally:
        for variable, value in kept:
            variable.assign(value)
