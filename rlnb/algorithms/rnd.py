"""DQN that explores by random network distillation (after Burda et al. 2019).

Where no state comes twice, visits cannot be counted. But a network errs most on what it has not
been trained on, so its error can stand in for a count:
    a *predictor* learns to give the same outputs as a fixed, random network
    bonus(s, a) = its squared error, relative to the size of those outputs
    a second Q-network, B, learns the bonuses that lie ahead:
        B(s, a) moves toward γ max (bonus + B_target)(s', ·)
    in training, it takes the action with the highest Q + bonus_coef × (bonus + B)

Q itself learns only from real rewards, so it stays true, and the greedy policy ignores the bonus.
"""

import rlnb
from rlnb import core, maths
from rlnb.core import Batch, Figures, Nest, Percept, Random, Rollout, Tensor, setting, tf

FEATURES = 16  # the random network's outputs for each action


class RND(rlnb.DQN):
    """Seeks out the states and actions that it knows least, however far away they are."""

    presets = "RND"
    panels = ("reward", "loss", "mean_q", "bonus")
    step_view: Nest = core.Equations(
        """
        Q learns from the real reward, as in DQN
            target = reward + gamma**steps * (1 - terminated) * next_value
        The predictor's loss is the bonus: how badly it knows this state and action
            bonus = mean((predicted - features)**2) / mean(features**2)
        B learns the bonuses ahead
            ahead_target = gamma**steps * (1 - terminated) * max(next_bonus + next_ahead)
        """
    )

    class Settings(rlnb.DQN.Settings):
        epsilon = 0.01
        bonus_coef = setting(
            1.0, "What a bonus of 1 is worth, in units of reward.", slider=(0, 2), explores=True
        )

        def check(self) -> None:
            super().check()
            if self.recurrent:
                raise ValueError(
                    "RND cannot be recurrent, as its bonus and B judge an observation without its "
                    "past. Use history_sizes to give all its networks a window."
                )

        @classmethod
        def probe_names(cls, usual: tuple[str, ...]) -> tuple[str, ...]:
            """`rlnb.check` also tests that the bonus leads to a distant reward."""
            return (*usual, "exploration")

    def build(self) -> None:
        super().build()
        self.random_network = core.Network(self, (self.n_actions, FEATURES))
        self.predictor = core.Network(self, (self.n_actions, FEATURES))
        self.ahead = core.QNetwork(self)
        self.target_ahead = self.ahead.copy()
        self.descent = core.Descent(self, self.network, self.predictor, self.ahead)

    def bonus(self, observation: Nest) -> Tensor:
        """For each action: about 1 or 2 if it is new, and near 0 once it is familiar."""
        features = self.random_network(observation)
        error = tf.reduce_mean((self.predictor(observation) - features) ** 2, axis=2)
        return tf.minimum(error / (tf.reduce_mean(features**2, axis=2) + 1e-12), 10.0)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        q = self.network(seen := percept.observation)
        if explore:
            q += self.config.bonus_coef * (self.bonus(seen) + self.ahead(seen))
        filling = self.steps < self.config.learning_starts
        return self.explorer.act(q, percept, state, random, explore, at_random=filling)

    def loss(self, batch: Batch) -> tuple[Tensor, Figures]:
        q_loss, figures = super().loss(batch)
        features, predicted = (
            maths.pick(network(batch.observation), batch.action)
            for network in (self.random_network, self.predictor)
        )
        bonus = tf.reduce_mean((predicted - features) ** 2, 1) / (
            tf.reduce_mean(features**2, 1) + 1e-12
        )

        then, mask = batch.next_observation, batch.next_action_mask
        next_bonus, next_ahead = self.bonus(then), maths.masked(self.target_ahead(then), mask)
        discount = self.config.gamma**batch.steps * (1 - batch.terminated)
        target = tf.stop_gradient(discount * tf.reduce_max(next_bonus + next_ahead, axis=1))
        error = target - maths.pick(self.ahead(batch.observation, training=True), batch.action)
        self.note(batch=batch, features=features, predicted=predicted, bonus=bonus)
        self.note(next_bonus=next_bonus, next_ahead=next_ahead, ahead_target=target)
        own_loss = tf.reduce_mean(batch.weight * (tf.math.log1p(bonus) + maths.huber(error)))
        return q_loss + own_loss, figures | {"bonus": bonus}

    def update(self, rollout: Rollout, random: Random) -> Figures:
        figures = super().update(rollout, random)
        copied = self.target_copied_at == self.steps
        self.target_ahead.follow(self.ahead, self.config.tau, where=copied)
        return figures
