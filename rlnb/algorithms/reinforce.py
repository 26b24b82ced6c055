"""REINFORCE (Williams 1992): the policy gradient from whole episodes.

Repeat:
    play one episode in each environment
    G = the discounted rewards from each step to its episode's end
    take one gradient step on −(G − baseline) log π(a|s)
"""

from typing import Any

import rlnb
from rlnb import core, maths
from rlnb.core import Experience, Figures, Nest, Percept, Random, Rollout, Tensor, setting


class REINFORCE(rlnb.Agent):
    """Learns a policy from whole episodes, `n_envs` of them for each gradient step."""

    presets = "REINFORCE"
    panels = ("reward", "policy_loss", "grad_norm", "entropy")
    step_view = core.PolicyView()
    actions_in_parts = True
    whole_episodes = True

    class Settings(
        core.Solver.Settings,
        core.RewardScale.Settings,
        core.ActorCritic.Settings,
        rlnb.Agent.Settings,
    ):
        learning_rate = 3e-3
        normalize_rewards = False
        activation = "tanh"
        max_grad_norm = 0.5
        n_envs = 8
        ent_coef = setting(
            0.0,
            "The reward for keeping the policy random, which keeps it exploring.",
            slider=(0, 0.2),
            explores=True,
        )
        vf_coef = setting(0.5, "The weight of the value loss.", slider=(0, 2))
        normalize_advantage = setting(False, "Standardise the advantages in each batch.")
        baseline = setting(
            True,
            "Subtract a learned V(s) from the returns, which makes the gradient less noisy.",
            kind="fixed",
        )

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: a reward for entropy would keep it from the best policy."""
            return super().probe_settings() | {"ent_coef": 0.0}

    def build(self) -> None:
        self.network = core.ActorCritic(self, value="learned" if self.config.baseline else "zero")
        self.reward_scale = core.RewardScale(self)
        self.descent = core.Solver(self, self.network)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        return self.network.act(percept, state, random, explore)

    def policy_and_value(self, steps: Rollout | Experience, training: bool = False) -> Nest:
        """π and V at every step: [time, environment]."""
        return self.network.unroll(steps, training)

    def advantages(self, rollout: Rollout, value: Tensor, next_value: Tensor) -> Tensor:
        """G − V(s). Only a truncated episode's return uses V, for the part that was not played."""
        ends = rollout.terminated, rollout.truncated
        return maths.n_step_returns(rollout.reward, next_value, *ends, self.config.gamma) - value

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
        """The policy's loss, − ent_coef × entropy, + that of the baseline, + the L2 penalty."""
        config, advantage = self.config, batch.advantage
        if config.normalize_advantage:
            advantage = maths.standardized(advantage, batch.valid)
        policy, value = self.policy_and_value(batch, training=True)
        policy_loss, more = self.policy_loss(policy.log_prob(batch.action), advantage, batch)
        mean = batch.means(policy_loss=policy_loss, entropy=policy.entropy(), **more)
        loss = mean["policy_loss"]
        if config.baseline:
            mean |= batch.means(value_loss=(batch.returns - value) ** 2)
            loss += config.vf_coef * mean["value_loss"]
        return loss - config.ent_coef * mean["entropy"] + self.l2_loss(), mean

    def update(self, rollout: Rollout, random: Random) -> Figures:
        batch = self.experience(rollout)
        return self.descent.step(self.loss, batch) | batch.figures(self.reward_scale())

    def l2_loss(self) -> Tensor:
        return self.descent.l2_loss()

    def parameters(self) -> Nest:
        """A read-only copy of each trained weight, by name."""
        return self.descent.parameters()
