"""Direct preference optimisation (Rafailov et al. 2023).

The best policy under a reward and a KL penalty β has reward = β log(π / π_reference), apart from a
constant. So the policy can stand in for the reward model, and learn from preferences directly.

Repeat:
    let the reference, a frozen copy of the first policy, give two answers to each prompt
    ask which is better. Here the task's reward stands in for the person
    score each answer as β log(π(answer) / π_reference(answer))
    take one gradient step on −log σ(score(better) − score(worse))
"""

import rlnb
from rlnb import core, maths
from rlnb.core import Figures, Nest, Percept, Random, Rollout, Tensor, setting, tf


class DPO(rlnb.Agent):
    """Learns a policy from pairs of episodes, with no reward model and no critic."""

    presets = "DPO"
    panels = ("evaluation", "loss", "agreement", "grad_norm")
    actions_in_parts = True
    whole_episodes = True
    group_size = 2
    step_view = core.Equations(
        """
        An answer's score is how much likelier π makes it than the reference does
            first_score = kl_coef * (log_prob - reference_log_prob)
        A pair's verdict is 1 if its first answer is the better, −1 if the second, and 0 for a tie
            chance = sigmoid(verdict * (first_score - second_score))
            losses = -abs(verdict) * log(chance)
        """
    )

    class Settings(rlnb.Agent.Settings):
        learning_rate = 3e-4
        activation = "tanh"
        n_envs = 64
        eval_every = 5000  # in training it is the reference that answers, so only these show π
        eval_deterministic = False
        kl_coef = setting(
            0.5, "β: the lower, the farther π may move from the reference.", slider=(0, 2)
        )
        online = setting(False, "Let π itself give the answers that are compared.")

    def build(self) -> None:
        self.network = core.Policy(self, value="none")
        self.reference = self.network.copy()
        self.reference.used_in_acting = True
        self.descent = core.Descent(self, self.network)

    def initial_state(self, n: int) -> dict[str, Nest]:
        return {"_in_training": tf.ones([n], tf.bool)}

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        for_pairs = "_in_training" in state and not self.config.online
        return (self.reference if for_pairs else self.network).act(percept, state, random, explore)

    def verdicts(self, rollout: Rollout) -> Tensor:
        """For each pair of neighbouring episodes: 1, −1, or 0 if neither is better."""
        total = tf.reduce_sum(rollout.reward * rollout.valid, axis=0)
        return tf.sign(total[0::2] - total[1::2])

    def log_prob(self, network: core.Policy, rollout: Rollout, training: bool = False) -> Tensor:
        """Of each whole answer."""
        policy, _ = network.unroll(rollout, training)
        return tf.reduce_sum(policy.log_prob(rollout.action) * rollout.valid, axis=0)

    def loss(self, rollout: Rollout) -> tuple[Tensor, Figures]:
        ours, theirs = (
            self.log_prob(self.network, rollout, True),
            self.log_prob(self.reference, rollout),
        )
        score, verdict = self.config.kl_coef * (ours - theirs), self.verdicts(rollout)
        margin, decided = verdict * (score[0::2] - score[1::2]), tf.abs(verdict)
        losses = decided * maths.bradley_terry(margin)
        self.note(log_prob=ours[0::2], reference_log_prob=theirs[0::2], verdict=verdict)
        self.note(first_score=score[0::2], second_score=score[1::2])
        self.note(chance=tf.sigmoid(margin), losses=losses)
        agreement = maths.weighted_mean(tf.cast(margin > 0, tf.float32), decided)
        return maths.weighted_mean(losses, decided), {"agreement": agreement}

    def update(self, rollout: Rollout, random: Random) -> Figures:
        return self.descent.step(self.loss, rollout)
