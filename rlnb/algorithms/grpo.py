"""Group relative policy optimisation (Shao et al. 2024).

PPO needs a critic to say what reward to expect. This compares answers with each other instead.

Repeat:
    give a *group* of answers to each prompt, and find the total reward of each
    an answer's advantage A = (its reward − its group's mean) / its group's standard deviation
    `n_epochs` times, take a gradient step on the mean over each answer's steps of
        PPO's clipped loss + β × the KL divergence from the reference, a frozen copy of the first π
"""

from typing import Any

import rlnb
from rlnb import core, maths
from rlnb.core import Figures, Nest, Percept, Random, Rollout, Tensor, setting, tf


class GRPO(rlnb.Agent):
    """Learns a policy from groups of episodes that start alike, with no critic."""

    presets = "GRPO"
    actions_in_parts = True
    whole_episodes = True
    step_view = core.Equations(
        """
        An answer's advantage is how far its reward stands out from those of its group
            advantage = (total - mean(group)) / (spread + 0.0001)
        Each of its steps has PPO's clipped loss, and an estimate of the KL. This is its first step
            held = clip(ratio, 1 - clip_range, 1 + clip_range)
            clipped = -min(ratio * advantage, held * advantage)
            kl = exp(-log_ratio) + log_ratio - 1
            losses = clipped + kl_coef * kl
        """
    )

    class Settings(core.Judge.Settings, rlnb.Agent.Settings):
        learning_rate = 1e-3
        activation = "tanh"
        max_grad_norm = 1.0
        n_envs = 64
        group_size = setting(
            8, "Answers to each prompt. It must divide n_envs.", low=2, kind="shape"
        )
        kl_coef = setting(
            0.05, "β: the cost of each unit of KL divergence from the reference.", slider=(0, 2)
        )
        clip_range = setting(
            0.2,
            "How far an action's probability may move, as a ratio, before it stops being pushed.",
            slider=(0, 1),
        )
        n_epochs = setting(2, "Passes over each rollout.", low=1, kind="scalar", slider=(1, 30))

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: one step on each rollout is enough."""
            return super().probe_settings() | {"n_epochs": 1}

    def build(self) -> None:
        self.network = core.Policy(self, value="none")
        self.reference = self.network.copy()
        self.judge = core.Judge(self)
        self.descent = core.Descent(self, self.network)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        return self.network.act(percept, state, random, explore)

    def advantages(self, total: Tensor) -> Tensor:
        """One for each episode, from its total reward."""
        group = tf.repeat(tf.reshape(total, [-1, self.group_size]), self.group_size, axis=0)
        spread = tf.math.reduce_std(group, axis=1)
        self.note(total=total, group=group, spread=spread)
        return (total - tf.reduce_mean(group, axis=1)) / (spread + 1e-4)

    def log_prob(self, network: core.Policy, rollout: Rollout, training: bool = False) -> Tensor:
        return network.unroll(rollout, training)[0].log_prob(rollout.action) * rollout.valid

    def loss(
        self, rollout: Rollout, advantage: Tensor, old: Tensor, reference: Tensor
    ) -> tuple[Tensor, Figures]:
        """`old` and `reference` are log π at each step: before this update, and at the start."""
        config, log_prob = self.config, self.log_prob(self.network, rollout, training=True)
        ratio, log_ratio = tf.exp(log_prob - old), log_prob - reference
        clipped = maths.clipped_surrogate(ratio, advantage * rollout.valid, config.clip_range)
        kl = tf.exp(-log_ratio) + log_ratio - 1  # never negative, and right on average
        losses = clipped + config.kl_coef * kl
        self.note(advantage=advantage, ratio=ratio[0], log_ratio=log_ratio[0])
        held = tf.clip_by_value(ratio[0], 1 - config.clip_range, 1 + config.clip_range)
        self.note(held=held, clipped=clipped[0], kl=kl[0], losses=losses[0])
        lengths = tf.maximum(tf.reduce_sum(rollout.valid, axis=0), 1)
        loss = tf.reduce_mean(tf.reduce_sum(losses, axis=0) / lengths)
        return loss, {"kl": tf.reduce_sum(log_ratio, axis=0)}

    def update(self, rollout: Rollout, random: Random) -> Figures:
        total = tf.reduce_sum(self.judge(rollout), axis=0)
        fixed = [self.log_prob(network, rollout) for network in (self.network, self.reference)]
        arguments = rollout, self.advantages(total), *fixed
        figures = core.repeat(
            self.config.n_epochs, lambda _: self.descent.step(self.loss, *arguments)
        )
        return figures | {"learned_reward": total}

    @property
    def group_size(self) -> int:  # type: ignore[override]
        return self.config.group_size

    @property
    def panels(self) -> tuple[str, ...]:
        judged = ["learned_reward"] * (self.judge.scorer is not None)
        return ("reward", *judged, "kl", "loss", "grad_norm")[:4]
