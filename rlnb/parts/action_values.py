"""Q(s, a) for each Discrete action: as a network, or as a table."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.envs.interface import Percept
from rlnb.maths.actions import masked
from rlnb.models.custom import check_outputs, ends_in_softmax, refuse_softmax
from rlnb.models.defaults import dueling_model, q_model
from rlnb.models.encoding import encode
from rlnb.models.table import row_of, table_model, table_shape
from rlnb.parts.network import Network
from rlnb.parts.part import Appraisal, Part
from rlnb.parts.setup import Setup
from rlnb.runtime.backend import Nest, Tensor, tf
from rlnb.runtime.read_only import read_only
from rlnb.runtime.state import variable

_MOST_ENTRIES = 10**7


def count_actions(setup: Setup) -> int:
    if not isinstance(space := setup.task.action_space, spaces.Discrete):
        raise ValueError(
            f"{setup.name} needs Discrete actions, and {setup.task.name} has {space}. For "
            "continuous actions use PPO, or gymnasium.wrappers.DiscretizeAction."
        )
    return int(space.n)


class QNetwork(Network):
    """Gives [batch, actions]. With `dueling`, that is made of a value and advantages."""

    def __init__(self, agent: Any, *, dueling: bool = False) -> None:
        Part.__init__(self, agent)
        setup, n = self._setup, count_actions(self._setup)
        space, own = setup.window.space, setup.claim_model()
        if own is not None:
            if setup.settings.conventions > 1 and any(ends_in_softmax(own, space)):
                raise refuse_softmax("the Q-values")
            streams: Any = {"an advantage for each action": n, "the value": 1}
            check_outputs(own, space, streams if dueling else {"a Q-value for each action": n})
        if dueling:
            self._hold(dueling_model(space, n, setup.layout, own), "dueling")
        else:
            self._hold(own or q_model(space, n, setup.layout))

    def appraise(self, percept: Percept, state: Nest, so_far: Appraisal) -> Appraisal:
        if so_far.q is not None:
            return so_far
        q = masked(self(percept.observation), percept.action_mask)
        return so_far._replace(value=tf.reduce_max(q, axis=1), q=q)


class QTable(QNetwork):
    """Has an entry for each observation and action, and counts the visits to each."""

    def __init__(self, agent: Any, initial_value: float = 0.0) -> None:
        Part.__init__(self, agent)
        setup, n = self._setup, count_actions(self._setup)
        name, space = setup.name, setup.window.space
        if setup.own_model is not None:
            raise ValueError(f"{name} learns a table. To use a model, use DQN.")
        if any(setup.settings.history_sizes[1:]):
            raise ValueError(
                f"{name}'s table has axes for a window of observations, but none for past "
                "actions or rewards. Give history_sizes one number, or use DQN."
            )
        if (shape := table_shape(space)) is None:
            raise ValueError(
                f"{name} needs Discrete observations or a Tuple of them, and here they are "
                f"{space}. Use DQN, or gymnasium.wrappers.DiscretizeObservation."
            )
        if math.prod(shape) * n > _MOST_ENTRIES:
            raise ValueError(f"A table of {math.prod(shape):,} states is too large: use DQN.")
        self._hold(table_model(space, n, initial_value))
        self._rows, self._n_actions = shape, n
        self._visits = variable(tf.zeros([math.prod(shape) * n], tf.int64))

    def row(self, observation: Nest) -> Tensor:
        """A number for each observation, from 0 up."""
        return row_of(encode(self.space, observation), self._rows)

    def visits_at(self, observation: Nest) -> Tensor:
        """How often each action has been counted here: [batch, actions]."""
        visits = tf.reshape(self._visits, [-1, self._n_actions])
        return tf.cast(tf.gather(visits, self.row(observation)), tf.float32)

    def visit(self, observation: Nest, action: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        """Count these steps. For each: its entry's visits in all, and within this batch."""
        entry = self.row(observation) * self._n_actions + action
        self._visits.scatter_add(tf.IndexedSlices(tf.cast(valid, tf.int64), entry))
        visits = tf.cast(tf.maximum(tf.gather(self._visits, entry), 1), tf.float32)
        now = tf.reduce_sum(tf.where(entry[:, None] == entry, valid, 0.0), axis=1)
        return visits, tf.maximum(now, 1)

    @property
    def values(self) -> np.ndarray:
        """A read-only copy, with an axis for each part of the observation, and the action last."""
        return read_only(self.model.get_weights()[0])

    @values.setter
    def values(self, values: np.ndarray) -> None:
        with self._setup.lock:
            self.model.set_weights([np.asarray(values, np.float32)])

    @property
    def visits(self) -> np.ndarray:
        return read_only(self._visits.numpy().reshape(*self._rows, self._n_actions))
