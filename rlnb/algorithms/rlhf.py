"""PPO with a KL penalty, as in learning from human feedback (Ziegler et al. 2019).

A learned reward is right only near the answers that it was trained on. Far from those it has flaws,
and a policy that is free to go there will find them: that is *reward hacking*. So keep a frozen
copy of the first policy, the *reference*, and charge for straying from it. It is PPO, with
    reward = the reward model's score, at the episode's end − β log(π(a|s) / π_reference(a|s))
Summed over an episode, that log ratio is on average the KL divergence from the reference.
"""

from typing import Any

import rlnb
from rlnb import core
from rlnb.core import Figures, Nest, Random, Rollout, setting, tf


class RLHF(rlnb.PPO):
    """Seeks a learned reward while staying near the policy that it started as."""

    presets = "RLHF"
    panels = ("reward", "learned_reward", "kl", "entropy")
    step_view: Nest = core.Equations(
        """
        Each step pays the judge's score, which only an episode's last has, less the KL penalty
            log_ratio = log_prob - reference_log_prob
            penalized = score - kl_coef * log_ratio
        From there on it is PPO. This step's TD error goes into its advantage
            td_error = penalized + gamma * (1 - terminated) * next_value - value
        """
    )

    class Settings(core.Judge.Settings, rlnb.PPO.Settings):
        normalize_rewards = False
        kl_coef = setting(
            0.5, "β: the cost of each unit of KL divergence from the reference.", slider=(0, 2)
        )

        def check(self) -> None:
            super().check()
            if self.normalize_rewards:
                raise ValueError("kl_coef is in units of reward: set normalize_rewards=False.")

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: the KL penalty would shift the exact values."""
            return super().probe_settings() | {"kl_coef": 0.0}

        @classmethod
        def probe_names(cls, usual: tuple[str, ...]) -> tuple[str, ...]:
            """`rlnb.check` tests the KL penalty last, by itself."""
            return (*usual, "reference")

    def build(self) -> None:
        super().build()
        self.reference = self.network.copy()
        self.judge = core.Judge(self)

    def update(self, rollout: Rollout, random: Random) -> Figures:
        (policy, value), score = self.network.unroll(rollout), self.judge(rollout)
        log_prob = policy.log_prob(rollout.action)
        reference_log_prob = self.reference.unroll(rollout)[0].log_prob(rollout.action)
        log_ratio = (log_prob - reference_log_prob) * rollout.valid
        penalized = score - self.config.kl_coef * log_ratio

        next_value = self.network.next_value(rollout)
        td_error = penalized + self.config.gamma * (1 - rollout.terminated) * next_value - value
        shown = {"log_prob": log_prob, "reference_log_prob": reference_log_prob, "score": score}
        shown |= {"log_ratio": log_ratio, "penalized": penalized, "td_error": td_error}
        shown |= {"value": value, "next_value": next_value}
        self.note(batch=rollout.transitions(), **core.merge_time(shown))

        figures = super().update(rollout._replace(reward=penalized), random)
        episodes = tf.maximum(tf.reduce_sum(rollout.terminated + rollout.truncated), 1)
        totals = {"learned_reward": tf.reduce_sum(score), "kl": tf.reduce_sum(log_ratio)}
        return figures | {name: total / episodes for name, total in totals.items()}
