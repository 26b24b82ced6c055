"""A reward model, learned from preferences (Bradley and Terry 1952; Christiano et al. 2017).

People find it easier to say which of two answers is better than to give either a score. Repeat:
    let a fixed policy, the agent's `model=`, give two answers to each prompt
    ask which is better. Here the task's reward stands in for the person
    the chance that the model gives to that verdict is σ(score(better) − score(worse))
    take one gradient step on −log of that chance
"""

from typing import Any

import rlnb
from rlnb import core, maths
from rlnb.core import Figures, Nest, Percept, Random, Rollout, Tensor, tf


class RewardModel(rlnb.Agent):
    """Learns to score an episode by its last observation. Its policy never changes."""

    presets = "RewardModel"
    panels = ("agreement", "loss", "grad_norm", "reward")
    actions_in_parts = True
    whole_episodes = True
    group_size = 2
    step_view = core.Equations(
        """
        A pair's verdict is 1 if its first answer is the better, −1 if the second, and 0 for a tie
            chance = sigmoid(verdict * (first_score - second_score))
            losses = -abs(verdict) * log(chance)
        """
    )

    class Settings(rlnb.Agent.Settings):
        learning_rate = 3e-3
        hidden = (64,)
        n_envs = 128

        def check(self) -> None:
            super().check()
            if self.normalize_observations:
                raise ValueError("A reward model is used alone: set normalize_observations=False.")

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: comparing an answer with its prompt takes a hidden layer."""
            return super().probe_settings() | {"hidden": (32,)}

        @classmethod
        def probe_names(cls, usual: tuple[str, ...]) -> tuple[str, ...]:
            """It learns no values, so `rlnb.check` looks only at its scores."""
            return ("preference",)

    def build(self) -> None:
        self.network = core.Policy(self, value="none")
        self.scorer = core.Network(self, ())
        self.descent = core.Descent(self, self.scorer)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        return self.network.act(percept, state, random, explore)

    def verdicts(self, rollout: Rollout) -> Tensor:
        """For each pair of neighbouring episodes: 1, −1, or 0 if neither is better."""
        total = tf.reduce_sum(rollout.reward * rollout.valid, axis=0)
        return tf.sign(total[0::2] - total[1::2])

    def loss(self, rollout: Rollout) -> tuple[Tensor, Figures]:
        ended = (rollout.terminated + rollout.truncated) * rollout.valid
        score = tf.reduce_sum(ended * self.scorer(rollout.next_observation, training=True), axis=0)
        verdict = self.verdicts(rollout)
        margin, decided = verdict * (score[0::2] - score[1::2]), tf.abs(verdict)
        losses = decided * maths.bradley_terry(margin)
        self.note(first_score=score[0::2], second_score=score[1::2], verdict=verdict)
        self.note(chance=tf.sigmoid(margin), losses=losses)
        agreement = maths.weighted_mean(tf.cast(margin > 0, tf.float32), decided)
        return maths.weighted_mean(losses, decided), {"agreement": agreement}

    def update(self, rollout: Rollout, random: Random) -> Figures:
        return self.descent.step(self.loss, rollout)
