"""Implicit Q-learning (Kostrikov et al. 2022), from a fixed set of transitions.

It never asks for the value of an action that the data did not take. In place of max Q(s, ·) it
learns V(s), a high expectile of the Q of the data's own actions: a mean that leans to the better.

Repeat:
    draw a batch from the data, and take each advantage A = Q_target(s, a) − V(s)
    move the policy π toward the data's actions, as cloning does, but with the weights exp(β A)
    move both critics' Q(s, a) toward r + γ V(s')
    move V(s) toward Q_target(s, a), with the weight `expectile` if A > 0, and else 1 − that
    move the target critics a little toward the critics
"""

import math
from typing import Any

import rlnb
from rlnb import core, maths
from rlnb.core import Batch, Figures, Nest, Percept, Random, Rollout, Tensor, setting, tf

MOST_WEIGHT = 100  # of one transition in the policy's loss, where a typical one has 1


class IQL(rlnb.Agent):
    """Learns to take the better of the data's own actions, without taking a step."""

    presets = "IQL"
    panels = ("evaluation", "mean_q", "critic_loss", "actor_loss")
    learns_offline = True
    step_view = core.Equations(
        """
        The actor's loss is cloning's, with more weight on the actions that did better than V
            advantage = data_q - value
            weight = exp(min(beta * advantage / advantage_std, log(100)))
            actor_losses = -weight * log_prob
        The critics' loss: each moves its Q(s, a) toward a target that tries no new action
            target = reward + gamma * (1 - terminated) * next_value
            critic_losses = 0.5 * ((target - q1)**2 + (target - q2)**2) / value_std**2
        V's loss: leaning is the expectile where the advantage is positive, and else 1 − that
            value_losses = leaning * (advantage / value_std)**2
        """
    )

    class Settings(core.DataCritic.Settings, core.Dataset.Settings, rlnb.Agent.Settings):
        held_out = 0.1
        normalize_observations = True
        max_grad_norm = None
        batch_size = 256
        eval_every = 1000
        log_every = 50
        health_every = 2000
        expectile = setting(
            0.7,
            "How far V leans to the better actions: 0.5 is their mean, and near 1 the best.",
            low=0.5,
            high=1,
            slider=(0.5, 0.99),
            steadies="a lower expectile",
        )
        beta = setting(
            3.0,
            "How much the policy favours actions with a high advantage. With 0 it is cloning.",
            slider=(0, 10),
        )
        tau = setting(
            0.02,
            "How far the target networks move toward theirs each time.",
            high=1,
            slider=(0.001, 1, "log"),
        )

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: the exact values are those of the best action."""
            return super().probe_settings() | {"expectile": 0.99, "hidden": (32,), "tau": 0.05}

    def build(self) -> None:
        self.network = core.Policy(self, value="none")
        self.replay = core.Dataset(self)
        self.value_network = core.DataValue(self, self.replay)
        self.critics = [core.DataCritic(self, self.replay) for _ in range(2)]
        self.target_critics = [critic.copy() for critic in self.critics]
        self.value_descent = core.Descent(self, self.value_network)
        self.actor_descent = core.Descent(self, self.network)
        self.critic_descent = core.Descent(self, *self.critics)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        return self.network.act(percept, state, random, explore)

    def data_q(self, batch: Batch) -> Tensor:
        """Q of the data's own action, by the more cautious target critic."""
        return tf.minimum(*(q(batch.observation, batch.action) for q in self.target_critics))

    def value_loss(self, batch: Batch) -> Tensor:
        q, value = self.data_q(batch), self.value_network(batch.observation, training=True)
        advantage = q - value
        leaning = tf.where(advantage > 0, self.config.expectile, 1 - self.config.expectile)
        losses = leaning * (advantage / self.value_network.std) ** 2
        self.note(data_q=q, value=value, advantage=advantage, leaning=leaning, value_losses=losses)
        return tf.reduce_mean(losses)

    def actor_loss(self, batch: Batch) -> tuple[Tensor, Figures]:
        advantage = self.data_q(batch) - self.value_network(batch.observation)
        # In standard deviations, so that one β suits rewards in any units.
        std = tf.math.reduce_std(advantage) + 1e-6 * self.value_network.std
        weight = tf.exp(tf.minimum(self.config.beta * advantage / std, math.log(MOST_WEIGHT)))
        policy = self.network.distribution(batch.observation, batch.action_mask, training=True)
        log_prob = policy.log_prob(batch.action)
        self.note(advantage_std=std, weight=weight, log_prob=log_prob)
        self.note(actor_losses=-weight * log_prob)
        return maths.weighted_mean(-log_prob, weight), {"entropy": policy.entropy()}

    def td_target(self, batch: Batch) -> Tensor:
        next_value = self.value_network(batch.next_observation)
        self.note(next_value=next_value)
        return batch.reward + self.config.gamma * (1 - batch.terminated) * next_value

    def critic_loss(self, batch: Batch) -> tuple[Tensor, Figures]:
        target = tf.stop_gradient(self.td_target(batch))
        q1, q2 = (critic(batch.observation, batch.action, training=True) for critic in self.critics)
        maths.check_same_shape(q=q1, td_target=target)
        std = self.value_network.std
        losses = maths.squared((target - q1) / std) + maths.squared((target - q2) / std)
        self.note(batch=batch, q1=q1, q2=q2, target=target, critic_losses=losses)
        return tf.reduce_mean(losses), {"mean_q": q1}

    def update(self, rollout: Rollout, random: Random) -> Figures:
        batch = self.replay.sample(random)
        figures = self.actor_descent.step(self.actor_loss, batch)
        figures |= self.critic_descent.step(self.critic_loss, batch)
        figures |= self.value_descent.step(self.value_loss, batch)
        for target_critic, critic in zip(self.target_critics, self.critics, strict=True):
            target_critic.follow(critic, self.config.tau)
        losses = {"critic_loss": self.critic_loss, "actor_loss": self.actor_loss}
        return figures | self.replay.on_held_out(random, **losses)
