"""Soft actor-critic (Haarnoja et al. 2018), for continuous actions.

It seeks reward + α × the policy's entropy, where α is called the temperature. Repeat:
    act: draw an action from the policy π, and keep the transition in the replay memory
    draw a batch from the memory, and an action a' from π in each next state
    move both critics' Q(s, a) toward r + γ (the lower Q_target(s', a') − α log π(a'|s'))
    move the actor toward actions with a high Q − α log π
    raise α if the entropy is below its target, and lower it if above
    move the target critics a little toward the critics
"""

import math
from typing import Any

import rlnb
from rlnb import core, maths
from rlnb.core import Batch, Figures, Nest, Percept, Random, Rollout, Tensor, setting, tf


class SAC(rlnb.Agent):
    """Learns a random policy, and keeps it as random as the rewards allow."""

    presets = "SAC"
    panels = ("reward", "critic_loss", "mean_q", "temperature")
    actions_in_parts = True
    step_view = core.Equations(
        """
        Value each next state by an action drawn from π, and the more cautious target critic
            next_value = min(next_q1, next_q2) - alpha * next_log_prob
            target = reward + gamma**steps * (1 - terminated) * next_value
        The critics' loss: each moves its Q(s, a) toward the target
            critic_losses = 0.5 * (target - q1)**2 + 0.5 * (target - q2)**2
        The actor's loss, on a new action drawn from π: it seeks a high Q and a high entropy
            actor_losses = alpha * log_prob - new_q
        The temperature rises if the batch's entropy falls short of its target
            shortfall = target_entropy - entropy
        """
    )

    class Settings(
        rlnb.HindsightReplay.Settings,
        core.Replay.PacedSettings,
        core.ActionNoise.Settings,
        core.Critic.Settings,
        rlnb.Agent.Settings,
    ):
        hidden = (128, 128)
        batch_size = 128
        train_freq = 1
        max_grad_norm = None
        health_every = 1000
        tau = setting(
            0.01,
            "How far the target networks move toward theirs each time.",
            high=1,
            slider=(0.001, 1, "log"),
        )
        target_update_interval = setting(
            1,
            "Gradient steps between moves of the target networks.",
            low=1,
            steadies="a longer target_update_interval",
        )
        temperature = setting(
            0.3,
            "α, the reward for each unit of entropy. If α is learned, it starts from this.",
            slider=(0.001, 100, "log"),
        )
        learn_temperature = setting(True, "Adjust α so that the entropy meets its target.")
        entropy_per_action = setting(
            -1.0,
            "That target, for each part of an action. A uniform one has 0.69.",
            low=-10,
            high=0.68,
            in_use=lambda config: config.learn_temperature,
        )

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: a critic needs a hidden layer, and entropy shifts the values."""
            no_entropy = {"temperature": 0.0, "learn_temperature": False}
            critics = {"hidden": (32,), "tau": 0.05, "target_update_interval": 1}
            return super().probe_settings() | critics | no_entropy

        @classmethod
        def probe_names(cls, usual: tuple[str, ...]) -> tuple[str, ...]:
            """`rlnb.check` tests the reward for entropy last, by itself."""
            return (*usual, "entropy")

    def build(self) -> None:
        self.actor = core.Actor(self, spread=True)
        self.critics = [core.Critic(self), core.Critic(self)]
        self.target_critics = [critic.copy() for critic in self.critics]
        self.log_factor = core.variable(0.0)  # what has been learned of α
        self.noise = core.ActionNoise(self)
        self.replay = rlnb.HindsightReplay(self) if self.config.hindsight else core.Replay(self)
        self.critic_descent = core.Descent(self, *self.critics)
        self.actor_descent = core.Descent(self, self.actor)
        self.temperature_descent = core.Descent(self, self.log_factor)

    def alpha(self) -> Tensor:
        learned = tf.exp(self.log_factor) if self.config.learn_temperature else 1.0
        return self.config.temperature * learned

    def draw(self, observation: Nest, random: Random, training: bool = False) -> Nest:
        """An action from π and its log π. Gradients pass through both, back to the actor."""
        mean, log_std = self.actor(observation, training=training)
        action, log_prob = maths.squashed_gaussian(mean, log_std, random.normal(mean.shape))
        return self.actor.scaled(action), log_prob

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        mean, log_std = self.actor(percept.observation)
        if not explore:
            return self.actor.scaled(tf.tanh(mean))
        noise, state = self.noise.draw(percept, state, random)
        filling = self.steps < self.config.learning_starts
        drawn = tf.where(filling, noise, mean + tf.exp(log_std) * noise)
        return self.actor.scaled(tf.tanh(drawn)), state

    def td_target(self, batch: Batch, random: Random) -> Tensor:
        action, log_prob = self.draw(batch.next_observation, random)
        q1, q2 = (critic(batch.next_observation, action) for critic in self.target_critics)
        next_value = tf.minimum(q1, q2) - self.alpha() * log_prob
        self.note(next_q1=q1, next_q2=q2, next_log_prob=log_prob, next_value=next_value)
        return batch.reward + self.config.gamma**batch.steps * (1 - batch.terminated) * next_value

    def critic_loss(self, batch: Batch, target: Tensor) -> tuple[Tensor, Figures]:
        q1, q2 = (critic(batch.observation, batch.action, training=True) for critic in self.critics)
        maths.check_same_shape(q=q1, td_target=target)
        losses = maths.squared(target - q1) + maths.squared(target - q2)
        self.note(batch=batch, q1=q1, q2=q2, target=target, critic_losses=losses)
        return tf.reduce_mean(batch.weight * losses), {"mean_q": q1}

    def actor_loss(self, batch: Batch, random: Random) -> tuple[Tensor, Figures]:
        action, log_prob = self.draw(batch.observation, random, training=True)
        q = tf.minimum(*(critic(batch.observation, action) for critic in self.critics))
        losses = self.alpha() * log_prob - q
        self.note(alpha=self.alpha(), log_prob=log_prob, new_q=q, actor_losses=losses)
        return tf.reduce_mean(losses), {"entropy": -log_prob}

    def temperature_loss(self, entropy: Tensor) -> Tensor:
        target = self.config.entropy_per_action * math.prod(self.action_space.shape)
        self.note(entropy=entropy, target_entropy=target, shortfall=target - entropy)
        return -self.log_factor * (target - entropy)

    def update(self, rollout: Rollout, random: Random) -> Figures:
        config = self.config
        self.replay.add(rollout)

        def learn_from_a_batch(i: Tensor) -> Figures:
            batch = self.replay.sample(chance := random.at(i))
            target = self.td_target(batch, chance)
            if config.prioritized:
                q = self.critics[0](batch.observation, batch.action)
                self.replay.prioritize(batch, target - q)
            figures = self.critic_descent.step(self.critic_loss, batch, target)
            figures |= self.actor_descent.step(self.actor_loss, batch, chance)
            if config.learn_temperature:
                self.temperature_descent.step(self.temperature_loss, figures["entropy"])
            interval = config.target_update_interval
            due = None if interval == 1 else self.critic_descent.count % interval == 1
            for target_critic, critic in zip(self.target_critics, self.critics, strict=True):
                target_critic.follow(critic, config.tau, where=due)
            return figures | {"temperature": self.alpha()}

        return core.repeat(self.replay.updates_due(), learn_from_a_batch)

    def appraise(self, percept: Percept, state: Nest) -> core.Appraisal:
        """The Q of the greedy action, which includes the rewards for later entropy."""
        action = self.actor.scaled(tf.tanh(self.actor(percept.observation)[0]))
        return core.Appraisal(tf.minimum(*(q(percept.observation, action) for q in self.critics)))

    @property
    def rollout_length(self) -> int:
        return self.config.train_freq

    @property
    def memory(self) -> rlnb.ReplayMemory:
        return self.replay.memory
