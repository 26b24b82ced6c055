"""Behaviour cloning (Pomerleau 1989): supervised learning of the actions in some data.

Repeat:
    draw a batch of (s, a) from the data
    take one gradient step on −log π(a|s)

It ignores the rewards, so it is about as good as whoever made the data.
"""

import rlnb
from rlnb import core
from rlnb.core import Batch, Figures, Nest, Percept, Random, Rollout, Tensor, tf


class BehaviorCloning(rlnb.Agent):
    """Learns to act as the data does, without taking a step."""

    presets = "BehaviorCloning"
    panels = ("evaluation", "loss", "entropy", "grad_norm")
    learns_offline = True
    step_view = core.Equations(
        """
        The loss is low where π gives the data's action a high chance, or for a Box a high density
            losses = -log(chance)
        """
    )

    class Settings(core.Dataset.Settings, rlnb.Agent.Settings):
        budget = 10_000
        eval_every = 1000
        log_every = 50
        health_every = 2000

    def build(self) -> None:
        self.network = core.Policy(self, value="none")
        self.replay = core.Dataset(self)
        self.descent = core.Descent(self, self.network)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        return self.network.act(percept, state, random, explore)

    def loss(self, batch: Batch) -> tuple[Tensor, Figures]:
        policy = self.network.distribution(batch.observation, batch.action_mask, training=True)
        losses = -policy.log_prob(batch.action)
        self.note(batch=batch, chance=tf.exp(-losses), losses=losses)
        return tf.reduce_mean(losses), {"entropy": policy.entropy()}

    def update(self, rollout: Rollout, random: Random) -> Figures:
        figures = self.descent.step(self.loss, self.replay.sample(random))
        return figures | self.replay.on_held_out(random, loss=self.loss)
