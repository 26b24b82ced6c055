"""Supervised learning of the correct action, in the states that the agent itself reaches.

Repeat:
    play one episode in each environment; after each step, it says what would have been correct
    take one gradient step on −Σ log π(the correct action | s)
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.agents.solver import Solver, SolverSettings
from rlnb.envs.gym_adapter import IfGiven
from rlnb.envs.interface import Envs
from rlnb.envs.marking import Marked
from rlnb.envs.spaces import zeros
from rlnb.envs.task import Task
from rlnb.loops.algorithm import Figures
from rlnb.loops.settings import override, setting, settings_class
from rlnb.maths.losses import weighted_mean
from rlnb.maths.random import Random
from rlnb.memory.rollout import Rollout
from rlnb.models.defaults import with_value_output
from rlnb.records.step import ImitationStep
from rlnb.runtime.backend import Nest, Tensor, keras, tf
from rlnb.runtime.checks import text
from rlnb.views.step import draw_imitation_step


@settings_class
class ImitationSettings(SolverSettings):
    # fmt: off
    learning_rate: Any = override(SolverSettings, "learning_rate", 5e-3)
    max_grad_norm: Any = override(SolverSettings, "max_grad_norm", None)
    teacher_key: str = setting("correct_action", "fixed", text,
        "The entry of a step's info that holds the action that was correct. NeuroGym's is 'gt'.")
    # fmt: on


class Imitation(Solver):
    """Learns a policy from the correct actions that the task gives in `info`. Rewards play no part.

    Override `loss` to change the maths.
    """

    _name = "Imitation"
    _settings_class = ImitationSettings
    _panels = ("reward", "cross_entropy", "grad_norm", "entropy")

    def loss(self, batch: Rollout) -> tuple[Tensor, Figures]:
        """The cross-entropy, summed over an episode's steps, + the L2 penalty."""
        policy, _ = self.policy_and_value(batch, training=True)
        correct, known = self.correct_actions(batch)
        episodes = batch.valid.shape[1]
        cross_entropy = -tf.reduce_sum(known * policy.log_prob(correct)) / episodes
        figures = {
            "cross_entropy": cross_entropy,
            "entropy": weighted_mean(policy.entropy(), batch.valid),
        }
        return cross_entropy + self.l2_loss(), figures

    def update(self, rollout: Rollout, random: Random) -> Figures:
        return self.minimize(rollout)

    def correct_actions(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """Numbered from 0, and 1.0 where there is one: not on padding, nor outside the space."""
        correct, space = rollout.next_info[self.config.teacher_key], self.action_space
        if not isinstance(space, spaces.Discrete):
            return correct, rollout.valid
        correct -= int(space.start)
        known = (correct >= 0) & (correct < int(space.n))
        return tf.where(known, correct, rollout.action), tf.where(known, rollout.valid, 0.0)

    def _wanted_info(self) -> dict[str, np.ndarray]:
        key, task = self.config.teacher_key, self._task
        if task.tensor_env is not None and key not in task.info_shapes:
            raise ValueError(
                f"Imitation learns from info[{key!r}], and {task.name} gives "
                f"{[*task.info_shapes] or 'no info'}. Set teacher_key, or change the task."
            )
        return {key: zeros(self.action_space)}

    def _wanted_in_play(self, task: Task) -> dict[str, np.ndarray] | None:
        key, space = self.config.teacher_key, self.action_space
        if not isinstance(space, spaces.Discrete):
            return None
        none_correct = {key: np.full_like(zeros(space), space.start - 1)}
        if task.only_tensors:
            return none_correct if key in task.info_shapes else None
        return IfGiven(none_correct)

    def _for_evaluation(self, envs: Envs) -> Envs:
        if not isinstance(self.action_space, spaces.Discrete):
            return envs
        return Marked(envs, self.config.teacher_key, self.action_space)

    def _make_model(self, custom: keras.Model | None) -> keras.Model:
        if custom is not None and not self.config.recurrent:
            return super()._make_model(with_value_output(custom, self._window.space))
        model = super()._make_model(custom)
        model.get_layer("value").trainable = False  # idle, but REINFORCE can then take the weights
        return model

    def _outputs(self, rollout: Rollout) -> Nest:
        correct, known = self.correct_actions(rollout)
        log_prob = self.policy_and_value(rollout)[0].log_prob(correct)
        return {"correct": correct, "known": known, "log_prob": log_prob}

    def _step_record(self, seen: Nest, fields: dict[str, Any]) -> ImitationStep:
        return ImitationStep(
            **fields,
            correct_actions=seen["before"]["correct"],
            known=seen["before"]["known"],
            log_prob_before=seen["before"]["log_prob"],
            log_prob_after=seen["after"]["log_prob"],
            _draw=draw_imitation_step,
        )
