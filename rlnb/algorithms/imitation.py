"""Supervised learning of the correct action, in the states that the agent itself reaches.

Repeat:
    play one episode in each environment; after each step, it says what would have been correct
    take one gradient step on −Σ log π(the correct action | s)
"""

import rlnb
from rlnb import core, maths
from rlnb.core import Figures, Nest, Percept, Random, Rollout, Tensor, tf


class Imitation(rlnb.Agent):
    """Learns a policy from the correct actions that the task gives in `info`."""

    presets = "Imitation"
    panels = ("reward", "cross_entropy", "grad_norm", "entropy")
    step_view = core.ImitationView()
    actions_in_parts = True
    whole_episodes = True

    class Settings(
        core.Teacher.Settings, core.Solver.Settings, core.Policy.Settings, rlnb.Agent.Settings
    ):
        learning_rate = 5e-3
        activation = "tanh"
        max_grad_norm = None
        n_envs = 8

    def build(self) -> None:
        self.network = core.Policy(self, value="none", supervised=True)
        self.teacher = core.Teacher(self)
        self.descent = core.Solver(self, self.network)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        return self.network.act(percept, state, random, explore)

    def policy_and_value(self, steps: Rollout, training: bool = False) -> Nest:
        """π at every step, [time, environment], and a value of 0."""
        return self.network.unroll(steps, training)

    def correct_actions(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """The correct action at each step, and 1.0 where there is one."""
        return self.teacher.correct_actions(rollout)

    def loss(self, batch: Rollout) -> tuple[Tensor, Figures]:
        """The cross-entropy, summed over an episode's steps, + the L2 penalty."""
        policy, _ = self.policy_and_value(batch, training=True)
        correct, known = self.correct_actions(batch)
        episodes = batch.valid.shape[1]
        cross_entropy = -tf.reduce_sum(known * policy.log_prob(correct)) / episodes
        entropy = maths.weighted_mean(policy.entropy(), batch.valid)
        return cross_entropy + self.l2_loss(), {"cross_entropy": cross_entropy, "entropy": entropy}

    def update(self, rollout: Rollout, random: Random) -> Figures:
        return self.descent.step(self.loss, rollout)

    def l2_loss(self) -> Tensor:
        return self.descent.l2_loss()

    def parameters(self) -> Nest:
        """A read-only copy of each trained weight, by name."""
        return self.descent.parameters()
