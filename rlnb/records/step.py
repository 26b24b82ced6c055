"""What one iteration computed, as NumPy arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rlnb.memory.rollout import Batch, Rollout

# What goes wrong where a view expects other methods, notes or shapes than an algorithm has.
MISFITS = AttributeError, IndexError, KeyError, TypeError, ValueError


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Step:
    """A field that belongs to the update is None if the iteration made none."""

    title: str
    steps: int  # agent.steps afterwards
    updates: int  # the gradient steps taken
    rollout: Rollout  # the transitions, as the environment gave them: [time, environment]
    figures: dict[str, float]  # those of history.updates, averaged over the gradient steps
    settings: dict[str, Any]  # with each schedule at its value in this iteration
    notes: dict[str, Any]  # whatever the algorithm passed to `self.note`
    overridden: tuple[str, ...]  # the methods that the user's subclass has replaced
    action_names: tuple[str, ...] | None
    action_values: Callable[[np.ndarray], np.ndarray] | None = None  # for those with parts
    loss: float | None = None  # of the first gradient step
    gradient_norms: pd.Series | None = None  # of the same, by layer, before clipping
    draw: Callable[[Any], str]  # as HTML

    def _repr_html_(self) -> str:
        return self.draw(self)

    def __repr__(self) -> str:
        loss = "" if self.loss is None else f", loss {self.loss:.4g}"
        update = f"{self.updates} update(s){loss}" if self.updates else "no update"
        return f"<{self.title}: {int(self.rollout.valid.sum())} transition(s), {update}>"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class EquationStep(Step):
    """Of an algorithm that states its own equations. Their numbers are in `notes`."""

    equations: dict[str, list[str]]  # under each heading


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SearchStep(EquationStep):
    """Of PETS. The search is the one for the first action of the first environment."""

    search: Any = None  # its `returns`, `weights` and `first_actions`, each [round, candidate]
    plan: Any = None  # the best plan's actions
    imagined: Any = None  # their `next_observation`, `reward` and `end`, each [step, future]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TreeStep(EquationStep):
    """Of AlphaZero. The search is the one for the first move of the first game.

    `tree` has a row for each legal `move` of each `parent` node, of which the root is 0: its
    `prior`, `visits` and `q`, the `node` that it leads to if it was tried, and whether it `ends`.
    """

    tree: Any = None
    value: float | None = None  # the network's, of the root
    search_policy: Any = None  # π′, for each move


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ValueStep(Step):
    """Of DQN or a tabular agent. The arrays have a row for each transition of the first batch."""

    formula: str
    batch: Batch | None = None
    q: Any = None  # Q(s, a), as the loss saw it
    target: Any = None
    q_before: Any = None  # [batch, action], before and after that gradient step
    q_after: Any = None
    first_rewards: Any = None  # those that the first row's reward sums up, if there are several

    @property
    def td_error(self) -> Any:
        return None if self.q is None else self.target - self.q


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PolicyStep(Step):
    """Of an actor-critic. The arrays are [time, environment]; `rollout.valid` marks padding."""

    rewards: np.ndarray  # as it learned from them: clipped or normalised, if it does that
    values: np.ndarray
    next_values: np.ndarray
    returns: np.ndarray
    advantages: np.ndarray
    loss_terms: dict[str, float]  # the figures that `loss` gave in the first gradient step
    log_prob_before: np.ndarray  # of the actions taken, before and after the whole update
    log_prob_after: np.ndarray
    probabilities_before: Any = None  # [time, environment, action], for Discrete actions
    probabilities_after: Any = None
    sample: Any = None  # the real steps of the first gradient step: their advantages and log π


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ImitationStep(Step):
    """Of Imitation. The arrays are [time, environment]."""

    correct_actions: np.ndarray  # numbered from 0
    known: np.ndarray  # 1.0 where there was one
    log_prob_before: np.ndarray  # of the correct actions, before and after the update
    log_prob_after: np.ndarray
