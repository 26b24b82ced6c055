"""Q-learning that explores by a bonus for what it has seldom tried (Strehl and Littman 2008).

Random actions almost never string together a long path to somewhere new. So:
    bonus(s, a) = 1 / √(the times that a has been tried in s)
    a second table, B, learns the bonuses that lie ahead, just as Q learns the rewards:
        B(s, a) moves toward γ max (bonus + B)(s', ·)
    in training, it takes the action with the highest Q + bonus_coef × (bonus + B)

Q itself learns only from real rewards, so it stays true, and the greedy policy ignores the bonus.
"""

import rlnb
from rlnb import core, maths
from rlnb.core import Batch, Figures, Nest, Percept, Random, Tensor, setting, tf


class CountBonus(rlnb.QLearning):
    """Seeks out the states and actions that it knows least, however far away they are."""

    presets = "CountBonus"
    panels = ("reward", "loss", "mean_q", "bonus")
    step_view: Nest = core.Equations(
        """
        Q learns from the real reward, as in Q-learning
            target = reward + gamma * (1 - terminated) * next_value
            q_after = q + learning_rate * weight * (target - q)
        B learns the bonuses ahead. Each next action has one for how seldom it has been tried
            next_bonus = 1 / sqrt(next_visits + 0.01)
            ahead_target = gamma * (1 - terminated) * max(next_bonus + next_ahead)
        """
    )

    class Settings(rlnb.QLearning.Settings):
        epsilon = 0.0
        bonus_coef = setting(
            0.1, "What a bonus of 1 is worth, in units of reward.", slider=(0, 2), explores=True
        )

        @classmethod
        def probe_names(cls, usual: tuple[str, ...]) -> tuple[str, ...]:
            """`rlnb.check` also tests that the bonus leads to a distant reward."""
            return (*usual, "exploration")

    def build(self) -> None:
        super().build()
        self.ahead = core.QTable(self, 0, self.config.tilings, self.config.tiles)
        self.descent = core.TableDescent(self, self.network, self.ahead)

    def bonus(self, observation: Nest) -> Tensor:
        """For each action. One that has never been tried gets 10."""
        return 1 / tf.sqrt(self.network.visits_at(observation) + 0.01)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        q = self.network(seen := percept.observation)
        if explore:
            q += self.config.bonus_coef * (self.bonus(seen) + self.ahead(seen))
        return self.explorer.act(q, percept, state, random, explore)

    def loss(self, batch: Batch) -> tuple[Tensor, Figures]:
        q_loss, figures = super().loss(batch)
        then, mask = batch.next_observation, batch.next_action_mask
        next_bonus, next_ahead = self.bonus(then), maths.masked(self.ahead(then), mask)
        best = tf.reduce_max(next_bonus + next_ahead, axis=1)
        target = tf.stop_gradient(self.config.gamma * (1 - batch.terminated) * best)
        self.note(next_visits=self.network.visits_at(then), next_bonus=next_bonus)
        self.note(next_ahead=next_ahead, ahead_target=target)
        error = target - maths.pick(self.ahead(batch.observation), batch.action)
        figures["bonus"] = maths.pick(self.bonus(batch.observation), batch.action)
        return q_loss + tf.reduce_sum(batch.weight * maths.squared(error)), figures
