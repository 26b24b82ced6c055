"""Q-learning (Watkins 1989) and SARSA (Rummery and Niranjan 1994), on a table.

Repeat:
    take an action a in state s, and see r and s'
    Q(s, a) ← Q(s, a) + α (target − Q(s, a))

The two differ only in the target. That rule is a step of plain gradient descent, of size α, on
½ (target − Q)², which is how it is written here. DQN is the same with a network for the table.

With `tilings`, observations may be continuous. Q is then a sum of one entry from each of several
coarse tables, and each of those entries takes an equal share of the step.
"""

import math
from typing import Any

import numpy as np

import rlnb
from rlnb import core, maths
from rlnb.core import Batch, Figures, Nest, Percept, Random, Rollout, Tensor, setting, tf


class QLearning(rlnb.Agent):
    """Learns the values of the best policy, whatever policy it follows."""

    presets = "QLearning"
    panels = ("reward", "loss", "mean_q", "epsilon")
    step_view = core.ValueView("r + γ max Q(s′, ·)")

    class Settings(core.TableExplorer.Settings, rlnb.Agent.Settings):
        learning_rate = 0.2
        max_grad_norm = None
        optimizer = "sgd"
        rate_decay = setting(
            0.0,
            "An entry's n-th step has size learning_rate / n^rate_decay. 1 and 1 give the mean.",
            high=1,
        )
        initial_value = setting(
            0.0,
            "What the table starts with. A high value makes every action worth a try.",
            low=-math.inf,
            kind="fixed",
        )
        tilings = setting(
            0,
            "For Box observations: how many shifted grids of tiles cover them.",
            high=256,
            kind="fixed",
        )
        tiles = setting(
            8, "How many tiles of each grid span each number's range.", low=1, kind="fixed"
        )

        @classmethod
        def adapt_preset(
            cls, preset: dict[str, Any], given: dict[str, Any], python_task: bool
        ) -> dict[str, Any]:
            """Where Python steps the task, an update takes far longer than a step: share it."""
            changes = super().adapt_preset(preset, given, python_task)
            if python_task:
                changes["n_envs"] = 16
            return changes

    def build(self) -> None:
        config = self.config
        self.network = core.QTable(self, config.initial_value, config.tilings, config.tiles)
        self.explorer = core.TableExplorer(self, self.network)
        self.descent = core.TableDescent(self, self.network)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        return self.explorer.act(self.network(percept.observation), percept, state, random, explore)

    def td_target(self, batch: Batch) -> Tensor:
        """r + γ max Q(s', ·), with nothing after a termination."""
        next_q = self.network(batch.next_observation)
        next_value = maths.pick(next_q, maths.greedy(next_q, batch.next_action_mask))
        self.note(next_q=next_q, next_value=next_value)
        return batch.reward + self.config.gamma * (1 - batch.terminated) * next_value

    def loss(self, batch: Batch) -> tuple[Tensor, Figures]:
        target = tf.stop_gradient(self.td_target(batch))
        q = maths.pick(self.network(batch.observation, training=True), batch.action)
        maths.check_same_shape(q=q, td_target=target)
        losses = maths.squared(target - q)
        self.note(q=q, target=target, losses=losses)
        return tf.reduce_sum(batch.weight * losses), {"mean_q": tf.reduce_mean(q)}

    def batch(self, rollout: Rollout, random: Random) -> Batch:
        """The latest transition of each environment, weighted by the size of its step."""
        return self.sized(rollout.transitions())

    def sized(self, batch: Batch) -> Batch:
        """Count these visits, and make each weight the size of its step, as a share of α."""
        visits, now = self.network.visit(batch.observation, batch.action, batch.weight)
        return self.sized_by(batch, visits, now)

    def sized_by(self, batch: Batch, visits: Tensor, now: Tensor) -> Batch:
        """Each step's entry has had `visits` in all, and `now` of them are in this batch."""
        size = tf.maximum(visits / now, 1) ** -self.config.rate_decay
        # Environments that meet the same entry at once share one step, so that it cannot overshoot.
        return batch._replace(weight=batch.weight * size / now)

    def update(self, rollout: Rollout, random: Random) -> Figures:
        return self.learn_batch(self.batch(rollout, random)) | {"epsilon": self.config.epsilon}

    def learn_batch(self, batch: Batch) -> Figures:
        figures = self.descent.step(self.loss, batch)
        whole_step = batch._replace(weight=batch.weight * self.network.tilings)
        self.note(
            batch=whole_step, q_after=maths.pick(self.network(batch.observation), batch.action)
        )
        return figures

    @property
    def table(self) -> np.ndarray:
        """A read-only copy of Q. To change it, give a whole array: `agent.table = values`."""
        return self.network.values

    @table.setter
    def table(self, values: np.ndarray) -> None:
        self.network.values = values

    @property
    def visits(self) -> np.ndarray:
        """How often each entry of the table has been updated."""
        return self.network.visits


class SARSA(QLearning):
    """Learns the values of the policy that it follows, exploration included."""

    presets = "SARSA"
    step_view = core.ValueView("r + γ Q(s′, a′)")

    def build(self) -> None:
        super().build()
        self.next_action = core.variable(tf.zeros([self.config.n_envs], tf.int64))

    def td_target(self, batch: Batch) -> Tensor:
        """r + γ Q(s', a'), where a' is the action that it will take next."""
        next_value = maths.pick(self.network(batch.next_observation), batch.next_action)
        self.note(next_value=next_value)
        return batch.reward + self.config.gamma * (1 - batch.terminated) * next_value

    def batch(self, rollout: Rollout, random: Random) -> Batch:
        """It chooses a' here, and keeps it for `act`."""
        steps = core.merge_time(rollout)
        goes_on = tf.zeros_like(steps.episode_start)
        then = Percept(steps.next_observation, goes_on, steps.reward, steps.next_action_mask)
        next_action, _ = super().act(then, steps.next_state, random, explore=True)
        self.next_action.assign(next_action)
        return super().batch(rollout, random)._replace(next_action=next_action)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        action, state = super().act(percept, state, random, explore)
        if "_in_training" in state:  # the last update has chosen, unless an episode starts here
            action = tf.where(percept.episode_start, action, self.next_action)
        return action, self.explorer.took(action, state)

    def initial_state(self, n: int) -> dict[str, Nest]:
        return {"_in_training": tf.ones([n], tf.bool)}
