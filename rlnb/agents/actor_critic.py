"""What REINFORCE, A2C, PPO, A3C and GA3C share: a policy π(a|s), a value V(s), and one loss.

Repeat:
    act: draw actions from π for a rollout
    estimate each action's advantage A: how much better it turned out than V expected
    make the actions with A > 0 likelier, and move V toward the returns
"""

from typing import Any

import numpy as np

from rlnb.agents.playing import ask
from rlnb.agents.policy import PolicyAgent
from rlnb.envs.interface import Percept
from rlnb.envs.spaces import has_image
from rlnb.loops.algorithm import Figures
from rlnb.maths.distributions import Categorical
from rlnb.maths.losses import (
    depth_loss,
    policy_gradient,
    standardized,
    weighted_mean,
    weighted_variance,
)
from rlnb.maths.random import Random
from rlnb.maths.returns import generalized_advantages
from rlnb.maths.running import RunningMoments
from rlnb.maths.shapes import check_same_shape
from rlnb.memory.rollout import Experience, Rollout, merge_time
from rlnb.models.navigator import navigator_model
from rlnb.records.step import PolicyStep
from rlnb.runtime.backend import Nest, Tensor, keras, tf
from rlnb.views.step import draw_policy_step


class ActorCritic(PolicyAgent):
    """Override `advantages` or `loss` to change the maths."""

    _panels = ("reward", "policy_loss", "value_loss", "entropy")

    def act(
        self, percept: Percept, state: Nest, random: Random, explore: bool
    ) -> tuple[Tensor, Nest]:
        action, next_state = super().act(percept, state, random, explore)
        if "_return" in state:  # the discounted reward so far, for `normalize_rewards`
            so_far = self.config.gamma * state["_return"] + self._clipped(percept.reward)
            next_state["_return"] = tf.where(percept.episode_start, 0.0, so_far)
        return action, next_state

    def advantages(self, rollout: Rollout, value: Tensor, next_value: Tensor) -> Tensor:
        """How much better each action did than `value` expected. All are [time, environment]."""
        config = self.config
        ends = rollout.terminated, rollout.truncated
        return generalized_advantages(
            rollout.reward, value, next_value, *ends, config.gamma, config.gae_lambda
        )

    def policy_loss(
        self, log_prob: Tensor, advantage: Tensor, batch: Experience
    ) -> tuple[Tensor, Figures]:
        """The policy's loss at each step, and any figures for each step."""
        return policy_gradient(log_prob, advantage), {}

    def loss(self, batch: Experience) -> tuple[Tensor, Figures]:
        """Policy loss + vf_coef × value loss − ent_coef × entropy, with figures for the history."""
        config, advantage = self.config, batch.advantage
        if config.normalize_advantage:
            advantage = standardized(advantage, batch.valid)
        if predicts_depth := "depth" in (batch.info or ()):
            policy, value, outputs = self._unroll(batch, training=True)
        else:
            policy, value = self.policy_and_value(batch, training=True)
        policy_loss, extras = self.policy_loss(policy.log_prob(batch.action), advantage, batch)
        terms = {
            "policy_loss": policy_loss,
            "value_loss": (batch.returns - value) ** 2,
            "entropy": policy.entropy(),
            **extras,
        }
        mean = {name: weighted_mean(term, batch.valid) for name, term in terms.items()}
        loss = (
            mean["policy_loss"]
            + config.vf_coef * mean["value_loss"]
            - config.ent_coef * mean["entropy"]
        )
        if predicts_depth:
            mean["depth_loss"] = depth_loss(outputs["depths"], batch.info["depth"], batch.valid)
            loss += config.depth_coef * mean["depth_loss"]
        return loss, mean

    def update(self, rollout: Rollout, random: Random) -> Figures:
        batch = self.experience(rollout)
        return self.minimize(batch) | self._describe(batch)

    def experience(self, rollout: Rollout) -> Experience:
        """Add what the loss treats as fixed: advantages, returns and the acting probabilities."""
        policy, value = self.policy_and_value(rollout)
        # Each next observation is valued from the state that followed its own step. So a truncated
        # episode bootstraps from its real end, and nothing here moves the agent's memory on.
        seen, state = merge_time((rollout.next_observation, rollout.next_state))
        _, next_value, _ = self._forward(
            seen, tf.zeros(value.shape.num_elements(), tf.bool), None, state
        )
        next_value = tf.reshape(next_value, value.shape)
        advantage = self.advantages(rollout, value, next_value)
        check_same_shape(value=value, advantages=advantage)
        self.note(
            rewards=rollout.reward, values=value, next_values=next_value, advantages=advantage
        )
        return Experience(
            observation=rollout.observation,
            action=rollout.action,
            action_mask=rollout.action_mask,
            episode_start=rollout.episode_start,
            state=rollout.state,
            reward=rollout.reward,
            advantage=advantage,
            returns=advantage + value,
            old_log_prob=policy.log_prob(rollout.action),
            old_value=value,
            valid=rollout.valid,
            info=rollout.info,
        )

    def value(
        self, observation: Nest, state: Nest = None, *, reward: Any = None, action_mask: Any = None
    ) -> np.ndarray:
        """V for an observation or a batch, in the task's own units of reward."""
        return ask(self, _value, observation, state, reward, action_mask)

    def initial_state(self, n: int) -> dict[str, Nest]:
        so_far = {"_return": tf.zeros([n])} if self.config.normalize_rewards else {}
        return super().initial_state(n) | so_far

    # ---- Reward normalisation, and figures ----

    def _reward_scale(self) -> Tensor:
        if (moments := self._return_moments) is None:
            return 1.0
        # The floor is for tasks whose return never varies.
        return tf.maximum(moments.std(), tf.cast(tf.abs(moments.mean), tf.float32) / 4)

    def _prepared(self, rollout: Rollout) -> Rollout:
        rollout = super()._prepared(rollout)
        if self._return_moments:  # the clip is for the first reward of a task that gave none
            scaled = rollout.reward / self._reward_scale()
            return rollout._replace(reward=tf.clip_by_value(scaled, -10, 10))
        return rollout

    def _track(self, rollout: Rollout) -> None:
        super()._track(rollout)
        if self._return_moments:
            reward = self._clipped(rollout.reward)
            so_far = self.config.gamma * rollout.next_state["_return"] + reward
            self._return_moments.update(*merge_time((so_far, rollout.valid)))

    def _describe(self, batch: Experience) -> Figures:
        spread = weighted_variance(batch.returns, batch.valid)
        unexplained = weighted_variance(batch.returns - batch.old_value, batch.valid)
        return {
            "mean_reward": weighted_mean(batch.reward, batch.valid) * self._reward_scale(),
            "mean_value": weighted_mean(batch.old_value, batch.valid) * self._reward_scale(),
            "mean_advantage": weighted_mean(batch.advantage, batch.valid) * self._reward_scale(),
            "explained_variance": tf.maximum(
                tf.math.divide_no_nan(spread - unexplained, spread), -1
            ),
        }

    def _appraise(self, percept: Percept, state: Nest) -> tuple[Tensor, Tensor | None]:
        return _value(self, percept, state), super()._appraise(percept, state)[1]

    def _outputs(self, rollout: Rollout) -> Nest:
        policy, _ = self.policy_and_value(rollout)
        chances = policy.probabilities() if isinstance(policy, Categorical) else None
        return {"log_prob": policy.log_prob(rollout.action), "probabilities": chances}

    def _step_record(self, seen: Nest, fields: dict[str, Any]) -> PolicyStep:
        for name in "rewards", "values", "next_values", "advantages":
            fields[name] = seen["notes"][name]
        for moment in "before", "after":
            fields |= {f"{name}_{moment}": x for name, x in seen[moment].items()}
        terms = {k: float(x) for k, x in seen["first"]["figures"].items() if k != "loss"}
        returns = fields["advantages"] + fields["values"]
        return PolicyStep(**fields, returns=returns, loss_terms=terms, _draw=draw_policy_step)

    # ---- Construction ----

    @property
    def rollout_length(self) -> int:
        return self.config.n_steps

    def _default_model(self, *design: Any) -> keras.Model:
        if self.config.architecture == "navigator":
            return navigator_model(*design, depth_shape=self._task.info_shapes.get("depth"))  # type: ignore[misc]
        return super()._default_model(*design)

    def _wanted_info(self) -> dict[str, np.ndarray]:
        if self.config.architecture != "navigator":
            return {}
        if not has_image(self.observation_space):
            raise ValueError(f"A navigator needs pictures, and {self._task.name} gives none.")
        if shape := self._task.info_shapes.get("depth"):
            return {"depth": np.zeros(shape, np.float32)}
        if self.config.depth_coef:
            raise ValueError(f"depth_coef needs info['depth'], and {self._task.name} gives none.")
        return {}

    def _build(self) -> None:
        super()._build()
        self._return_moments = RunningMoments() if self.config.normalize_rewards else None

    def _fit_preset(self, values: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        if given.get("architecture") == "navigator" != values["architecture"]:
            values = values | {"recurrent": (64, 256), "history_sizes": (1, 1, 1)}
        elif given.get("architecture") == "chain":
            values = values | {"depth_coef": 0.0}
        if self.whole_episodes:
            return values
        # With fewer environments, keep the preset's steps in each update.
        fewer = max(1, values["n_envs"] // given.get("n_envs", values["n_envs"]))
        return values | {"n_steps": values["n_steps"] * fewer}


def _value(agent: ActorCritic, percept: Percept, state: Nest) -> Tensor:
    _, value, _ = agent._forward(percept.observation, percept.episode_start, None, state)
    return value * agent._reward_scale()
