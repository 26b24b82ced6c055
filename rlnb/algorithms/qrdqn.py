"""Quantile regression DQN (Dabney et al. 2018).

The return after an action is random, and DQN learns only its mean. This learns N *quantiles* of
it: θ_i is the value that the return falls below with chance τ_i = (i + ½) / N. It is DQN, with:
    Q(s, a) = the mean of the quantiles θ(s, a)
    N targets, r + γ θ_target(s', a'), where a' is the action with the highest Q
    a loss by which a target above θ_i pulls it up with force τ_i, and one below down with 1 − τ_i
"""

import rlnb
from rlnb import core, maths
from rlnb.core import Batch, Figures, Nest, Percept, Random, Tensor, setting, tf


def _only_false(value: object) -> bool:
    if value:
        raise ValueError("False")
    return False


class QRDQN(rlnb.DQN):
    """Learns the whole distribution of each action's return."""

    presets = "QRDQN"
    step_view: Nest = core.Equations(
        """
        Each quantile of the best next action gives a target
            target = reward + gamma**steps * (1 - terminated) * next_quantiles
        Q is the mean of the quantiles of the action taken
            q = mean(quantiles)
        A quantile's loss is its mean over the targets, weighted by τ above it and 1 − τ below
            losses = sum(quantile_losses)
        """
    )

    class Settings(rlnb.DQN.Settings):
        max_grad_norm = None
        separate_streams = setting(
            False, "Its streams share all their hidden layers.", check=_only_false, kind="fixed"
        )
        n_quantiles = setting(16, "How many quantiles describe a return.", low=1, kind="fixed")
        td_loss = setting(
            "huber",
            "'absolute' learns true quantiles. 'huber' is smoother, and blurs them by up to 1.",
            choices=("huber", "absolute"),
        )

    def build(self) -> None:
        shape = self.n_actions + self.config.dueling, self.config.n_quantiles
        recurrent = self.config.recurrent
        make_network = core.RecurrentNetwork if recurrent else core.Network
        self.network = make_network(self, shape)  # type: ignore[assignment]
        self.target_network = self.network.copy()
        self.target_copied_at = core.variable(0, tf.int64)
        self.explorer = core.Explorer(self)
        self.replay = rlnb.RecurrentReplay(self, self.network) if recurrent else core.Replay(self)
        self.descent = core.Descent(self, self.network)

    def quantiles(self, network: core.Network, observation: Nest, training: bool = False) -> Tensor:
        """θ(s, ·): [batch, actions, quantiles]."""
        outputs = network(observation, training=training)
        if not self.config.dueling:
            return outputs
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return value + advantages - tf.reduce_mean(advantages, axis=1, keepdims=True)

    def q(self, observation: Nest) -> Tensor:
        return tf.reduce_mean(self.quantiles(self.network, observation), axis=2)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        q = self.q(self.network.recall(percept, state))
        filling = self.steps < self.config.learning_starts
        return self.explorer.act(q, percept, state, random, explore, at_random=filling)

    def td_target(self, batch: Batch) -> Tensor:
        """r + γ θ_target(s', a'), with nothing after a termination: [batch, quantiles]."""
        config, then = self.config, batch.next_observation
        every = self.quantiles(self.target_network, then)
        chooser = self.q(then) if config.double else tf.reduce_mean(every, axis=2)
        next_quantiles = maths.pick(every, maths.greedy(chooser, batch.next_action_mask))
        self.note(next_quantiles=next_quantiles)
        discount = config.gamma**batch.steps * (1 - batch.terminated)
        return batch.reward[:, None] + discount[:, None] * next_quantiles

    def td_error(self, batch: Batch) -> Tensor:
        q = maths.pick(self.q(batch.observation), batch.action)
        return tf.reduce_mean(self.td_target(batch), axis=1) - q

    def loss(self, batch: Batch) -> tuple[Tensor, Figures]:
        target = tf.stop_gradient(self.td_target(batch))
        quantiles = maths.pick(self.quantiles(self.network, batch.observation, True), batch.action)
        maths.check_same_shape(quantiles=quantiles, td_target=target)
        n = self.config.n_quantiles
        tau = (tf.range(n, dtype=tf.float32) + 0.5) / n
        errors = target[:, :, None] - quantiles[:, None, :]  # [batch, target, quantile]
        sizes = maths.huber(errors) if self.config.td_loss == "huber" else tf.abs(errors)
        each = tf.reduce_mean(tf.where(errors > 0, tau, 1 - tau) * sizes, axis=1)
        losses, q = tf.reduce_sum(each, axis=1), tf.reduce_mean(quantiles, axis=1)
        self.note(batch=batch, target=target, quantiles=quantiles, q=q)
        self.note(quantile_losses=each, losses=losses)
        spread = tf.math.reduce_std(quantiles, axis=1)
        return tf.reduce_mean(batch.weight * losses), {"mean_q": q, "spread": spread}

    def appraise(self, percept: Percept, state: Nest) -> core.Appraisal:
        q = maths.masked(self.q(self.network.recall(percept, state)), percept.action_mask)
        return core.Appraisal(tf.reduce_max(q, axis=1), q)

    def appraise_returns(self, percept: Percept, state: Nest) -> Tensor:
        return self.quantiles(self.network, self.network.recall(percept, state))
