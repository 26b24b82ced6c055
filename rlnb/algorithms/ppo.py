"""Proximal policy optimisation (Schulman et al. 2017).

Repeat:
    take `n_steps` steps in each environment, and estimate the advantages
    for each of `n_epochs` epochs, for each minibatch of a shuffle:
        take a gradient step, on a loss that stops pushing once π is `clip_range` from π_old
"""

import math
from typing import Any

import rlnb
from rlnb import core, maths
from rlnb.core import Experience, Figures, Nest, Percept, Random, Rollout, Tensor, setting, tf


class PPO(rlnb.Agent):
    """Learns from each rollout several times, without letting the policy move far."""

    presets = "PPO"
    panels = ("reward", "policy_loss", "value_loss", "entropy")
    step_view = core.PolicyView()
    actions_in_parts = True

    class Settings(core.RewardScale.Settings, core.ActorCritic.Settings, rlnb.Agent.Settings):
        learning_rate = 5e-4
        activation = "tanh"
        max_grad_norm = 0.5
        n_envs = 8
        health_every = 30_000
        n_steps = setting(
            128, "Steps of each environment in each rollout (t_max).", low=1, kind="shape"
        )
        gae_lambda = setting(
            0.95,
            "0 trusts the value after one step; 1 uses all the rollout's real rewards.",
            high=1,
            slider=(0, 1, "near 1"),
        )
        ent_coef = setting(
            0.0,
            "The reward for keeping the policy random, which keeps it exploring.",
            slider=(0, 0.2),
            explores=True,
        )
        vf_coef = setting(0.5, "The weight of the value loss.", slider=(0, 2))
        normalize_advantage = setting(True, "Standardise the advantages in each batch.")
        clip_range = setting(
            0.2,
            "How far an action's probability may move, as a ratio, before it stops being pushed.",
            slider=(0, 1),
        )
        clip_range_vf = setting(
            None,
            "How far V may move from its old value before it stops being pushed.",
            check=core.Number(above=True, optional=True),
            kind="scalar",
            slider=(0.01, 10, "log"),
        )
        target_kl = setting(
            None,
            "An update ends early, after a minibatch whose approx_kl is over 1.5 times this.",
            check=core.Number(above=True, optional=True),
            kind="scalar",
            slider=(0.001, 1, "log"),
        )
        n_epochs = setting(10, "Passes over each rollout.", low=1, kind="scalar", slider=(1, 30))
        batch_size = setting(256, "Steps in each minibatch.", low=1, kind="shape")

        def check(self) -> None:
            super().check()
            if self.batch_size > self.n_steps * self.n_envs:
                raise ValueError(
                    f"batch_size ({self.batch_size}) is larger than a rollout, n_steps × n_envs "
                    f"({self.n_steps * self.n_envs}): lower the one or raise the other."
                )

        @classmethod
        def adapt_preset(
            cls, preset: dict[str, Any], given: dict[str, Any], python_task: bool
        ) -> dict[str, Any]:
            """With fewer environments, rollouts are longer. A minibatch must fit in one."""
            changes = super().adapt_preset(preset, given, python_task)
            n_envs = given.get("n_envs", preset["n_envs"])
            changes["n_steps"] = preset["n_steps"] * max(1, preset["n_envs"] // n_envs)
            rollout = given.get("n_steps", changes["n_steps"]) * n_envs
            changes["batch_size"] = min(preset["batch_size"], rollout)
            return changes

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: one step on each short rollout, and no reward for entropy."""
            one_step = {"n_steps": 8, "batch_size": 64, "n_epochs": 1}
            return super().probe_settings() | one_step | {"ent_coef": 0.0}

    def build(self) -> None:
        self.network = core.ActorCritic(self)
        self.reward_scale = core.RewardScale(self)
        self.descent = core.Descent(self, self.network)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        return self.network.act(percept, state, random, explore)

    def policy_and_value(self, steps: Rollout | Experience, training: bool = False) -> Nest:
        """π and V at every step: [time, environment]."""
        return self.network.unroll(steps, training)

    def advantages(self, rollout: Rollout, value: Tensor, next_value: Tensor) -> Tensor:
        """How much better each action did than `value` expected."""
        config, ends = self.config, (rollout.terminated, rollout.truncated)
        return maths.generalized_advantages(
            rollout.reward, value, next_value, *ends, config.gamma, config.gae_lambda
        )

    def experience(self, rollout: Rollout) -> Experience:
        """Add what the loss treats as fixed: advantages, returns and the acting probabilities."""
        policy, value = self.policy_and_value(rollout)
        next_value = self.network.next_value(rollout)
        advantage = self.advantages(rollout, value, next_value)
        self.note(
            rewards=rollout.reward, values=value, next_values=next_value, advantages=advantage
        )
        return Experience.of(rollout, policy, value, advantage)

    def policy_loss(self, log_prob: Tensor, advantage: Tensor, batch: Experience) -> Nest:
        """The clipped loss at each step, and figures that tell how far π has moved."""
        log_ratio = (log_prob - batch.old_log_prob) * batch.valid
        ratio, clip_range = tf.exp(log_ratio), self.config.clip_range
        figures = {
            "approx_kl": ratio - 1 - log_ratio,
            "clip_fraction": tf.cast(tf.abs(ratio - 1) > clip_range, tf.float32),
        }
        return maths.clipped_surrogate(ratio, advantage, clip_range), figures

    def loss(self, batch: Experience) -> tuple[Tensor, Figures]:
        """Policy loss + vf_coef × value loss − ent_coef × entropy, with figures for the history."""
        config, advantage = self.config, batch.advantage
        if config.normalize_advantage:
            advantage = maths.standardized(advantage, batch.valid)
        policy, value = self.policy_and_value(batch, training=True)
        if (reach := config.clip_range_vf) is not None:
            value = tf.clip_by_value(value, batch.old_value - reach, batch.old_value + reach)
        policy_loss, more = self.policy_loss(policy.log_prob(batch.action), advantage, batch)
        value_loss, entropy = (batch.returns - value) ** 2, policy.entropy()
        mean = batch.means(policy_loss=policy_loss, value_loss=value_loss, entropy=entropy, **more)
        loss = mean["policy_loss"] + config.vf_coef * mean["value_loss"]
        return loss - config.ent_coef * mean["entropy"], mean

    def update(self, rollout: Rollout, random: Random) -> Figures:
        config, experience = self.config, self.experience(rollout)
        # Single steps are shuffled, unless an LSTM needs them in order.
        length = min(config.n_steps, config.batch_size) if config.recurrent else 1
        n_sequences = math.ceil(config.n_steps / length) * config.n_envs
        width = config.batch_size // length
        n_batches = math.ceil(n_sequences / width)

        def epoch(i: Tensor) -> Figures:
            order = random.at(i).permutation(n_sequences)
            spare = n_batches * width - n_sequences  # the last minibatch is filled with padding
            order = tf.pad(order, [[0, spare]], constant_values=n_sequences)
            order = tf.reshape(order, [n_batches, width])

            def minibatch(k: Tensor) -> Figures:
                batch = experience.sequences(tf.gather(order, k), length)
                figures = self.descent.step(self.loss, batch)
                return figures | {"stop": figures.get("approx_kl", 0.0) > 1.5 * config.target_kl}

            return core.repeat(n_batches, minibatch, until="stop")

        figures = core.repeat(config.n_epochs, epoch, until="stop")
        del figures["stop"]
        return figures | experience.figures(self.reward_scale())
