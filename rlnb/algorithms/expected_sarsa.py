"""Expected SARSA (Sutton and Barto 2018, section 6.6).

SARSA's target holds the value of one next action, drawn at random. This takes the mean over all of
them, which removes that noise:
    Q(s, a) ← Q(s, a) + α (r + γ Σ π(a'|s') Q(s', a') − Q(s, a))
"""

import rlnb
from rlnb import core
from rlnb.core import Batch, Nest, Tensor, tf


class ExpectedSARSA(rlnb.QLearning):
    """Learns the values of the policy that it follows, with less noise than SARSA."""

    presets = "ExpectedSARSA"
    step_view: Nest = core.Equations(
        """
        Value the next state by each action's Q, weighted by the chance of taking it
            next_value = sum(next_chances * next_q)
            target = reward + gamma * (1 - terminated) * next_value
        Move Q(s, a) toward the target
            q_after = q + learning_rate * weight * (target - q)
        """
    )

    class Settings(rlnb.QLearning.Settings):
        def check(self) -> None:
            super().check()
            self.require_known_chances()

    def td_target(self, batch: Batch) -> Tensor:
        next_q = self.network(batch.next_observation)
        chances = self.explorer.probabilities(next_q, batch.next_action_mask)
        next_value = tf.reduce_sum(chances * next_q, axis=1)
        self.note(next_q=next_q, next_chances=chances, next_value=next_value)
        return batch.reward + self.config.gamma * (1 - batch.terminated) * next_value
