"""Deep Q-learning (Mnih et al. 2015).

Repeat:
    act: take the action with the highest Q, or with chance ε a random one
    keep the transition in the replay memory
    draw a batch from the memory, and move Q(s, a) toward r + γ max Q_target(s', ·)
    now and then, copy the network to the target network

Acting is in `value_based.py`, and the care of the memory in `replaying.py`.
"""

from typing import Any

from rlnb.agents.replaying import Replaying, ReplaySettings
from rlnb.loops.algorithm import Figures
from rlnb.loops.settings import setting, settings_class
from rlnb.maths.actions import greedy, pick
from rlnb.maths.losses import TD_LOSSES
from rlnb.maths.random import Random
from rlnb.maths.shapes import check_same_shape
from rlnb.memory.rollout import Batch, Rollout
from rlnb.models.custom import check_outputs, ends_in_softmax, refuse_softmax
from rlnb.models.defaults import dueling_model, q_model
from rlnb.runtime.backend import Tensor, keras, tf
from rlnb.runtime.checks import COUNT, Number, flag, one_of
from rlnb.runtime.flow import repeat
from rlnb.runtime.state import assign, clone, variable


@settings_class
class DQNSettings(ReplaySettings):
    # fmt: off
    gradient_steps: Any = setting(1, "scalar", Number(whole=True), "Updates in each iteration.")
    target_update_interval: Any = setting(500, "scalar", COUNT,
        "Environment steps between copies to the target network.")
    td_loss: str = setting("huber", "switch", one_of(*TD_LOSSES),
        "'huber' limits the pull of large TD errors; 'squared' learns true means.")
    double: bool = setting(False, "switch", flag,
        "Let the network choose the next action and the target network value it.")
    dueling: bool = setting(False, "fixed", flag,
        "Build Q from a value for the state and an advantage for each action.")
    # fmt: on


class DQN(Replaying):
    """Learns the value Q(s, a) of each action from replayed transitions.

    Override `td_target` or `loss` to change the maths.
    """

    _name = "DQN"
    _settings_class = DQNSettings
    _panels = ("reward", "loss", "mean_q", "epsilon")

    def td_target(self, batch: Batch) -> Tensor:
        """r + γ max Q_target(s', ·), with nothing after a termination. Shape [batch]."""
        next_q = self.target_network(batch.next_observation)
        chooser = self.network(batch.next_observation) if self.config.double else next_q
        next_value = pick(next_q, greedy(chooser, batch.next_action_mask))
        self.note(next_value=next_value)
        return batch.reward + self.config.gamma**batch.steps * (1 - batch.terminated) * next_value

    def loss(self, batch: Batch) -> tuple[Tensor, Figures]:
        """The mean loss of the TD errors, with figures for the history."""
        target = tf.stop_gradient(self.td_target(batch))
        q = pick(self.network(batch.observation, training=True), batch.action)
        check_same_shape(q=q, td_target=target)
        losses = TD_LOSSES[self.config.td_loss](target - q)
        self.note(q=q, target=target, losses=losses)
        return tf.reduce_mean(batch.weight * losses), {"mean_q": tf.reduce_mean(q)}

    def update(self, rollout: Rollout, random: Random) -> Figures:
        config, memory = self.config, self._memory
        memory.add(rollout)

        def learn_from_a_batch(i: Tensor) -> Figures:
            batch = memory.sample(
                random.at(i), config.batch_size, config.td_steps, config.gamma, config.priority_beta
            )
            if config.prioritized:  # what was most surprising will be drawn most often
                q = pick(self.network(batch.observation), batch.action)
                memory.prioritize(batch.position, self.td_target(batch) - q, config.priority_alpha)
            return self.minimize(batch)

        filled = memory.received() >= config.learning_starts
        figures = repeat(tf.where(filled, config.gradient_steps, 0), learn_from_a_batch)

        due = self.steps - self._target_copied_at >= config.target_update_interval
        assign(self.target_network, self.network, where=due)
        self._target_copied_at.assign(tf.where(due, self.steps, self._target_copied_at))
        return {**figures, "epsilon": config.epsilon}

    # ---- Construction ----

    @property
    def _target_formula(self) -> str:  # type: ignore[override]
        double = "r + γ Q_target(s′, argmax Q(s′, ·))"
        return double if self.config.double else "r + γ max Q_target(s′, ·)"

    def _make_model(self, custom: keras.Model | None) -> keras.Model:
        space, n = self._window.space, self._n_actions
        if (
            custom is not None
            and self.config.conventions > 1
            and any(ends_in_softmax(custom, space))
        ):
            raise refuse_softmax("the Q-values")
        if self.config.dueling:
            if custom is not None:
                check_outputs(custom, space, {"an advantage for each action": n, "the value": 1})
            return dueling_model(space, n, self._layout(), custom)
        if custom is None:
            return q_model(space, n, self._layout())
        check_outputs(custom, space, {"a Q-value for each action": n})
        return custom

    def _build(self) -> None:
        super()._build()
        self.target_network = clone(self.network)
        self._target_copied_at = variable(0, tf.int64)
