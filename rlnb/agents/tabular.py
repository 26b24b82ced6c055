"""Q-learning (Watkins 1989) and SARSA (Rummery and Niranjan 1994), on a table.

Repeat:
    take an action a in state s, and see r and s'
    Q(s, a) ← Q(s, a) + α (target − Q(s, a))

The two differ only in the target. That rule is a step of plain gradient descent, of size α, on
½ (target − Q)², which is how it is written here. DQN is the same with a network for the table.
"""

import math
from typing import Any

import numpy as np

from rlnb.agents.value_based import ValueBased, ValueSettings
from rlnb.envs.interface import Percept
from rlnb.loops.algorithm import Figures
from rlnb.loops.settings import override, setting, settings_class
from rlnb.maths.actions import greedy, pick
from rlnb.maths.exploration import EXPLORATIONS, Options
from rlnb.maths.losses import squared
from rlnb.maths.random import Random
from rlnb.maths.shapes import check_same_shape
from rlnb.memory.rollout import Batch, Rollout, merge_time
from rlnb.models.encoding import encode
from rlnb.models.table import row_of, table_model, table_shape
from rlnb.runtime.backend import Nest, Tensor, keras, tf
from rlnb.runtime.checks import FRACTION, Number, function_or
from rlnb.runtime.read_only import read_only
from rlnb.runtime.state import variable

_MOST_ENTRIES = 10**7


@settings_class
class TabularSettings(ValueSettings):
    # fmt: off
    learning_rate: Any = override(ValueSettings, "learning_rate", 0.2)
    max_grad_norm: Any = override(ValueSettings, "max_grad_norm", None)
    optimizer: Any = override(ValueSettings, "optimizer", "sgd")
    epsilon: Any = override(ValueSettings, "epsilon", 0.1)
    exploration: Any = setting("epsilon_greedy", "switch", function_or(*EXPLORATIONS),
        "'epsilon_greedy', 'boltzmann', 'ucb', or a function of (options, random).")
    ucb_coef: Any = setting(2.0, "scalar", Number(),
        "For exploration='ucb': the size of the bonus for an action that has seldom been tried.")
    rate_decay: Any = setting(0.0, "scalar", FRACTION,
        "An entry's n-th step has the size learning_rate / n^rate_decay. 1 and 1 give the mean.")
    initial_value: float = setting(0.0, "fixed", Number(-math.inf),
        "What the table starts with. A high value makes every action worth a try.")
    # fmt: on


