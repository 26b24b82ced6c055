"""Deep Q-learning (Mnih et al. 2015).

Repeat:
    act: take the action with the highest Q, or with chance ε a random one
    keep the transition in the replay memory
    draw a batch from the memory, and move Q(s, a) toward r + γ max Q_target(s', ·)
    now and then, copy the network to the target network

With `recurrent`, s includes the episode so far: `rlnb.RecurrentReplay` says how it is replayed.
"""

from typing import Any

import rlnb
from rlnb import core, maths
from rlnb.core import Batch, Figures, Nest, Percept, Random, Rollout, Tensor, setting, tf


class DQN(rlnb.Agent):
    """Learns the value Q(s, a) of each action from replayed transitions."""

    presets = "DQN"
    panels = ("reward", "loss", "mean_q", "epsilon")

    class Settings(
        rlnb.RecurrentReplay.Settings,
        core.Replay.PacedSettings,
        core.Explorer.Settings,
        rlnb.Agent.Settings,
    ):
        health_every = 10_000
        target_update_interval = setting(
            500,
            "Environment steps between copies to the target network.",
            low=1,
            kind="scalar",
            slider=(1, 100_000, "log"),
            steadies="a longer target_update_interval",
        )
        tau = setting(
            1.0,
            "The share of the way to the network that each such copy moves the target.",
            high=1,
            slider=(0.001, 1, "log"),
        )
        td_loss = setting(
            "huber",
            "'huber' limits the pull of large TD errors; 'squared' learns true means.",
            choices=("huber", "squared"),
        )
        double = setting(
            False,
            "Let the network choose the next action and the target network value it.",
            steadies="double=True",
        )
        dueling = setting(
            False,
            "Build Q from a value for the state and an advantage for each action.",
            kind="fixed",
        )
        separate_streams = setting(
            True, "With dueling, the two each have a last hidden layer of their own.", kind="fixed"
        )

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: its target follows closely."""
            return super().probe_settings() | {"target_update_interval": 80}

    def build(self) -> None:
        dueling, separate = self.config.dueling, self.config.separate_streams
        recurrent = self.config.recurrent
        make_network = core.RecurrentQNetwork if recurrent else core.QNetwork
        self.network = make_network(self, dueling=dueling, separate_streams=separate)
        self.target_network = self.network.copy()
        self.target_copied_at = core.variable(0, tf.int64)
        self.explorer = core.Explorer(self)
        self.replay = rlnb.RecurrentReplay(self, self.network) if recurrent else core.Replay(self)
        self.descent = core.Descent(self, self.network)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        q = self.network(self.network.recall(percept, state))
        filling = self.steps < self.config.learning_starts
        return self.explorer.act(q, percept, state, random, explore, at_random=filling)

    def td_target(self, batch: Batch) -> Tensor:
        """r + γ max Q_target(s', ·), with nothing after a termination. Shape [batch]."""
        next_q = self.target_network(batch.next_observation)
        chooser = self.network(batch.next_observation) if self.config.double else next_q
        next_value = maths.pick(next_q, maths.greedy(chooser, batch.next_action_mask))
        self.note(next_q=next_q, chooser=chooser, next_value=next_value)
        return batch.reward + self.config.gamma**batch.steps * (1 - batch.terminated) * next_value

    def td_error(self, batch: Batch) -> Tensor:
        return self.td_target(batch) - maths.pick(self.network(batch.observation), batch.action)

    def loss(self, batch: Batch) -> tuple[Tensor, Figures]:
        """The mean loss of the TD errors, with figures for the history."""
        target = tf.stop_gradient(self.td_target(batch))
        q = maths.pick(self.network(batch.observation, training=True), batch.action)
        maths.check_same_shape(q=q, td_target=target)
        losses = (maths.huber if self.config.td_loss == "huber" else maths.squared)(target - q)
        self.note(q=q, target=target, losses=losses)
        return tf.reduce_mean(batch.weight * losses), {"mean_q": tf.reduce_mean(q)}

    def update(self, rollout: Rollout, random: Random) -> Figures:
        config = self.config
        self.replay.add(rollout)

        def learn_from_a_batch(i: Tensor) -> Figures:
            batch = self.replay.sample(random.at(i))
            if config.prioritized:  # what was most surprising will be drawn most often
                self.replay.prioritize(batch, self.td_error(batch))
            return self.descent.step(self.loss, batch)

        figures = core.repeat(self.replay.updates_due(), learn_from_a_batch)

        due = self.steps - self.target_copied_at >= config.target_update_interval
        self.target_network.follow(self.network, config.tau, where=due)
        self.target_copied_at.assign(tf.where(due, self.steps, self.target_copied_at))
        return figures | {"epsilon": config.epsilon}

    @property
    def rollout_length(self) -> int:
        return self.config.train_freq

    @property
    def memory(self) -> rlnb.ReplayMemory:
        """The replay memory, to look inside, sample or add to."""
        return self.replay.memory

    @property
    def step_view(self) -> core.ValueView:
        double = "r + γ Q_target(s′, argmax Q(s′, ·))"
        return core.ValueView(double if self.config.double else "r + γ max Q_target(s′, ·)")
