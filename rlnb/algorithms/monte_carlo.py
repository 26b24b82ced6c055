"""Monte Carlo control (Sutton and Barto 2018, sections 5.4 and 5.7).

Repeat:
    play a whole episode, exploring
    G = the discounted rewards from each step to the episode's end
    Q(s, a) ← the mean of all the G that have followed (s, a)

Those are the values of the exploring policy, b. To learn those of the greedy policy, π, from the
same episodes, *importance sampling* weights each G by how much likelier π was to do what followed:
    W = the product of π(a|s) / b(a|s) over the later steps
    Q(s, a) ← Q(s, a) + W / (the sum of all its W so far) × (G − Q(s, a))
"""

from typing import Any

import rlnb
from rlnb import core, maths
from rlnb.core import Batch, Figures, Nest, Random, Rollout, Tensor, setting, tf


class MonteCarlo(rlnb.QLearning):
    """Learns each value as the mean of real returns, once their episodes are over."""

    presets = "MonteCarlo"
    whole_episodes = True
    step_view: Nest = core.Equations(
        """
        The target is the return G: this reward, and the discounted return of the next step
            target = reward + gamma * later_return
        Move Q(s, a) toward it. If other steps of these episodes share the entry, they move it too
            change = learning_rate * weight * (target - q)
        """
    )

    class Settings(rlnb.QLearning.Settings):
        learning_rate = 1.0
        rate_decay = 1.0
        n_steps = setting(
            None,
            "Longer training episodes are truncated. None means the task's time limit, or else "
            "1,000.",
            check=core.Number(1, whole=True, optional=True),
            kind="shape",
        )
        first_visit = setting(
            False, "Learn only from the first time in an episode that it takes a in s."
        )
        off_policy = setting(
            False, "Learn the greedy policy's values, by weighted importance sampling."
        )

        def check(self) -> None:
            super().check()
            self.require_known_chances()

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`, whose answers are the greedy policy's values."""
            return super().probe_settings() | {"off_policy": True, "rate_decay": 0.0}

    def build(self) -> None:
        super().build()
        self.total_weights = core.QTable(self, 0, self.config.tilings, self.config.tiles)
        self.total_weights.used_in_acting = False

    def chances(self, observation: Nest, mask: Tensor, explore: bool) -> Tensor:
        return self.explorer.probabilities(self.network(observation), mask, explore)

    def returns(self, rollout: Rollout) -> Tensor:
        """G. Where an episode was cut off, the table stands in for what was not played."""
        then, ends = rollout.next_observation, (rollout.terminated, rollout.truncated)
        chances = self.chances(then, rollout.next_action_mask, not self.config.off_policy)
        next_value = tf.reduce_sum(chances * self.network(then), axis=2)
        returns = maths.n_step_returns(rollout.reward, next_value, *ends, self.config.gamma)
        later = tf.where(rollout.truncated > 0, next_value, tf.roll(returns, -1, axis=0))
        self.note(later_return=core.merge_time(later * (1 - rollout.terminated)))
        return returns

    def importance(self, rollout: Rollout) -> Tensor:
        """W. The step's own action is left out, as Q(s, a) takes that one as given."""
        pi, b = (
            maths.pick(self.chances(rollout.observation, rollout.action_mask, x), rollout.action)
            for x in (False, True)
        )
        next_ratio, last = (
            tf.roll(pi / tf.maximum(b, 1e-9), -1, 0),
            rollout.terminated + rollout.truncated,
        )
        return maths.discounted_sum(last * rollout.valid, next_ratio * (1 - last) * rollout.valid)

    def is_first_visit(self, rollout: Rollout) -> Tensor:
        entry = self.network.entries(rollout.observation, rollout.action)[:, 0]
        entry, time = tf.reshape(entry, rollout.reward.shape), tf.range(rollout.reward.shape[0])
        same = (entry[:, None] == entry[None, :]) & (rollout.valid[None, :] > 0)
        earliest = tf.argmax(same, axis=1, output_type=time.dtype)
        return tf.cast(earliest == time[:, None], tf.float32)

    def batch(self, rollout: Rollout, random: Random) -> Batch:
        """Every step of the episodes, weighted by the size of its update."""
        config, batch = self.config, rollout.transitions()
        weight = rollout.valid * (self.is_first_visit(rollout) if config.first_visit else 1)
        weight = core.merge_time(weight * (self.importance(rollout) if config.off_policy else 1))
        if not config.off_policy:
            return self.sized(batch._replace(weight=weight))
        self.network.visit(batch.observation, batch.action, weight)
        before = maths.pick(self.total_weights(batch.observation), batch.action)
        self.total_weights.add(batch.observation, batch.action, weight)
        total = maths.pick(self.total_weights(batch.observation), batch.action)
        now = tf.maximum(total - before, tf.maximum(weight, 1e-9))
        size = tf.maximum(total / now, 1) ** -config.rate_decay  # as in `sized`, with W for counts
        return batch._replace(weight=weight * size / now / self.network.tilings)

    def return_loss(self, batch: Batch, returns: Tensor) -> tuple[Tensor, Figures]:
        q = maths.pick(self.network(batch.observation), batch.action)
        change = self.config.learning_rate * batch.weight * (returns - q)
        self.note(batch=batch, target=returns, q=q, change=change)
        mean_q = maths.weighted_mean(q, tf.cast(batch.weight > 0, tf.float32))
        return tf.reduce_sum(batch.weight * maths.squared(returns - q)), {"mean_q": mean_q}

    def update(self, rollout: Rollout, random: Random) -> Figures:
        returns = core.merge_time(self.returns(rollout))
        figures = self.descent.step(self.return_loss, self.batch(rollout, random), returns)
        return figures | {"epsilon": self.config.epsilon}
