"""n-step SARSA (Sutton and Barto 2018, section 7.2).

After each step, update the step that is n steps old, toward the n real rewards that followed it
and then the value of where they led:
    G = r₁ + γ r₂ + ... + γⁿ⁻¹ rₙ + γⁿ Q(s', a')
    Q(s, a) ← Q(s, a) + α (G − Q(s, a))
When an episode ends, update the younger steps too, oldest first, with the rewards that they have.

n = 1 is SARSA, and an n as long as the episodes is Monte Carlo.
"""

import rlnb
from rlnb import core, maths
from rlnb.core import Batch, Figures, Nest, Random, Rollout, Tensor, setting, tf


class NStepSARSA(rlnb.QLearning):
    """Passes each reward back over n steps at once."""

    presets = "NStepSARSA"
    step_view: Nest = core.Equations(
        """
        The target is the discounted rewards of those steps, and then Q(s′, a′)
            target = reward + gamma**steps * (1 - terminated) * next_value
        Move Q(s, a) toward it. The weight is 0 while the episode is younger than n steps
            q_after = q + learning_rate * weight * (target - q)
        """
    )

    class Settings(rlnb.QLearning.Settings):
        td_steps = setting(4, "n: the real rewards in a target.", low=1, high=1024, kind="fixed")

    def build(self) -> None:
        super().build()
        self.explorer = self.sarsa = core.SarsaExplorer(self, self.network)
        self.recent = core.RecentSteps(self, self.config.td_steps)

    def td_target(self, batch: Batch) -> Tensor:
        next_value = maths.pick(self.network(batch.next_observation), batch.next_action)
        self.note(next_value=next_value)
        return batch.reward + self.config.gamma**batch.steps * (1 - batch.terminated) * next_value

    def update(self, rollout: Rollout, random: Random) -> Figures:
        n, next_action = self.config.td_steps, self.sarsa.choose_next(rollout, random)
        ended = rollout.terminated[0] + rollout.truncated[0]
        self.recent.add(rollout)

        def learn(i: Tensor) -> Figures:
            batch = self.recent.last(n - i)._replace(next_action=next_action)
            due = tf.where(i == 0, 1.0, ended)
            return self.learn_batch(self.sized(batch._replace(weight=batch.weight * due)))

        figures = core.repeat(tf.where(tf.reduce_any(ended > 0), n, 1), learn)
        return figures | {"epsilon": self.config.epsilon}
