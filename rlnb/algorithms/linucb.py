"""LinUCB (Li et al. 2010), for contextual bandits: tasks in which an action affects no later step.

It takes the reward of the action a to be linear in the features x of what it sees. For each action
it keeps A = ridge × I + Σ x xᵀ, over the times that it took that action. Repeat:
    estimate each action's reward by ridge regression: m + θᵀx, where θ = A⁻¹ Σ (r − m) x
    take the action with the highest estimate + α σ √(xᵀ A⁻¹ x): α times its uncertainty
    see the reward r, and add x and r to the sums of that action

m and σ are the mean and the deviation of all rewards so far, so their units do not matter.
"""

from typing import Any

import rlnb
from rlnb import core, maths
from rlnb.core import Figures, Nest, Percept, Random, Rollout, Tensor, setting, tf


class LinUCB(rlnb.Agent):
    """Takes the action whose reward could be the highest, by a linear model of each."""

    presets = "LinUCB"
    panels = ("reward", "loss", "uncertainty")
    step_view = core.Equations(
        """
        How far the reward was from the action's estimate, which then moves toward it
            error = reward - estimate
            losses = 0.5 * error**2
        How unsure that estimate was. Its variance, xᵀ A⁻¹ x, shrinks with each step like this one
            uncertainty = reward_std * sqrt(variance)
            variance_after = variance / (1 + learning_rate * variance)
        """
    )

    class Settings(core.Features.Settings):
        budget = 10_000
        log_every = 100
        eval_episodes = 1000
        learning_rate = setting(
            1.0, "How much each new step counts in the regression. 0 stops learning.", slider=(0, 1)
        )
        ridge = setting(
            1.0,
            "How many steps' worth of belief it starts with that every weight is 0.",
            check=core.Number(above=True),
            kind="fixed",
        )
        exploration_coef = setting(
            1.0,
            "α, how much it explores: the uncertainty of each estimate is multiplied by this.",
            slider=(0, 5),
            explores=True,
        )

        @classmethod
        def probe_names(cls, usual: tuple[str, ...]) -> tuple[str, ...]:
            """For `rlnb.check`: it never looks ahead."""
            return "one step", "termination", "choice"

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: no prior belief is to shift the exact values."""
            return super().probe_settings() | {"ridge": 0.01}

    def build(self) -> None:
        self.features = core.Features(self)
        self.rewards = maths.RunningMoments(weight=1e-30)
        n, size = self.n_actions, self.features.size
        # In 64 bits, as each step's rounding stays in them for good.
        identities = tf.eye(size, batch_shape=[n], dtype=tf.float64)
        self.inverse = core.variable(identities / self.config.ridge)  # A⁻¹
        self.sum_x = core.variable(tf.zeros([n, size], tf.float64))
        self.sum_rx = core.variable(tf.zeros([n, size], tf.float64))
        self.weights = core.variable(tf.zeros([size, n]))  # θ, with m in the constant's weight

    def estimates(self, observation: Nest) -> Tensor:
        """The expected reward of each action: [batch, actions]."""
        return self.features(observation) @ self.weights

    def variances(self, observation: Nest) -> Tensor:
        """xᵀ A⁻¹ x for each action. It is large where that has seldom been tried on such an x."""
        x = tf.cast(self.features(observation), tf.float64)
        variances = tf.reduce_sum((x @ self.inverse) * x, axis=2)
        return tf.cast(tf.transpose(variances), tf.float32)

    def reward_std(self) -> Tensor:
        """σ, or 1 while all rewards have been the same, so that it explores from the start."""
        has_varied = self.rewards.variance > 1e-20 * (1 + self.rewards.mean**2)
        return tf.where(has_varied, tf.cast(tf.sqrt(self.rewards.variance), tf.float32), 1.0)

    def bonus(self, uncertainty: Tensor, random: Random) -> Tensor:
        """What it adds to each estimate while it explores."""
        return self.config.exploration_coef * uncertainty

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        scores = self.estimates(percept.observation)
        if explore:
            uncertainty = self.reward_std() * tf.sqrt(self.variances(percept.observation))
            scores += self.bonus(uncertainty, random)
        return maths.greedy(scores, percept.action_mask)

    def add(self, x: Tensor, action: Tensor, reward: Tensor, weight: Tensor) -> None:
        """One step. The Sherman-Morrison formula gives the new A⁻¹ without inverting anything."""
        u = tf.linalg.matvec(tf.gather(self.inverse, action), x)
        shrinking = weight * u[:, None] * u / (1 + weight * tf.reduce_sum(x * u))
        place = tf.reshape(action, [1, 1])
        self.inverse.scatter_nd_add(place, -shrinking[None])
        self.sum_x.scatter_nd_add(place, weight * x[None])
        self.sum_rx.scatter_nd_add(place, weight * reward * x[None])

    def update(self, rollout: Rollout, random: Random) -> Figures:
        batch = rollout.transitions()
        estimate = maths.pick(self.estimates(batch.observation), batch.action)
        variance = maths.pick(self.variances(batch.observation), batch.action)
        error, uncertainty = batch.reward - estimate, self.reward_std() * tf.sqrt(variance)
        self.note(batch=batch, estimate=estimate, error=error, losses=maths.squared(error))
        self.note(variance=variance, reward_std=self.reward_std(), uncertainty=uncertainty)

        steps = self.features(batch.observation), batch.reward, batch.weight
        x, reward, weight = (tf.cast(part, tf.float64) for part in steps)
        weight *= tf.cast(self.config.learning_rate, tf.float64)
        core.repeat(x.shape[0], lambda i: self.add(x[i], batch.action[i], reward[i], weight[i]))
        self.rewards.update(reward, weight)
        mean = self.rewards.mean
        theta = tf.linalg.matvec(self.inverse, self.sum_rx - mean * self.sum_x)
        constant = tf.one_hot(0, self.features.size, dtype=tf.float64)
        self.weights.assign(tf.cast(tf.transpose(theta + mean * constant), tf.float32))

        self.note(variance_after=maths.pick(self.variances(batch.observation), batch.action))
        figures = {"loss": maths.squared(error), "uncertainty": uncertainty}
        return {name: maths.weighted_mean(value, batch.weight) for name, value in figures.items()}

    def appraise(self, percept: Percept, state: Nest) -> core.Appraisal:
        q = maths.masked(self.estimates(percept.observation), percept.action_mask)
        return core.Appraisal(tf.reduce_max(q, axis=1), q)
