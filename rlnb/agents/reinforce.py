"""REINFORCE (Williams 1992): the policy gradient from whole episodes.

Repeat:
    play one episode in each environment
    G = the discounted rewards from each step to its episode's end
    take one gradient step on −(G − baseline) log π(a|s)
"""

from typing import Any

import numpy as np

from rlnb.agents.actor_critic import ActorCritic
from rlnb.agents.policy_settings import PolicySettings
from rlnb.agents.solver import Solver, SolverSettings
from rlnb.loops.algorithm import Figures
from rlnb.loops.settings import override, setting, settings_class
from rlnb.maths.returns import n_step_returns
from rlnb.memory.rollout import Experience, Rollout
from rlnb.models.defaults import with_value_output
from rlnb.runtime.backend import Nest, Tensor, keras, tf
from rlnb.runtime.checks import flag


@settings_class
class REINFORCESettings(SolverSettings, PolicySettings):
    # fmt: off
    learning_rate: Any = override(PolicySettings, "learning_rate", 3e-3)
    baseline: bool = setting(True, "fixed", flag,
        "Subtract a learned V(s) from the returns, which makes the gradient less noisy.")
    # fmt: on


class REINFORCE(Solver, ActorCritic):
    """Learns a policy from whole episodes, `n_envs` of them for each gradient step.

    Override `advantages` or `loss` to change the maths.
    """

    _name = "REINFORCE"
    _settings_class = REINFORCESettings
    _panels = ("reward", "policy_loss", "grad_norm", "entropy")

    def advantages(self, rollout: Rollout, value: Tensor, next_value: Tensor) -> Tensor:
        """G − V(s). Only a truncated episode's return uses V, for the part that was not played."""
        ends = rollout.terminated, rollout.truncated
        return n_step_returns(rollout.reward, next_value, *ends, self.config.gamma) - value

    def _forward(self, *arguments: Any, **keywords: Any) -> Any:
        """With no baseline, V is 0 everywhere."""
        policy, value, state = super()._forward(*arguments, **keywords)
        return policy, value if self.config.baseline else tf.zeros_like(value), state

    def loss(self, batch: Experience) -> tuple[Tensor, Figures]:
        loss, figures = super().loss(batch)
        if not self.config.baseline:  # there is no value to be wrong
            loss -= self.config.vf_coef * figures.pop("value_loss")
        return loss + self.l2_loss(), figures

    def value(
        self, observation: Nest, state: Nest = None, *, reward: Any = None, action_mask: Any = None
    ) -> np.ndarray:
        if not self.config.baseline:
            raise ValueError("With baseline=False, REINFORCE learns no value.")
        return super().value(observation, state, reward=reward, action_mask=action_mask)

    def _make_model(self, custom: keras.Model | None) -> keras.Model:
        if custom is not None and not self.config.baseline and not self.config.recurrent:
            custom = with_value_output(custom, self._window.space)
        return super()._make_model(custom)
