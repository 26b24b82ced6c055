"""Twin delayed DDPG (Fujimoto et al. 2018), and DDPG (Lillicrap et al. 2016).

Repeat:
    act: take the actor's action plus noise, and keep the transition in the replay memory
    draw a batch from the memory, and let the target actor choose a' in each next state
    move each critic's Q(s, a) toward r + γ Q_target(s', a')
    move the actor toward the actions that the first critic values most
    move the target networks a little toward theirs

That is DDPG. Its actor exploits the critic's errors, and TD3 adds three ideas against that:
    1. two critics, of which the lower gives the target    (twin_critics)
    2. several steps of the critics for each of the actor   (policy_delay)
    3. noise on a', so that a narrow peak of Q counts less  (target_policy_noise)
"""

from typing import Any

import rlnb
from rlnb import core, maths
from rlnb.core import Batch, Figures, Nest, Percept, Random, Rollout, Tensor, setting, tf


class TD3(rlnb.Agent):
    """Learns one action for each state, by following the gradient of a learned Q."""

    presets = "TD3"
    panels = ("reward", "critic_loss", "mean_q", "critic_grad_norm")
    actions_in_parts = True
    step_view = core.Equations(
        """
        Value each next state by the target actor's action, and the most cautious target critic
            next_value = min(next_qs)
            target = reward + gamma**steps * (1 - terminated) * next_value
        The critics' loss: each moves its Q(s, a) toward the target
            critic_losses = sum(0.5 * (target - qs)**2)
        The actor's loss, once in policy_delay steps: it seeks the first critic's highest Q
            actor_losses = -new_q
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
        action_noise = setting(0.2, "The spread of the exploring noise, in half-ranges.", high=2)
        twin_critics = setting(
            True, "Learn two critics, and take the lower one's value.", steadies="twin_critics=True"
        )
        policy_delay = setting(
            2,
            "Steps of the critics for each of the actor and the targets.",
            low=1,
            kind="scalar",
            slider=(1, 10),
        )
        target_policy_noise = setting(
            0.2, "The spread of the noise on a target's next action, in half-ranges.", high=2
        )
        target_noise_clip = setting(0.5, "That noise is clipped to ± this.", high=2)

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: a critic that takes the action needs a hidden layer."""
            return super().probe_settings() | {"hidden": (32,), "tau": 0.05}

    def build(self) -> None:
        self.actor = core.Actor(self)
        self.critics = [core.Critic(self), core.Critic(self)]
        self.target_actor = self.actor.copy()
        self.target_critics = [critic.copy() for critic in self.critics]
        self.noise = core.ActionNoise(self)
        self.replay = rlnb.HindsightReplay(self) if self.config.hindsight else core.Replay(self)
        self.critic_descent = core.Descent(self, *self.critics)
        self.actor_descent = core.Descent(self, self.actor)

    def policy(
        self, actor: core.Actor, observation: Nest, noise: Tensor = 0.0, training: bool = False
    ) -> Tensor:
        action = tf.tanh(actor(observation, training=training))
        return actor.scaled(tf.clip_by_value(action + noise, -1.0, 1.0))

    def qs(self, critics: list[core.Critic], *arguments: Nest, training: bool = False) -> Tensor:
        """Q(s, a) by each critic that is in use: [batch, critics]."""
        used = critics if self.config.twin_critics else critics[:1]
        return tf.stack([critic(*arguments, training=training) for critic in used], axis=1)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        if not explore:
            return self.policy(self.actor, percept.observation)
        noise, state = self.noise.draw(percept, state, random)
        action = self.policy(self.actor, percept.observation, self.config.action_noise * noise)
        filling = self.steps < self.config.learning_starts
        return tf.where(filling, self.actor.scaled(tf.tanh(noise)), action), state

    def td_target(self, batch: Batch, random: Random) -> Tensor:
        config, then = self.config, batch.next_observation
        noise = config.target_policy_noise * random.normal(batch.action.shape)
        noise = tf.clip_by_value(noise, -config.target_noise_clip, config.target_noise_clip)
        next_qs = self.qs(self.target_critics, then, self.policy(self.target_actor, then, noise))
        next_value = tf.reduce_min(next_qs, axis=1)
        self.note(next_qs=next_qs, next_value=next_value)
        return batch.reward + config.gamma**batch.steps * (1 - batch.terminated) * next_value

    def critic_loss(self, batch: Batch, target: Tensor) -> tuple[Tensor, Figures]:
        qs = self.qs(self.critics, batch.observation, batch.action, training=True)
        maths.check_same_shape(q=qs[:, 0], td_target=target)
        losses = tf.add_n([maths.squared(target - q) for q in tf.unstack(qs, axis=1)])
        self.note(batch=batch, qs=qs, target=target, critic_losses=losses)
        return tf.reduce_mean(batch.weight * losses), {"mean_q": qs[:, 0]}

    def actor_loss(self, batch: Batch) -> Tensor:
        action = self.policy(self.actor, batch.observation, training=True)
        q = self.critics[0](batch.observation, action)
        self.note(new_q=q, actor_losses=-q)
        return -tf.reduce_mean(q)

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
            due = self.critic_descent.count % config.policy_delay == 0
            core.when(due, lambda: self.improve_actor(batch))
            return figures

        return core.repeat(self.replay.updates_due(), learn_from_a_batch)

    def improve_actor(self, batch: Batch) -> None:
        self.actor_descent.step(self.actor_loss, batch)
        self.target_actor.follow(self.actor, self.config.tau)
        for target_critic, critic in zip(self.target_critics, self.critics, strict=True):
            target_critic.follow(critic, self.config.tau)

    def appraise(self, percept: Percept, state: Nest) -> core.Appraisal:
        action = self.policy(self.actor, percept.observation)
        return core.Appraisal(self.critics[0](percept.observation, action))

    @property
    def rollout_length(self) -> int:
        return self.config.train_freq

    @property
    def memory(self) -> rlnb.ReplayMemory:
        return self.replay.memory


class DDPG(TD3):
    """TD3 with its three ideas switched off. Each can be switched on again while it trains."""

    presets = "DDPG"

    class Settings(TD3.Settings):
        twin_critics = False
        policy_delay = 1
        target_policy_noise = 0.0
