"""Dyna-Q (Sutton 1990; Sutton and Barto 2018, section 8.2).

Repeat:
    take an action a in state s, see r and s', and make Q-learning's update
    note in a model that (s, a) leads to (r, s')
    plan, `planning_steps` times: draw a pair (s, a) that has been tried, ask the model what
        follows, and make the same update as if that had just happened

The model keeps only the last outcome of each pair, so it suits tasks with no chance in them.
"""

import rlnb
from rlnb import core
from rlnb.core import Figures, Nest, Random, Rollout, Tensor, setting


class DynaQ(rlnb.QLearning):
    """Q-learning that also learns from remembered steps, so needs far fewer real ones."""

    presets = "DynaQ"
    step_view: Nest = core.Equations(
        """
        The real step's target holds the highest Q of the next state
            target = reward + gamma * (1 - terminated) * next_value
        Move Q(s, a) toward it. The planning steps then do the same with steps from the model
            q_after = q + learning_rate * weight * (target - q)
        """
    )

    class Settings(rlnb.QLearning.Settings):
        planning_steps = setting(
            10,
            "Updates from the model after each real step. 0 is Q-learning.",
            kind="scalar",
            slider=(0, 100),
        )

    def build(self) -> None:
        super().build()
        self.world = core.TableModel(self, self.network)

    def update(self, rollout: Rollout, random: Random) -> Figures:
        def plan(i: Tensor) -> Figures:
            return self.descent.step(self.loss, self.sized(self.world.sample(random.at(i))))

        if not rollout.valid.shape[0]:  # offline there is no real step, so it only plans
            return core.repeat(self.config.planning_steps, plan)

        figures = super().update(rollout, random)
        self.world.add(rollout.transitions())
        core.repeat(self.config.planning_steps, plan)
        return figures
