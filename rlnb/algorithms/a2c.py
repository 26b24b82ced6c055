"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016).

Repeat:
    take `n_steps` steps in each environment, with actions drawn from the policy π
    the advantage A = the rewards of those steps + the value where they stopped − V(s)
    take one gradient step, which makes actions with A > 0 likelier and moves V toward the returns
"""

from typing import Any

import rlnb
from rlnb import core, maths
from rlnb.core import Experience, Figures, Nest, Percept, Random, Rollout, Tensor, setting


class A2C(rlnb.Agent):
    """Learns a policy and a value from short rollouts, one gradient step for each."""

    presets = "A2C"
    panels = ("reward", "policy_loss", "value_loss", "entropy")
    step_view = core.PolicyView()
    actions_in_parts = True

    class Settings(core.RewardScale.Settings, core.ActorCritic.Settings, rlnb.Agent.Settings):
        activation = "tanh"
        max_grad_norm = 0.5
        n_envs = 8
        health_every = 160_000
        n_steps = setting(
            5, "Steps of each environment in each rollout (t_max).", low=1, kind="shape"
        )
        gae_lambda = setting(
            1.0,
            "0 trusts the value after one step; 1 uses all the rollout's real rewards.",
            high=1,
            slider=(0, 1, "near 1"),
        )
        ent_coef = setting(
            0.01,
            "The reward for keeping the policy random, which keeps it exploring.",
            slider=(0, 0.2),
            explores=True,
        )
        vf_coef = setting(0.5, "The weight of the value loss.", slider=(0, 2))
        normalize_advantage = setting(False, "Standardise the advantages in each batch.")

        @classmethod
        def adapt_preset(
            cls, preset: dict[str, Any], given: dict[str, Any], python_task: bool
        ) -> dict[str, Any]:
            """With fewer environments, longer rollouts keep the steps in each update."""
            changes = super().adapt_preset(preset, given, python_task)
            n_envs = given.get("n_envs", preset["n_envs"])
            changes["n_steps"] = preset["n_steps"] * max(1, preset["n_envs"] // n_envs)
            return changes

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: a reward for entropy would keep it from the best policy."""
            return super().probe_settings() | {"ent_coef": 0.0, "n_steps": 8}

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
        """−A log π(a|s) at each step, and any figures for each step."""
        return maths.policy_gradient(log_prob, advantage), {}

    def loss(self, batch: Experience) -> tuple[Tensor, Figures]:
        """Policy loss + vf_coef × value loss − ent_coef × entropy, with figures for the history."""
        config, advantage = self.config, batch.advantage
        if config.normalize_advantage:
            advantage = maths.standardized(advantage, batch.valid)
        policy, value = self.policy_and_value(batch, training=True)
        policy_loss, more = self.policy_loss(policy.log_prob(batch.action), advantage, batch)
        value_loss, entropy = (batch.returns - value) ** 2, policy.entropy()
        mean = batch.means(policy_loss=policy_loss, value_loss=value_loss, entropy=entropy, **more)
        loss = mean["policy_loss"] + config.vf_coef * mean["value_loss"]
        return loss - config.ent_coef * mean["entropy"], mean

    def update(self, rollout: Rollout, random: Random) -> Figures:
        batch = self.experience(rollout)
        return self.descent.step(self.loss, batch) | batch.figures(self.reward_scale())
