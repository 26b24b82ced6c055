"""Conservative Q-learning (Kumar et al. 2020), from a fixed set of transitions.

DQN's target takes the highest Q of all the next actions, even of those that the data never tried.
With no environment to correct them, their errors feed on each other and the values run away. So:

Repeat:
    draw a batch from the data, and move Q(s, a) toward r + γ max Q_target(s', ·), as DQN does
    also push down the highest values of Q(s, ·), and push up that of the data's own action:
        penalty = log Σ exp Q(s, ·) − Q(s, a)
    move the target network a little toward the network

In both parts of the loss, Q is counted in a unit that is found from the data's rewards.
"""

from typing import Any

import rlnb
from rlnb import core, maths
from rlnb.core import Batch, Figures, Nest, Percept, Random, Rollout, Tensor, setting, tf


class CQL(rlnb.Agent):
    """Learns the best policy that the data gives evidence for, without taking a step."""

    presets = "CQL"
    panels = ("evaluation", "mean_q", "td_loss", "penalty")
    learns_offline = True
    step_view = core.Equations(
        """
        The target is DQN's
            target = reward + gamma * (1 - terminated) * max(next_q)
        The penalty is near 0 if the data's action has the highest Q by far, and large if not
            penalty = (max(all_q) - q) / value_std + log(sum(exp((all_q - max(all_q)) / value_std)))
            losses = 0.5 * ((target - q) / value_std)**2 + cql_coef * penalty
        """
    )

    class Settings(core.DataQNetwork.Settings, core.Dataset.Settings, rlnb.Agent.Settings):
        budget = 30_000
        eval_every = 2000
        log_every = 100
        health_every = 2000
        cql_coef = setting(
            1.0,
            "The weight of the penalty. With 0 it is DQN, offline.",
            slider=(0, 10),
            steadies="a higher cql_coef",
        )
        tau = setting(
            0.02,
            "How far the target network moves toward the network each time.",
            high=1,
            slider=(0.001, 1, "log"),
        )

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: the penalty would shift the exact values."""
            return super().probe_settings() | {"cql_coef": 0.0}

        @classmethod
        def probe_names(cls, usual: tuple[str, ...]) -> tuple[str, ...]:
            """`rlnb.check` tests the penalty last, by itself."""
            return (*usual, "support")

    def build(self) -> None:
        self.replay = core.Dataset(self)
        self.network = core.DataQNetwork(self, self.replay)
        self.target_network = self.network.copy()
        self.descent = core.Descent(self, self.network)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        return maths.greedy(self.network(percept.observation), percept.action_mask)

    def td_target(self, batch: Batch) -> Tensor:
        next_q = maths.masked(self.target_network(batch.next_observation), batch.next_action_mask)
        self.note(next_q=next_q)
        return batch.reward + self.config.gamma * (1 - batch.terminated) * tf.reduce_max(next_q, 1)

    def loss(self, batch: Batch) -> tuple[Tensor, Figures]:
        target = tf.stop_gradient(self.td_target(batch))
        outputs = self.network(batch.observation, training=True)
        q, all_q = maths.pick(outputs, batch.action), maths.masked(outputs, batch.action_mask)
        maths.check_same_shape(q=q, td_target=target)
        unit = self.network.std  # so that one cql_coef suits rewards of any size
        td_loss = maths.squared((target - q) / unit)
        penalty = tf.reduce_logsumexp(maths.masked(outputs / unit, batch.action_mask), 1) - q / unit
        losses = td_loss + self.config.cql_coef * penalty
        self.note(batch=batch, target=target, q=q, all_q=all_q, penalty=penalty, losses=losses)
        return tf.reduce_mean(losses), {"mean_q": q, "td_loss": td_loss, "penalty": penalty}

    def update(self, rollout: Rollout, random: Random) -> Figures:
        figures = self.descent.step(self.loss, self.replay.sample(random))
        self.target_network.follow(self.network, self.config.tau)
        return figures | self.replay.on_held_out(random, loss=self.loss)
