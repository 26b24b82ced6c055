"""Asks an algorithm that has a `TreeView` what its search finds. It is a question for `ask`.

Only the board that a person plays on asks it, but code in `lab/` could not stay compiled.
"""

from typing import Protocol, cast

from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.interface import Percept
from rlnb.maths.tree import Moves, Tree
from rlnb.parts.rules import Rules
from rlnb.training.loops.learner import Learner


class _Budget(Protocol):
    simulations: int


class Searches(Protocol):
    """What `TreeView` needs of an algorithm."""

    rules: Rules
    config: _Budget

    def search(self, position: Nest, noise: Tensor, simulations: int, /) -> Tree: ...


def root_search(learner: Learner, percept: Percept, state: Nest) -> Moves | None:
    """The root of the search by which it chooses outside training, or None if it makes none."""
    agent = cast(Searches, learner.algorithm)
    simulations = getattr(agent.config, "play_simulations", agent.config.simulations)
    position = agent.rules.position(percept, state)
    if position is None or not simulations:
        return None
    no_noise = tf.zeros_like(percept.action_mask, tf.float32)
    return agent.search(position, no_noise, simulations).moves()
