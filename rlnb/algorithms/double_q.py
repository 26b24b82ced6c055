"""Double Q-learning (van Hasselt 2010; Sutton and Barto 2018, section 6.7).

The highest of several noisy values is likely to be too high, so Q-learning's target is biased
upward. Here one table chooses the next action, and another, with noise of its own, values it.

Repeat:
    act on the mean of the two tables, and see r and s'
    toss a coin for which table is A, and which is B
    A(s, a) ← A(s, a) + α (r + γ B(s', argmax A(s', ·)) − A(s, a))
"""

import numpy as np

import rlnb
from rlnb import core, maths
from rlnb.core import Batch, Figures, Nest, Percept, Random, Rollout, Tensor, tf


class DoubleQLearning(rlnb.QLearning):
    """Learns the values of the best policy, without Q-learning's optimism."""

    presets = "DoubleQLearning"
    step_view: Nest = core.Equations(
        """
        The table that the coin picked chooses the next action, and the other gives its value
            target = reward + gamma * (1 - terminated) * next_value
        Move the first one's Q(s, a) toward the target
            q_after = q + learning_rate * weight * (target - q)
        """
    )

    def build(self) -> None:
        super().build()
        self.second = self.network.copy()
        self.second.used_in_acting = True
        self.descent = core.TableDescent(self, self.network, self.second)

    def q(self, observation: Nest) -> Tensor:
        return (self.network(observation) + self.second(observation)) / 2

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        return self.explorer.act(self.q(percept.observation), percept, state, random, explore)

    def tables(self, observation: Nest, heads: Tensor) -> tuple[Tensor, Tensor]:
        """A(s, ·) and B(s, ·). In the rows where the coin fell `heads`, A is the first table."""
        first, second, heads = self.network(observation), self.second(observation), heads[:, None]
        return tf.where(heads, first, second), tf.where(heads, second, first)

    def double_loss(self, batch: Batch, heads: Tensor) -> tuple[Tensor, Figures]:
        chooser, judge = self.tables(batch.next_observation, heads)
        next_value = maths.pick(judge, maths.greedy(chooser, batch.next_action_mask))
        target = batch.reward + self.config.gamma * (1 - batch.terminated) * next_value
        q = maths.pick(self.tables(batch.observation, heads)[0], batch.action)
        self.note(heads=heads, next_value=next_value, target=target, q=q)
        losses = maths.squared(tf.stop_gradient(target) - q)
        return tf.reduce_sum(batch.weight * losses), {"mean_q": q}

    def sized(self, batch: Batch) -> Batch:
        """A step's size depends on which table takes it, so `update` works it out."""
        return batch

    def update(self, rollout: Rollout, random: Random) -> Figures:
        batch = self.batch(rollout, random)
        heads = random.uniform(batch.reward.shape) < 0.5
        steps = batch.observation, batch.action, batch.weight
        visits, now = self.network.visit_one_of_two(self.second, *steps, heads)
        batch = self.sized_by(batch, visits, now)
        figures = self.descent.step(self.double_loss, batch, heads)
        q_after = maths.pick(self.tables(batch.observation, heads)[0], batch.action)
        self.note(batch=batch._replace(weight=batch.weight * self.network.tilings), q_after=q_after)
        return figures | {"epsilon": self.config.epsilon}

    def appraise(self, percept: Percept, state: Nest) -> core.Appraisal:
        q = maths.masked(self.q(percept.observation), percept.action_mask)
        return core.Appraisal(tf.reduce_max(q, axis=1), q)

    @property
    def table(self) -> np.ndarray:
        """A read-only copy of the mean of the two tables. Giving a whole array sets both."""
        mean = (self.network.values + self.second.values) / 2
        mean.flags.writeable = False
        return mean

    @table.setter
    def table(self, values: np.ndarray) -> None:
        self.network.values = self.second.values = values
