"""Proximal policy optimisation (Schulman et al. 2017).

Repeat:
    take `n_steps` steps in each environment, and estimate the advantages
    for each of `n_epochs` epochs, for each minibatch of a shuffle:
        take a gradient step, on a loss that stops pushing once π is `clip_range` from π_old
"""

import math
from typing import Any

from optree import tree_map

from rlnb.agents.actor_critic import ActorCritic
from rlnb.agents.policy_settings import ActorCriticSettings
from rlnb.loops.algorithm import Figures
from rlnb.loops.settings import override, setting, settings_class
from rlnb.maths.losses import clipped_surrogate
from rlnb.maths.random import Random
from rlnb.memory.rollout import Experience, Rollout, merge_time
from rlnb.runtime.backend import Tensor, tf
from rlnb.runtime.checks import COUNT, Number
from rlnb.runtime.flow import repeat


@settings_class
class PPOSettings(ActorCriticSettings):
    # fmt: off
    learning_rate: Any = override(ActorCriticSettings, "learning_rate", 5e-4)
    n_steps: int = override(ActorCriticSettings, "n_steps", 128)
    gae_lambda: Any = override(ActorCriticSettings, "gae_lambda", 0.95)
    normalize_advantage: bool = override(ActorCriticSettings, "normalize_advantage", True)
    normalize_rewards: bool = override(ActorCriticSettings, "normalize_rewards", True)
    clip_range: Any = setting(0.2, "scalar", Number(),
        "How far an action's probability may move, as a ratio, before it stops being pushed.")
    n_epochs: Any = setting(10, "scalar", COUNT, "Passes over each rollout.")
    batch_size: int = setting(256, "shape", COUNT, "Steps in each minibatch.")
    # fmt: on

    def check(self) -> None:
        super().check()
        if self.batch_size > self.n_steps * self.n_envs:
            raise ValueError(
                f"batch_size ({self.batch_size}) is larger than a rollout, n_steps × n_envs "
                f"({self.n_steps * self.n_envs}): lower the one or raise the other."
            )


class PPO(ActorCritic):
    """Learns from each rollout several times, without letting the policy move far.

    Override `advantages` or `loss` to change the maths.
    """

    _name = "PPO"
    _settings_class = PPOSettings

    def policy_loss(
        self, log_prob: Tensor, advantage: Tensor, batch: Experience
    ) -> tuple[Tensor, Figures]:
        log_ratio = (log_prob - batch.old_log_prob) * batch.valid
        ratio, clip_range = tf.exp(log_ratio), self.config.clip_range
        figures = {
            "approx_kl": ratio - 1 - log_ratio,
            "clip_fraction": tf.cast(tf.abs(ratio - 1) > clip_range, tf.float32),
        }
        return clipped_surrogate(ratio, advantage, clip_range), figures

    def update(self, rollout: Rollout, random: Random) -> Figures:
        config, experience = self.config, self.experience(rollout)
        # Single steps are shuffled, unless an LSTM needs them in order.
        length = min(config.n_steps, config.batch_size) if config.recurrent else 1
        n_sequences = math.ceil(config.n_steps / length) * config.n_envs
        width = config.batch_size // length
        n_batches = math.ceil(n_sequences / width)

        def epoch(i: Tensor) -> Figures:
            order = random.at(i).permutation(n_sequences)
            order = tf.pad(
                order, [[0, n_batches * width - n_sequences]], constant_values=n_sequences
            )
            order = tf.reshape(order, [n_batches, width])
            return repeat(
                n_batches,
                lambda k: self.minimize(sequences(experience, tf.gather(order, k), length)),
            )

        return repeat(config.n_epochs, epoch) | self._describe(experience)

    def _fit_preset(self, values: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        values = super()._fit_preset(values, given)
        final = values | given
        return values | {
            "batch_size": min(values["batch_size"], final["n_steps"] * final["n_envs"])
        }


def sequences(experience: Experience, numbers: Tensor, length: int) -> Experience:
    """Cut a rollout into sequences of `length` steps, and take those with these numbers.

    Whatever lies past the rollout's end is padding.
    """
    n_steps, n_envs = experience.valid.shape
    time = numbers // n_envs * length + tf.range(length)[:, None]
    rows = tf.minimum(time, n_steps - 1) * n_envs + numbers % n_envs
    batch = tree_map(lambda x: tf.gather(x, rows), merge_time(experience))
    return batch._replace(valid=tf.where(time < n_steps, batch.valid, 0.0))