class Tabular(ValueBased):
    """Override `td_target` or `loss` to change the maths."""

    _settings_class = TabularSettings
    _panels = ("reward", "loss", "mean_q", "epsilon")
    rollout_length = 1

    def loss(self, batch: Batch) -> tuple[Tensor, Figures]:
        target = tf.stop_gradient(self.td_target(batch))
        q = pick(self.network(batch.observation, training=True), batch.action)
        check_same_shape(q=q, td_target=target)
        losses = squared(target - q)
        self.note(q=q, target=target, losses=losses)
        return tf.reduce_sum(batch.weight * losses), {"mean_q": tf.reduce_mean(q)}

    def update(self, rollout: Rollout, random: Random) -> Figures:
        batch = self._batch(merge_time(self._with_histories(rollout)), random)
        return self.minimize(batch) | {"epsilon": self.config.epsilon}

    @property
    def table(self) -> np.ndarray:
        """Q, with an axis for each part of the observation, and the action last.

        It is a read-only copy. To change Q, give a whole array: `agent.table = values`.
        """
        return read_only(self.network.model.get_weights()[0])

    @table.setter
    def table(self, values: np.ndarray) -> None:
        with self._lock:
            self.network.model.set_weights([np.asarray(values, np.float32)])

    @property
    def visits(self) -> np.ndarray:
        """How often each entry of the table has been updated."""
        return read_only(self._visits.numpy().reshape(self.table.shape))

    # ---- Internals ----

    def _batch(self, steps: Rollout, random: Random) -> Batch:
        entry = self._row(steps.observation) * self._n_actions + steps.action
        self._visits.scatter_add(tf.IndexedSlices(tf.cast(steps.valid, tf.int64), entry))
        visits = tf.cast(tf.maximum(tf.gather(self._visits, entry), 1), tf.float32)
        # Environments that meet the same entry at once share one step, so that it cannot overshoot.
        same = tf.reduce_sum(tf.where(entry[:, None] == entry, steps.valid, 0.0), axis=1)
        size = tf.maximum(visits / tf.maximum(same, 1), 1) ** -self.config.rate_decay
        shared = {name: getattr(steps, name) for name in Batch._fields if name in Rollout._fields}
        weight = steps.valid * size / tf.maximum(same, 1)
        return Batch(**shared, steps=tf.ones_like(weight), weight=weight)

    def _row(self, observation: Nest) -> Tensor:
        return row_of(encode(self._window.space, observation), self._shape)

    def _options(self, percept: Percept, q: Tensor, other: Tensor, random: Random) -> Options:
        # A new table is all ties, and always taking the first action would explore nothing.
        best = greedy(random.uniform(q.shape), q == tf.reduce_max(q, axis=1, keepdims=True))
        q += tf.one_hot(best, self._n_actions) * 1e-6 * (1 + abs(q))
        visits = tf.reshape(self._visits, [-1, self._n_actions])
        visits = tf.cast(tf.gather(visits, self._row(percept.observation)), tf.float32)
        options = super()._options(percept, q, other, random)
        return options._replace(visits=visits, ucb_coef=self.config.ucb_coef)

    def _warming_up(self) -> Tensor:
        return False

    def _fit_preset(self, values: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        # Where Python steps the task, an update takes far longer than a step: share it out.
        return values | {"n_envs": 16} if self._task.tensor_env is None else values

    def _make_model(self, custom: keras.Model | None) -> keras.Model:
        space = self._window.space
        if custom is not None:
            raise ValueError(f"{self._name} learns a table. To use a model, use DQN.")
        if any(self.config.history_sizes[1:]):
            raise ValueError(
                f"{self._name}'s table has axes for a history of observations, but none for past "
                "actions or rewards. Give history_sizes one number, or use DQN."
            )
        if (shape := table_shape(space)) is None:
            raise ValueError(
                f"{self._name} needs Discrete observations or a Tuple of them, and here they are "
                f"{space}. Use DQN, or gymnasium.wrappers.DiscretizeObservation."
            )
        if math.prod(shape) * self._n_actions > _MOST_ENTRIES:
            raise ValueError(f"A table of {math.prod(shape):,} states is too large: use DQN.")
        self._shape = shape
        return table_model(space, self._n_actions, self.config.initial_value)

    def _build(self) -> None:
        self._visits = variable(tf.zeros([math.prod(self._shape) * self._n_actions], tf.int64))


class QLearning(Tabular):
    """Learns the values of the best policy, whatever policy it follows.

    Override `td_target` or `loss` to change the maths.
    """

    _name = "QLearning"
    _target_formula = "r + γ max Q(s′, ·)"

    def td_target(self, batch: Batch) -> Tensor:
        """r + γ max Q(s', ·), with nothing after a termination."""
        next_q = self.network(batch.next_observation)
        next_value = pick(next_q, greedy(next_q, batch.next_action_mask))
        self.note(next_value=next_value)
        return batch.reward + self.config.gamma * (1 - batch.terminated) * next_value


class SARSA(Tabular):
    """Learns the values of the policy that it follows, exploration included.

    Override `td_target` or `loss` to change the maths.
    """

    _name = "SARSA"
    _target_formula = "r + γ Q(s′, a′)"

    def td_target(self, batch: Batch) -> Tensor:
        """r + γ Q(s', a'), where a' is the action that it will take next."""
        next_value = pick(self.network(batch.next_observation), batch.next_action)
        self.note(next_value=next_value)
        return batch.reward + self.config.gamma * (1 - batch.terminated) * next_value

    def act(
        self, percept: Percept, state: Nest, random: Random, explore: bool
    ) -> tuple[Tensor, Nest]:
        action, next_state = super().act(percept, state, random, explore)
        if "_in_training" not in state:
            return action, next_state
        # The last update has chosen this action already, unless an episode starts here.
        return tf.where(percept.episode_start, action, self._next_action), state | next_state

    def initial_state(self, n: int) -> dict[str, Nest]:
        return super().initial_state(n) | {"_in_training": tf.ones([n], tf.bool)}

    def _batch(self, steps: Rollout, random: Random) -> Batch:
        goes_on = tf.zeros_like(steps.episode_start)
        then = Percept(steps.next_observation, goes_on, steps.reward, steps.next_action_mask)
        state = {"_last_action": steps.action} if self.config.persistence else {}
        next_action = self._next_action.assign(super().act(then, state, random, explore=True)[0])
        return super()._batch(steps, random)._replace(next_action=tf.identity(next_action))

    def _build(self) -> None:
        super()._build()
        self._next_action = variable(tf.zeros([self.config.n_envs], tf.int64))
